package rollout

import (
	"context"
	"fmt"
	"slices"

	apiextensionshelpers "k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// readiness ranks the states of an object, from best to worst.
type readiness int

const (
	// ready lets the next phase start.
	ready readiness = iota
	// updating is a workload that is at full strength while it replaces its pods.
	updating
	// impaired is a workload that is short of replicas, or any other object that is not ready.
	impaired
	// down is a workload without an available replica.
	down
)

// health is the verdict of an object's probe.
type health struct {
	readiness readiness
	message   string
	// givenUp is true for a workload that has missed its own deadline.
	givenUp bool
	// established is true for a CRD that has been seen so. Its watch carries no status.
	established bool
}

// bodyProbes are the probes that need more than metadata.
var bodyProbes = map[revision.Probe]func(*unstructured.Unstructured) health{
	revision.ProbeReplicas:       probeWorkload,
	revision.ProbeActive:         probePhase("Active"),
	revision.ProbeBound:          probePhase("Bound", "Pending"), // A claim may wait for a pod of a later phase.
	revision.ProbeReadyCondition: probeReadyCondition,
}

func (k *kind) needsBody() bool {
	return bodyProbes[revision.TraitsOf(k.gvk.GroupKind()).Probe] != nil || k.gvk.GroupKind() == serviceKind
}

func probe(groupKind schema.GroupKind, object metav1.Object) health {
	annotations := object.GetAnnotations()
	if annotations[v1.ServingCertForAnnotation] != "" && annotations[v1.CertificateExpiresAnnotation] == "" {
		return health{readiness: impaired, message: "waiting for its certificate to be issued"}
	}
	if annotations[v1.InjectCAFromAnnotation] != "" && annotations[v1.InjectedCAAnnotation] == "" {
		return health{readiness: impaired, message: "waiting for its caBundle to be filled in"}
	}
	if versions := annotations[v1.UnconvertedVersionsAnnotation]; versions != "" {
		return health{readiness: down, message: "its API is down at " + versions + " until the new operator's conversion webhook answers"}
	}
	if failure := webhook.ServiceCAFailure(object); failure != "" {
		return health{readiness: impaired, givenUp: true, message: "the service CA has given up: " + failure +
			"; remove the cause, and then the annotation " + webhook.ServiceCAFailures}
	}
	test := bodyProbes[revision.TraitsOf(groupKind).Probe]
	if body, ok := object.(*unstructured.Unstructured); ok && test != nil {
		return test(body)
	}
	return health{}
}

func integer(object *unstructured.Unstructured, path ...string) int64 {
	value, _, _ := unstructured.NestedInt64(object.Object, path...)
	return value
}

func text(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

// condition returns a status condition, or nil.
func condition(object *unstructured.Unstructured, conditionType string) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		if found, ok := item.(map[string]any); ok && found["type"] == conditionType {
			return found
		}
	}
	return nil
}

func probeWorkload(object *unstructured.Unstructured) health {
	result := probeReplicas(object)
	if result.readiness == ready {
		return result
	}
	if failure := condition(object, "ReplicaFailure"); text(failure, "status") == "True" {
		result.readiness = max(result.readiness, impaired)
		result.message += ": " + text(failure, "message")
	}
	if text(condition(object, "Progressing"), "reason") == "ProgressDeadlineExceeded" {
		result.readiness, result.givenUp = max(result.readiness, impaired), true
	}
	return result
}

// probeReplicas counts pods, since a workload can call itself Available with none of the new ones ready.
func probeReplicas(object *unstructured.Unstructured) health {
	want, available := integer(object, "spec", "replicas"), integer(object, "status", "availableReplicas")
	updated, total := integer(object, "status", "updatedReplicas"), integer(object, "status", "replicas")
	switch {
	case available < want:
		result := health{readiness: impaired, message: fmt.Sprintf("%d of %d replicas available", available, want)}
		if available == 0 {
			result.readiness = down
		}
		return result
	case integer(object, "status", "observedGeneration") < object.GetGeneration():
		return health{readiness: updating, message: "waiting for its controller to see the change"}
	case updated < want:
		return health{readiness: updating, message: fmt.Sprintf("%d of %d replicas updated", updated, want)}
	case total > want:
		return health{readiness: updating, message: fmt.Sprintf("%d of %d replicas updated, with %d more still running", want, want, total-want)}
	default:
		return health{}
	}
}

func probePhase(accepted ...string) func(*unstructured.Unstructured) health {
	return func(object *unstructured.Unstructured) health {
		phase := text(object.Object, "status", "phase")
		if slices.Contains(accepted, phase) {
			return health{}
		}
		return health{readiness: impaired, message: fmt.Sprintf("phase is %q, not %s", phase, accepted[0])}
	}
}

func probeReadyCondition(object *unstructured.Unstructured) health {
	found := condition(object, "Ready")
	generation, stamped, _ := unstructured.NestedInt64(found, "observedGeneration")
	switch {
	case found == nil || stamped && generation < object.GetGeneration():
		return health{readiness: impaired, message: "waiting for cert-manager to see it"}
	case text(found, "status") != "True":
		return health{readiness: impaired, message: "not Ready: " + text(found, "message")}
	default:
		return health{}
	}
}

// verdictAt is an object's health at one resource version.
type verdictAt struct {
	resourceVersion string
	health          health
}

var notEstablished = health{readiness: impaired, message: "not established yet"}

// probeEstablished reads a CRD whole at each change until it is established. That is cheaper than watching every CRD's body for ever.
func (e *Engine) probeEstablished(ctx context.Context, it *item, object *live) (health, error) {
	if object.health.established {
		return object.health, nil
	}
	if object.asCreated {
		it.unestablished = verdictAt{object.resourceVersion, notEstablished}
	}
	if last := it.unestablished; last.resourceVersion != "" && !kube.IsOlder(last.resourceVersion, object.resourceVersion) {
		return last.health, nil
	}
	crd, err := e.clients.crds.Get(ctx, object.id.name, metav1.GetOptions{ResourceVersion: object.resourceVersion})
	if err != nil {
		return health{}, err
	}
	if !apiextensionshelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		waiting := notEstablished
		if apiextensionshelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
			waiting.message = "its names are not accepted: " + apiextensionshelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted).Message
		}
		it.unestablished = verdictAt{crd.ResourceVersion, waiting}
		return waiting, nil
	}
	established := *object
	established.health.established = true
	return e.inventory.learn(&established).health, nil
}
