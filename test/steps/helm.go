package steps

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/tools"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		// The text is like "1 superseded, 2 deployed".
		sc.Step(`^the release `+quoted+` has the versions `+quoted+`$`, w.releaseHasVersions)
		sc.Step(`^I run Helm's own `+commandLine+`$`, func(arguments string) error { return w.helm(w.run, arguments) })
		sc.Step(`^Helm's own `+commandLine+` is refused$`, func(arguments string) error {
			if err := w.helm(w.try, arguments); err != nil {
				return err
			}
			return w.result.failedWith(`"edit the ClusterExtension"`)
		})
	})
	trait(`CRDs too large for a release`, func(...string) fixture.Modifier { return fixture.WithLargeCRDs(2, 550_000) })
}

func (w *world) helm(run func(line, input string) error, arguments string) error {
	helm, err := tools.Find(w.ctx, "helm")
	if err != nil {
		return err
	}
	return run(fmt.Sprintf("HELM_CACHE_HOME=%[1]q HELM_CONFIG_HOME=%[1]q %q -n %s %s", w.dir, helm, systemNamespace, arguments), "")
}

func (w *world) releaseHasVersions(name, want string) error {
	return w.eventually(func() error {
		var secrets corev1.SecretList
		if err := w.client.List(w.ctx, &secrets, client.InNamespace(systemNamespace), client.MatchingLabels{"owner": "helm", "name": name}); err != nil {
			return err
		}
		var versions []string
		for _, secret := range secrets.Items {
			versions = append(versions, secret.Labels["version"]+" "+secret.Labels["status"])
		}
		slices.Sort(versions)
		if got := strings.Join(versions, ", "); got != want {
			return fmt.Errorf("the release %s has the versions %q", name, got)
		}
		return nil
	})
}
