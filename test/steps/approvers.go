package steps

import (
	"fmt"

	"github.com/cucumber/godog"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the approvers' admission policy is in force$`, w.enforceApprovers)
	})
}

// enforceApprovers applies that policy alone, and waits until the API server has taken it up.
func (w *world) enforceApprovers() error {
	const apply = `revisor manifests --image unused --api-group %s |
		awk 'BEGIN {RS = "---\n"} /name: revisor-approvers\n/ {print "---\n" $0}' | kubectl apply -f -`
	const probe = `echo '!!map {apiVersion: %s, kind: ClusterExtensionRevision, metadata: {name: probe}, spec: {revision: 1, phases: [],
		lifecycleState: Pending, approvals: [{user: other, time: "2027-01-01T00:00:00Z"}]}}' |
		KUBECONFIG=probe kubectl create --dry-run=server --validate=false -f - || true`
	return inTurn(
		func() error { return w.run(fmt.Sprintf(apply, revisorv1.GroupVersion.Group), "") },
		func() error { return w.addUserWhoMay("probe", "create", "clusterextensionrevisions", "") },
		func() error {
			return w.pollCommand(fmt.Sprintf(probe, revisorv1.GroupVersion), func(output string) error {
				return containsAll("the output", output, `"in your own name"`)
			})
		})
}
