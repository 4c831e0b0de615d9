package steps

import (
	"errors"
	"fmt"

	"github.com/cucumber/godog"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^a ClusterProxy was stored with the httpProxy `+quoted+`, when that was allowed$`, w.storeProxyUnchecked)
	})
}

// storeProxyUnchecked creates a ClusterProxy while its CRD has no rules for the spec, and waits until they are back.
func (w *world) storeProxyUnchecked(address string) error {
	const (
		crd   = "crd clusterproxies.olm.operatorframework.io"
		rules = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-validations"
		lift  = `kubectl get ` + crd + ` -o jsonpath='{.spec.versions[0].schema..spec.x-kubernetes-validations}' > rules &&
			kubectl patch ` + crd + ` --type json -p '[{"op":"remove","path":"` + rules + `"}]'`
		restore = `kubectl patch ` + crd + ` --type json -p '[{"op":"add","path":"` + rules + `","value":'"$(cat rules)"'}]'`
		create  = `echo '{"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterProxy",
			"metadata": {"name": "cluster"}, "spec": {"httpProxy": %q}}' | kubectl create -f - || true`
		probe = `kubectl patch clusterproxy cluster --dry-run=server --type merge -p '{"spec":{"httpProxy":"a@b"}}' || true`
	)
	await := func(command, text string) error {
		return w.pollCommand(command, func(output string) error { return containsAll("the output", output, `"`+text+`"`) })
	}
	if err := w.run(lift, ""); err != nil {
		return err
	}
	created := await(fmt.Sprintf(create, address), "created")
	if err := w.run(restore, ""); err != nil || created != nil {
		return errors.Join(created, err)
	}
	return await(probe, "credentialsSecretRef")
}
