package check_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/test/fixture"
)

func release(t *testing.T, version, registry string, usesCondition bool, modifiers []fixture.Modifier) check.Release {
	t.Helper()
	built, err := fixture.New("widgets", version, modifiers...)
	if err != nil {
		t.Fatal(err)
	}
	files, err := built.Files()
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	parsed.UsesOperatorCondition = usesCondition
	rendered, err := render.Render(parsed, render.Options{Namespace: "ops", OperatorConditions: true})
	if err != nil {
		t.Fatal(err)
	}
	return check.Release{Version: version, Image: registry + "/widgets:" + version, Objects: rendered.Objects}
}

func permissionsOf(b *fixture.Bundle) *v1alpha1.StrategyDeploymentPermissions {
	return &b.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions[0]
}

func may(verb, resource string) fixture.Modifier {
	return func(b *fixture.Bundle) {
		permissionsOf(b).Rules = append(permissionsOf(b).Rules, rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{resource}})
	}
}

func renamedAccount(b *fixture.Bundle) {
	permissionsOf(b).ServiceAccountName, b.Deployment().Template.Spec.ServiceAccountName = "manager", "manager"
}

func validator(edit func(*v1alpha1.WebhookDescription)) fixture.Modifier {
	return func(b *fixture.Bundle) { edit(&b.CSV.Spec.WebhookDefinitions[0]) }
}

func image(reference string) fixture.Modifier {
	return func(b *fixture.Bundle) { b.Deployment().Template.Spec.Containers[0].Image = reference }
}

func storedAtV2(servesV1 bool) fixture.Modifier {
	return func(b *fixture.Bundle) {
		spec := &b.CRDs[0].Spec
		v2 := *spec.Versions[0].DeepCopy()
		v2.Name, spec.Versions[0].Storage, spec.Versions[0].Served = "v2", false, servesV1
		spec.Versions = append(spec.Versions[:1], v2)
	}
}

func TestUpgradeRisks(t *testing.T) {
	type with = []fixture.Modifier
	type hook = v1alpha1.WebhookDescription
	hooks, ignoring := fixture.WithWebhooks(9443), validator(func(h *hook) { h.FailurePolicy = new(admissionv1.Ignore) })
	selecting := validator(func(h *hook) { h.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}} })
	seeing := func(resource string) fixture.Modifier {
		return validator(func(h *hook) { h.Rules[0].Resources = []string{resource} })
	}
	for name, test := range map[string]struct {
		from, to          with
		version, registry string
		usesCondition     bool
		// want has the start of each risk, a line each.
		want string
	}{
		"generated names alone":   {},
		"a new CRD and a sidecar": {to: with{fixture.WithCRD("gadgets"), fixture.WithSidecar()}},
		"a major version":         {version: "2.0.0", want: "MajorVersion: the major version changes from 1 to 2"},

		"a version that goes": {
			from: with{storedAtV2(true)}, to: with{fixture.WithOnlyVersion("v2")},
			want: "APIRemoved: removes v1 from the API of widgets.example.com",
		},

		"a new rule":                       {to: with{may("list", "secrets")}, want: "Permissions: new permissions for ServiceAccount ops/widgets-operator: list on secrets (cluster-wide)"},
		"a rule that goes":                 {from: with{may("list", "secrets")}},
		"a rule that a wildcard held":      {from: with{may("*", "secrets")}, to: with{may("list", "secrets")}},
		"a wildcard":                       {from: with{may("list", "secrets")}, to: with{may("*", "secrets")}, want: "Permissions"},
		"a role that nobody has":           {to: with{fixture.WithClusterRole("reader")}},
		"a renamed account":                {to: with{renamedAccount}},
		"a renamed account that gains":     {to: with{renamedAccount, may("get", "pods")}, want: "Permissions: new permissions for ServiceAccount ops/manager: get on pods (cluster-wide)"},
		"its own OperatorCondition's name": {usesCondition: true},
		"a binding to a role from outside": {
			to: with{fixture.WithManifests(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: all},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: widgets-operator, namespace: ops}]}`)},
			want: "Permissions: new permissions for ServiceAccount ops/widgets-operator: ClusterRole cluster-admin",
		},
		"a role that extends a built-in one": {
			to: with{fixture.WithManifests(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: more, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`)},
			want: "Permissions: new permissions for Holders of ClusterRole view",
		},

		"new webhooks":              {to: with{hooks}, want: "Webhook: adds the mutating\nWebhook: adds the validating\nWebhook: adds a conversion webhook to widgets.example.com"},
		"the same webhooks":         {from: with{hooks}, to: with{hooks}},
		"a renamed webhook":         {from: with{hooks}, to: with{hooks, validator(func(h *hook) { h.GenerateName = "check.example.com" })}},
		"a narrower webhook":        {from: with{hooks, seeing("*")}, to: with{hooks, ignoring, selecting}},
		"a webhook fails closed":    {from: with{hooks, ignoring}, to: with{hooks}, want: "Webhook: widens the validating webhook validate.widgets.example.com: it now fails closed"},
		"a selector goes":           {from: with{hooks, selecting}, to: with{hooks}, want: "Webhook: widens the validating webhook validate.widgets.example.com: it sees more objects"},
		"a webhook sees more":       {from: with{hooks}, to: with{hooks, seeing("gadgets")}, want: "Webhook: widens the validating webhook validate.widgets.example.com: it now sees CREATE of gadgets.example.com"},
		"a star has no subresource": {from: with{hooks, seeing("*")}, to: with{hooks, seeing("widgets/status")}, want: "Webhook: widens"},

		"another repository":                 {to: with{image("registry.k8s.io/other:2")}},
		"another spelling of a registry":     {from: with{image("busybox")}, to: with{image("docker.io/library/busybox")}},
		"another registry":                   {to: with{image("ghcr.io/widgets:2")}, want: "Registry: pulls from a new registry: ghcr.io"},
		"pods move to the bundle's registry": {to: with{image("quay.io/widgets:2")}, want: "Registry: pulls from a new registry: quay.io"},
		"an operand from another registry":   {to: with{fixture.WithEnv("RELATED_IMAGE_DB", "ghcr.io/db:1")}, want: "Registry"},
		"a bundle from another registry":     {registry: "ghcr.io", want: "Registry: the bundle comes from a new registry: ghcr.io"},

		"a storage version that can be kept":  {to: with{storedAtV2(true)}},
		"the old version is no longer served": {to: with{storedAtV2(false)}, want: "NoRollback: may not be rolled back: the new widgets.example.com could not be kept, since it does not serve v1\nAPIRemoved: removes v1"},
		"storage moves behind a new webhook":  {to: with{hooks, storedAtV2(true)}, want: "Webhook\nWebhook\nWebhook\nNoRollback"},
		"another scope":                       {to: with{func(b *fixture.Bundle) { b.CRDs[0].Spec.Scope = apiextensionsv1.ClusterScoped }}, want: "NoRollback"},
	} {
		risks, err := check.UpgradeRisks(release(t, "1.0.0", "quay.io", test.usesCondition, test.from),
			release(t, cmp.Or(test.version, "1.1.0"), cmp.Or(test.registry, "quay.io"), test.usesCondition, test.to))
		want := strings.FieldsFunc(test.want, func(r rune) bool { return r == '\n' })
		matches := err == nil && len(risks) == len(want)
		for i := 0; matches && i < len(want); i++ {
			matches = strings.HasPrefix(fmt.Sprintf("%s: %s", risks[i].Kind, risks[i].Message), want[i])
		}
		if !matches {
			t.Errorf("%s:\n got %q, %v\nwant %q", name, risks, err, want)
		}
	}
}
