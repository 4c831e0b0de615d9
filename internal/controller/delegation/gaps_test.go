package delegation

import (
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/deploy"
)

type policySpec = admissionv1.ValidatingAdmissionPolicySpec

func shippedPolicies(t *testing.T) policies {
	t.Helper()
	shipped, err := deploy.DelegationPolicies()
	if err != nil || len(shipped) != 3 {
		t.Fatalf("got %d policies and %v", len(shipped), err)
	}
	return shipped
}

// stored returns a policy's spec with the API server's defaults.
func stored(policy admissionv1.ValidatingAdmissionPolicy) policySpec {
	spec := *policy.Spec.DeepCopy()
	match := spec.MatchConstraints
	match.NamespaceSelector, match.ObjectSelector = &metav1.LabelSelector{}, &metav1.LabelSelector{}
	match.MatchPolicy = ptr.To(admissionv1.Equivalent)
	for i := range match.ResourceRules {
		match.ResourceRules[i].Scope = ptr.To(admissionv1.AllScopes)
	}
	return spec
}

func expectGap(t *testing.T, edit, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", edit, got, want)
	}
}

func TestPolicyGaps(t *testing.T) {
	rule := func(s *policySpec) *admissionv1.NamedRuleWithOperations { return &s.MatchConstraints.ResourceRules[0] }
	some := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "x"}}
	for _, c := range []struct {
		name, want string
		edit       func(*policySpec)
	}{
		{"defaults", "", func(*policySpec) {}},
		{"namespaces", "", func(s *policySpec) { s.MatchConstraints.NamespaceSelector = some }},
		{"message", "", func(s *policySpec) { s.Validations[0].Message = "ask us" }},
		{"order", "", func(s *policySpec) { slices.Reverse(s.Validations) }},
		{"no exemptions", "", func(s *policySpec) { s.MatchConditions = nil }},
		{"more resources", "", func(s *policySpec) { rule(s).Resources = []string{"*"} }},
		{"cluster scope", "", func(s *policySpec) { rule(s).Scope = ptr.To(admissionv1.ClusterScope) }},
		{"more validations", "", func(s *policySpec) {
			s.Validations = append(s.Validations, admissionv1.Validation{Expression: "1 > 2"})
		}},
		{"ignore", "failurePolicy", func(s *policySpec) { s.FailurePolicy = ptr.To(admissionv1.Ignore) }},
		{"parameters", "paramKind", func(s *policySpec) { s.ParamKind = &admissionv1.ParamKind{} }},
		{"no constraints", "matchConstraints", func(s *policySpec) { s.MatchConstraints = nil }},
		{"objects", "objectSelector", func(s *policySpec) { s.MatchConstraints.ObjectSelector = some }},
		{"names", "resourceRules", func(s *policySpec) { rule(s).ResourceNames = []string{"a"} }},
		{"group", "resourceRules", func(s *policySpec) { rule(s).APIGroups = []string{"a"} }},
		{"version", "resourceRules", func(s *policySpec) { rule(s).APIVersions = []string{"v2"} }},
		{"resource", "resourceRules", func(s *policySpec) { rule(s).Resources = []string{"a"} }},
		{"operation", "resourceRules", func(s *policySpec) { rule(s).Operations = rule(s).Operations[1:] }},
		{"scope", "resourceRules", func(s *policySpec) { rule(s).Scope = ptr.To(admissionv1.NamespacedScope) }},
		{"other condition", "matchConditions", func(s *policySpec) { s.MatchConditions[0].Expression = "false" }},
		{"more conditions", "matchConditions", func(s *policySpec) {
			s.MatchConditions = append(s.MatchConditions, admissionv1.MatchCondition{Name: "a", Expression: "false"})
		}},
		{"other validation", "validations", func(s *policySpec) { s.Validations[0].Expression += " || true" }},
		{"fewer validations", "validations", func(s *policySpec) { s.Validations = s.Validations[1:] }},
	} {
		for _, shipped := range shippedPolicies(t) {
			live := stored(shipped)
			c.edit(&live)
			expectGap(t, shipped.Name+": "+c.name, policyGap(shipped.Spec, live), c.want)
		}
	}

	approvals := shippedPolicies(t)[1]
	live := stored(approvals)
	live.Variables[1].Expression = "'mine'"
	expectGap(t, "variable", policyGap(approvals.Spec, live), "variables lacks account")
}

func TestBindingGaps(t *testing.T) {
	reserved := shippedPolicies(t)[2]
	const anyRule = `{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: `
	for edit, want := range map[string]string{
		"{}":                               "",
		"validationActions: [Audit, Deny]": "",
		"matchResources: {matchPolicy: Equivalent, namespaceSelector: {}, objectSelector: {}}":  "",
		"matchResources: {namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}}": "",
		"matchResources: {resourceRules: [" + anyRule + `["*/*"]}]}`:                            "",

		"validationActions: [Warn, Audit]":                                                   "validationActions",
		"policyName: other":                                                                  "policyName",
		"paramRef: {name: a, parameterNotFoundAction: Allow}":                                "paramRef",
		"matchResources: {matchPolicy: Exact}":                                               "matchPolicy",
		"matchResources: {objectSelector: {matchLabels: {team: x}}}":                         "objectSelector",
		"matchResources: {objectSelector: {matchExpressions: [{key: a, operator: Exists}]}}": "objectSelector",
		"matchResources: {excludeResourceRules: [" + anyRule + "[clusterroles]}]}":           "excludeResourceRules",
		"matchResources: {resourceRules: [" + anyRule + `["*"]}]}`:                           "CREATE of */status",
	} {
		live := admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: reserved.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}
		if err := yaml.Unmarshal([]byte(edit), &live); err != nil {
			t.Fatal(err)
		}
		expectGap(t, edit, bindingGap(&reserved, live), want)
	}
}
