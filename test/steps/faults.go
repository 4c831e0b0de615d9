package steps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cucumber/godog"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The policy refuses writes to a resource unless an expression holds. It also refuses the ConfigMap that tells when it has come into force.
const (
	refusalName   = "refuse-writes"
	refusalPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [%[2]q]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [%[1]s]}
  validations:
    - {expression: "request.name != '%[1]s' && (%[3]s)", message: refused for the test}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		// Dry runs pass, so a write fails only when it is made.
		sc.Step(`^the API server refuses writes to `+quoted+`$`, func(resource string) error { return w.refuseWrites(resource, "request.dryRun") })
		sc.Step(`^an admission policy refuses a CRD unless `+quoted+`$`, func(expression string) error {
			return w.refuseWrites("customresourcedefinitions", expression)
		})
		sc.Step(`^the API server accepts them again$`, w.acceptWrites)
		sc.Step(`^`+quoted+` is reconciled (\d+) times$`, w.provokeReconciles)
	})
}

func (w *world) refuseWrites(resource, unless string) error {
	w.cleanUp(w.acceptWrites)
	if err := w.apply(fmt.Sprintf(refusalPolicy, refusalName, resource, unless)); err != nil {
		return err
	}
	return w.awaitRefusal(true)
}

func (w *world) acceptWrites() error {
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: refusalName}}
	if err := w.client.Delete(w.ctx, binding); client.IgnoreNotFound(err) != nil {
		return err
	}
	return w.awaitRefusal(false)
}

func (w *world) awaitRefusal(wanted bool) error {
	return w.eventually(func() error {
		err := w.client.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: refusalName, Namespace: operatorNamespace}}, client.DryRunAll)
		switch {
		case !wanted:
			return err
		case err == nil:
			return errors.New("the admission policy is not in force")
		case strings.Contains(err.Error(), "refused for the test"):
			return nil
		}
		return err
	})
}

// provokeReconciles annotates an extension and its revisions, and waits each time until the controller has reacted.
func (w *world) provokeReconciles(name string, count int) error {
	reconciles := func() (float64, error) {
		metrics, err := w.controller.metrics(w.ctx)
		return metrics["controller_runtime_reconcile_total"], err
	}
	revisions, err := w.revisions(name)
	if err != nil {
		return err
	}
	for i := range count {
		before, err := reconciles()
		if err != nil {
			return err
		}
		patch := fmt.Sprintf(`metadata: {annotations: {example.com/touched: "%d"}}`, i)
		errs := []error{w.patchObject("ClusterExtension", name, patch)}
		for _, revision := range revisions {
			errs = append(errs, w.patchObject("ClusterExtensionRevision", revision.Name, patch))
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		if err := w.eventually(func() error {
			after, err := reconciles()
			if err == nil && after == before {
				err = errors.New("the controller has not reacted")
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
