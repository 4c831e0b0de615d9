package inventory

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// Readiness ranks the states of an object, from best to worst.
type Readiness int

const (
	// Ready lets the next phase start.
	Ready Readiness = iota
	// Updating is a workload that is at full strength while it replaces its pods.
	Updating
	// Impaired is a workload that is short of replicas, or any other object that is not ready.
	Impaired
	// Down is a workload without an available replica.
	Down
)

// Health is the verdict of an object's probe.
type Health struct {
	Readiness Readiness
	Message   string
	// Stalled is true if waiting will hardly help: the object's controller is refused, or has given up.
	Stalled bool
	// Warning is what is amiss, and holds nothing up.
	Warning string
	// Established is true for a CRD that has been seen so. Its watch carries no status.
	Established bool
}

// Unready returns the health of an Impaired object.
func Unready(message string) Health { return Health{Readiness: Impaired, Message: message} }

// bodyProbes are the probes that need more than metadata.
var bodyProbes = map[revision.Probe]func(*unstructured.Unstructured) Health{
	revision.ProbeReplicas:       probeWorkload,
	revision.ProbeActive:         probePhase("Active"),
	revision.ProbeBound:          probePhase("Bound", "Pending"), // A claim may wait for a pod of a later phase.
	revision.ProbeReadyCondition: probeReadyCondition,
	revision.ProbeJob:            probeJob,
	revision.ProbeAPIService:     probeAPIService,
	revision.ProbeStatus:         probeStatus,
}

func probe(kind schema.GroupKind, object metav1.Object) Health {
	annotations := object.GetAnnotations()
	if annotations[v1.ServingCertForAnnotation] != "" && annotations[v1.CertificateExpiresAnnotation] == "" {
		return Unready("waiting for its certificate to be issued")
	}
	if annotations[v1.InjectCAFromAnnotation] != "" && annotations[v1.InjectedCAAnnotation] == "" {
		return Unready("waiting for its caBundle to be filled in")
	}
	if versions := annotations[v1.UnconvertedVersionsAnnotation]; versions != "" {
		message := "its API is down at " + versions + " until the new operator's conversion webhook answers"
		return Health{Readiness: Down, Message: message}
	}
	if failure := webhook.ServiceCAFailure(object); failure != "" {
		return Health{Readiness: Impaired, Stalled: true, Message: "the service CA has given up: " + failure +
			"; remove the cause, and then the annotation " + webhook.ServiceCAFailures}
	}
	test := bodyProbes[revision.TraitsOf(kind).Probe]
	if body, ok := object.(*unstructured.Unstructured); ok && test != nil {
		return test(body)
	}
	return Health{}
}

// condition returns a status condition, or nil.
func condition(object *unstructured.Unstructured, conditionType string) map[string]any {
	for _, found := range kube.Entries(object.Object, "status", "conditions") {
		if found["type"] == conditionType {
			return found
		}
	}
	return nil
}

// Replicas counts a workload's pods.
type Replicas struct {
	Wanted, Total, Updated, Available int
	// Observed is true if the counts are for the latest spec, and RolledOut if a Deployment has once completed that.
	Observed, RolledOut bool
}

// HasNewPod reports whether a pod of the latest template must be among those that are available.
func (r Replicas) HasNewPod() bool { return r.Observed && r.Available > r.Total-r.Updated }

func replicasOf(workload *unstructured.Unstructured) Replicas {
	count := func(path ...string) int { return countAt(workload, path...) }
	return countInOwnTerms(workload, Replicas{
		Wanted: count("spec", "replicas"), Total: count("status", "replicas"),
		Updated: count("status", "updatedReplicas"), Available: count("status", "availableReplicas"),
		Observed:  int64(count("status", "observedGeneration")) >= workload.GetGeneration(),
		RolledOut: condition(workload, "Progressing")["reason"] == "NewReplicaSetAvailable",
	})
}

func probeWorkload(workload *unstructured.Unstructured) Health {
	replicas := replicasOf(workload)
	spared, warning := sparedPods(workload, replicas)
	replicas.Updated += spared
	health := probeReplicas(replicas)
	health.Warning = warning
	if health.Readiness == Ready || !replicas.Observed {
		return health // The conditions may be about a spec that has since been put right.
	}
	if paused, _, _ := unstructured.NestedBool(workload.Object, "spec", "paused"); paused {
		health.Message += ": it is paused; run kubectl rollout resume on it"
	}
	if failure := condition(workload, "ReplicaFailure"); failure["status"] == "True" {
		// Once the new pods all exist, the refusal is of an old one.
		health.Readiness, health.Stalled = max(health.Readiness, Impaired), replicas.Updated < replicas.Wanted
		health.Message += ": " + Text(failure, "message")
	}
	if progress := condition(workload, "Progressing"); progress["status"] == "False" {
		health.Readiness, health.Stalled = max(health.Readiness, Impaired), true
		if progress["reason"] == "ReplicaSetCreateError" {
			health.Message += ": " + Text(progress, "message")
		}
	}
	return health
}

// probeReplicas counts pods, since a workload can call itself Available with none of the new ones ready.
func probeReplicas(r Replicas) Health {
	available := fmt.Sprintf("%d of %d replicas available", r.Available, r.Wanted)
	updated := fmt.Sprintf("%d of %d replicas updated", min(r.Updated, r.Wanted), r.Wanted)
	switch {
	case r.Available == 0 && r.Wanted > 0:
		return Health{Readiness: Down, Message: available}
	case r.Available < r.Wanted:
		return Unready(available)
	case !r.Observed:
		return Health{Readiness: Updating, Message: "waiting for its controller to see the change"}
	case r.Updated < r.Wanted:
		return Health{Readiness: Updating, Message: updated}
	case r.Total > r.Wanted:
		return Health{
			Readiness: Updating, Message: fmt.Sprintf("%s, with %d more still running", updated, r.Total-r.Wanted),
		}
	}
	return Health{}
}

func probePhase(accepted ...string) func(*unstructured.Unstructured) Health {
	return func(object *unstructured.Unstructured) Health {
		if phase := Text(object.Object, "status", "phase"); !slices.Contains(accepted, phase) {
			return Unready(fmt.Sprintf("phase is %q, not %s", phase, accepted[0]))
		}
		return Health{}
	}
}

func probeReadyCondition(object *unstructured.Unstructured) Health {
	found := condition(object, "Ready")
	generation, stamped, _ := unstructured.NestedInt64(found, "observedGeneration")
	switch {
	case found == nil || stamped && generation < object.GetGeneration():
		return Unready("waiting for cert-manager to see it")
	case found["status"] != "True":
		return Unready("not Ready: " + Text(found, "message"))
	}
	return Health{}
}

// NotEstablished is the health of a CRD that no controller has acted on.
var NotEstablished = Unready("not established yet")

// ProbeCRD reads a CRD whole, and remembers once it is established. That is cheaper than a watch on every CRD's body.
func (v *Inventory) ProbeCRD(ctx context.Context, object *Object) (_ Health, resourceVersion string, _ error) {
	crd, err := v.CRDs.Get(ctx, object.Name, metav1.GetOptions{ResourceVersion: object.ResourceVersion})
	switch {
	case err != nil:
		return Health{}, "", err
	case apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established):
		established := *object
		established.Health.Established = true
		return v.Learn(&established).Health, "", nil
	case apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted):
		why := apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted).Message
		return Unready("its names are not accepted: " + why), crd.ResourceVersion, nil
	}
	return NotEstablished, crd.ResourceVersion, nil
}
