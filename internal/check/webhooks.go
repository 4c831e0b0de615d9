package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// A validating webhook has every field that counts of a mutating one.
type webhook = admissionv1.ValidatingWebhook

// widerAdmission finds the webhooks that are new, or that see or stop more requests. A renamed one does neither.
func widerAdmission(from, to Release) (risks []string, _ error) {
	for _, kind := range []string{"Mutating", "Validating"} {
		before, oldErr := webhooksOf(from, kind+"WebhookConfiguration")
		after, err := webhooksOf(to, kind+"WebhookConfiguration")
		if err := cmp.Or(oldErr, err); err != nil {
			return nil, err
		}
		named := func(among []webhook, name string) int {
			return slices.IndexFunc(among, func(w webhook) bool { return w.Name == name })
		}
		for _, next := range after {
			isRenamed := func(old webhook) bool { return named(after, old.Name) < 0 && widening(old, next) == "" }
			if at := named(before, next.Name); at >= 0 {
				if how := widening(before[at], next); how != "" {
					risks = append(risks, fmt.Sprintf("widens the %s webhook %s: %s", strings.ToLower(kind),
						next.Name, how))
				}
			} else if !slices.ContainsFunc(before, isRenamed) {
				risks = append(risks, fmt.Sprintf("adds the %s webhook %s", strings.ToLower(kind), next.Name))
			}
		}
	}
	return risks, nil
}

func webhooksOf(release Release, kind string) (webhooks []webhook, _ error) {
	configurations, err := objectsOf[admissionv1.ValidatingWebhookConfiguration](release, admissionv1.GroupName, kind)
	for _, configuration := range configurations {
		webhooks = append(webhooks, configuration.Webhooks...)
	}
	return webhooks, err
}

// widening says how next goes beyond old, or is "".
func widening(old, next webhook) string {
	failsClosed := func(w webhook) bool { return ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail }
	exact := func(w webhook) bool { return ptr.Deref(w.MatchPolicy, admissionv1.Equivalent) == admissionv1.Exact }
	switch {
	case failsClosed(next) && !failsClosed(old):
		return "it now fails closed"
	case !narrows(next.NamespaceSelector, old.NamespaceSelector):
		return "it sees more namespaces"
	case !narrows(next.ObjectSelector, old.ObjectSelector), !hasAll(next.MatchConditions, old.MatchConditions),
		exact(old) && !exact(next):
		return "it sees more objects"
	}
	for _, rule := range next.Rules {
		for _, operation := range rule.Operations {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					sees := func(held admissionv1.RuleWithOperations) bool {
						// Under Equivalent, a webhook sees every version of what it names.
						return matches(held.Operations, operation) && matches(held.APIGroups, group) &&
							matchesResource(held.Resources, resource) && coversScope(held.Rule, rule.Rule) &&
							(!exact(old) || matches(held.APIVersions, rule.APIVersions...))
					}
					if !slices.ContainsFunc(old.Rules, sees) {
						return fmt.Sprintf("it now sees %s of %s", operation,
							schema.GroupResource{Group: group, Resource: resource})
					}
				}
			}
		}
	}
	return ""
}

func matches[T ~string](patterns []T, values ...T) bool {
	return slices.Contains(patterns, "*") || hasAll(patterns, values)
}

func coversScope(held, rule admissionv1.Rule) bool {
	scope := ptr.Deref(held.Scope, admissionv1.AllScopes)
	return scope == admissionv1.AllScopes || ptr.Equal(held.Scope, rule.Scope)
}

// matchesResource knows that "*" leaves out subresources.
func matchesResource(patterns []string, resource string) bool {
	name, sub, _ := strings.Cut(resource, "/")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		patternName, patternSub, _ := strings.Cut(pattern, "/")
		return matches([]string{patternName}, name) && matches([]string{patternSub}, sub)
	})
}

// narrows reports whether a selector has every requirement of another.
func narrows(selector, other *metav1.LabelSelector) bool {
	have, want := ptr.Deref(selector, metav1.LabelSelector{}), ptr.Deref(other, metav1.LabelSelector{})
	for key, value := range want.MatchLabels {
		if held, found := have.MatchLabels[key]; !found || held != value {
			return false
		}
	}
	return hasAll(have.MatchExpressions, want.MatchExpressions)
}

func hasAll[T any](have, want []T) bool {
	return !slices.ContainsFunc(want, func(wanted T) bool {
		return !slices.ContainsFunc(have, func(held T) bool { return equality.Semantic.DeepEqual(held, wanted) })
	})
}
