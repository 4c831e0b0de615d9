package steps

import (
	"fmt"
	"strconv"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// These traits shape a bundle's Deployments.
func init() {
	trait(`'([^']*)' in its Deployment`, func(args ...string) fixture.Modifier {
		return func(b *fixture.Bundle) { overlay(b.Deployment(), args[0]) }
	})
	trait(`(\d+) more Deployments? that cannot start`, func(args ...string) fixture.Modifier {
		count, _ := strconv.Atoi(args[0])
		return func(b *fixture.Bundle) {
			strategy := &b.CSV.Spec.InstallStrategy.StrategySpec
			for i := range count {
				extra := *strategy.DeploymentSpecs[0].DeepCopy()
				extra.Name = fmt.Sprintf("extra-%02d", i)
				extra.Spec.Selector.MatchLabels = map[string]string{"app": extra.Name}
				extra.Spec.Template.Labels = map[string]string{"app": extra.Name}
				extra.Spec.Template.Spec.Containers[0].Image = "registry.invalid/unpullable:1"
				strategy.DeploymentSpecs = append(strategy.DeploymentSpecs, extra)
			}
		}
	})
}
