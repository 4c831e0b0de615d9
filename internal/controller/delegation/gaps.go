package delegation

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
)

// A gap is a way in which a policy or a binding could admit a request that the shipped one refuses. The functions here
// word the first that they find, or return "". What only refuses more, or words a refusal otherwise, is no gap, so a
// later release that adds a rule costs no team its role while the earlier controller still runs.

func policyGap(shipped, live admissionv1.ValidatingAdmissionPolicySpec) string {
	switch {
	case ptr.Deref(live.FailurePolicy, admissionv1.Fail) != admissionv1.Fail:
		return "spec.failurePolicy is not Fail"
	case live.ParamKind != nil:
		return "spec.paramKind is set"
	case live.MatchConstraints == nil || len(live.MatchConstraints.ResourceRules) == 0:
		return "spec.matchConstraints has no rules"
	}
	if gap := matchGap(shipped.MatchConstraints.ResourceRules, *live.MatchConstraints); gap != "" {
		return "spec.matchConstraints." + gap
	}
	for _, condition := range live.MatchConditions {
		same := func(other admissionv1.MatchCondition) bool { return other.Expression == condition.Expression }
		if !slices.ContainsFunc(shipped.MatchConditions, same) {
			return fmt.Sprintf("spec.matchConditions has %s, which is added or changed", condition.Name)
		}
	}
	for _, variable := range shipped.Variables {
		if !slices.Contains(live.Variables, variable) {
			return fmt.Sprintf("spec.variables lacks %s as it is shipped", variable.Name)
		}
	}
	for i, validation := range shipped.Validations {
		same := func(other admissionv1.Validation) bool { return other.Expression == validation.Expression }
		if !slices.ContainsFunc(live.Validations, same) {
			return fmt.Sprintf("spec.validations lacks the expression that is shipped at index %d", i)
		}
	}
	return ""
}

func bindingGap(
	shipped *admissionv1.ValidatingAdmissionPolicy, live admissionv1.ValidatingAdmissionPolicyBindingSpec,
) string {
	switch {
	case live.PolicyName != shipped.Name:
		return "spec.policyName names another policy"
	case !slices.Contains(live.ValidationActions, admissionv1.Deny):
		return "spec.validationActions lacks Deny"
	case live.ParamRef != nil:
		return "spec.paramRef is set"
	case live.MatchResources == nil:
		return ""
	}
	if gap := matchGap(shipped.Spec.MatchConstraints.ResourceRules, *live.MatchResources); gap != "" {
		return "spec.matchResources." + gap
	}
	return ""
}

// matchGap passes over namespaceSelector, which platforms such as AKS add. The API server ignores it for a
// cluster-scoped kind, and the policies match no other.
func matchGap(shipped []admissionv1.NamedRuleWithOperations, live admissionv1.MatchResources) string {
	switch selector := live.ObjectSelector; {
	case selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0:
		return "objectSelector is set"
	case len(live.ExcludeResourceRules) > 0:
		return "excludeResourceRules is set"
	case ptr.Deref(live.MatchPolicy, admissionv1.Equivalent) != admissionv1.Equivalent:
		return "matchPolicy is not Equivalent"
	case len(live.ResourceRules) == 0:
		return "" // A binding with no rules takes all that its policy matches.
	}
	for _, rule := range shipped {
		for _, resource := range rule.Resources {
			for _, operation := range rule.Operations {
				matches := func(other admissionv1.NamedRuleWithOperations) bool {
					return len(other.ResourceNames) == 0 &&
						ptr.Deref(other.Scope, admissionv1.AllScopes) != admissionv1.NamespacedScope &&
						includes(other.APIGroups, rule.APIGroups...) &&
						includes(other.APIVersions, rule.APIVersions...) &&
						includes(other.Operations, operation) && includesResource(other.Resources, resource)
				}
				if !slices.ContainsFunc(live.ResourceRules, matches) {
					return fmt.Sprintf("resourceRules does not match every %s of %s", operation, resource)
				}
			}
		}
	}
	return ""
}

func includes[S ~string](list []S, wanted ...S) bool {
	return slices.Contains(list, "*") ||
		!slices.ContainsFunc(wanted, func(one S) bool { return !slices.Contains(list, one) })
}

// includesResource knows that "*" stands for no subresource.
func includesResource(list []string, resource string) bool {
	return slices.Contains(list, resource) || slices.Contains(list, "*/*") ||
		slices.Contains(list, "*") && !strings.Contains(resource, "/")
}
