package steps

import "github.com/revisor-k8s/revisor/test/fixture"

// These traits are how one version differs from the next under a patch, and what two operators have in common.
func init() {
	trait(`the usual ClusterRole for metrics`, func(...string) fixture.Modifier {
		return fixture.WithManifests(
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: metrics-reader}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}")
	})
	trait(`the Deployment named `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = args[0] }
	})
	trait(`the container named `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().Template.Spec.Containers[0].Name = args[0] }
	})
}
