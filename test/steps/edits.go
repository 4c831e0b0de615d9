package steps

import (
	"fmt"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// These traits take YAML between single quotes, so that a scenario can show the very field that it is about.
func init() {
	const text = `'([^']*)'`
	trait(`the manifest `+text, func(args ...string) fixture.Modifier { return fixture.WithManifests(args[0]) })
	trait(text+` in its pod`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { overlay(&b.Deployment().Template.Spec, args[0]) }
	})
	trait(text+` in its container`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { overlay(&b.Deployment().Template.Spec.Containers[0], args[0]) }
	})
	trait(text+` in its CSV`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { overlay(b.CSV, args[0]) }
	})
	trait(text+` in its CRD`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { overlay(b.CRDs[0], args[0]) }
	})
	trait(`the Recreate strategy`, func(...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().Strategy.Type = appsv1.RecreateDeploymentStrategyType }
	})
	trait(`a (validating|mutating) webhook `+quoted+` on (\w+)`, func(args ...string) fixture.Modifier {
		kind := map[string]v1alpha1.WebhookAdmissionType{"validating": v1alpha1.ValidatingAdmissionWebhook, "mutating": v1alpha1.MutatingAdmissionWebhook}[args[0]]
		return func(b *fixture.Bundle) {
			webhook := v1alpha1.WebhookDescription{Type: kind, GenerateName: args[1], DeploymentName: b.Package + "-operator"}
			group := ""
			if args[2] == b.Package {
				group = fixture.Group
			}
			overlay(&webhook, fmt.Sprintf(`{sideEffects: None, admissionReviewVersions: [v1], containerPort: 9443,
				objectSelector: {matchExpressions: [{key: %s, operator: Exists}]},
				rules: [{operations: [CREATE, UPDATE], apiGroups: [%q], apiVersions: [v1], resources: [%s]}]}`, revisorv1.OwnerNameLabel, group, args[2]))
			b.CSV.Spec.WebhookDefinitions = append(b.CSV.Spec.WebhookDefinitions, webhook)
		}
	})
}

// overlay sets the fields that the text has.
func overlay[T any](target *T, text string) {
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), target); err != nil {
		panic(err)
	}
}
