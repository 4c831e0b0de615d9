package steps

import "github.com/revisor-k8s/revisor/test/fixture"

func init() {
	trait(`the Deployment named `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = args[0] }
	})
	trait(`the container named `+quoted, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { b.Deployment().Template.Spec.Containers[0].Name = args[0] }
	})
}
