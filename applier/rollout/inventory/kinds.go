package inventory

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// This file has the probes of the kinds that only charts and plain manifests hold.

func countAt(object *unstructured.Unstructured, path ...string) int {
	value, _, _ := unstructured.NestedInt64(object.Object, path...)
	return int(value)
}

// countInOwnTerms corrects the counts of a kind whose status differs from a Deployment's.
func countInOwnTerms(workload *unstructured.Unstructured, r Replicas) Replicas {
	status := func(field string) int { return countAt(workload, "status", field) }
	switch workload.GetKind() {
	case kube.DaemonSet.Kind:
		r.Wanted, r.Total = status("desiredNumberScheduled"), status("currentNumberScheduled")
		r.Updated, r.Available = status("updatedNumberScheduled"), status("numberAvailable")
	case kube.ReplicaSet.Kind:
		r.Updated = r.Total
	case kube.Job.Kind:
		r.Wanted, r.Total = 1, status("active")+status("succeeded")+status("failed")
	}
	return r
}

// sparedPods counts the old pods that a workload's strategy does not replace, so that no rollout can wait for them.
func sparedPods(workload *unstructured.Unstructured, r Replicas) (count int, warning string) {
	old := max(r.Total-r.Updated, 0)
	why := "they are deleted, since its updateStrategy is OnDelete"
	if Text(workload.Object, "spec", "updateStrategy", "type") != string(appsv1.OnDeleteDaemonSetStrategyType) {
		old = min(old, countAt(workload, "spec", "updateStrategy", "rollingUpdate", "partition"))
		why = "its partition is lowered"
	}
	if old == 0 || !r.Observed {
		return 0, ""
	}
	return old, fmt.Sprintf("%d of its %d pods keep an older template until %s", old, r.Total, why)
}

func probeJob(job *unstructured.Unstructured) Health {
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	switch failure := condition(job, "Failed"); {
	case condition(job, "Complete")["status"] == "True":
		return Health{}
	case failure["status"] == "True":
		why := cmp.Or(Text(failure, "message"), Text(failure, "reason"))
		return Health{Readiness: Impaired, Stalled: true, Message: "has failed (" + why + "); deleting it runs it again"}
	case suspended:
		return Health{Warning: "it is suspended, so nothing waits for it"}
	}
	return Unready("has not completed")
}

// probeAPIService only warns. Its server has a probe of its own, and an upgrade may be what cures it.
func probeAPIService(service *unstructured.Unstructured) Health {
	if available := condition(service, "Available"); available["status"] == "False" {
		return Health{Warning: "it is not available: " + Text(available, "reason")}
	}
	return Health{}
}

func probeStatus(object *unstructured.Unstructured) Health {
	result, err := kstatus.Compute(object)
	if err != nil || result.Status == kstatus.CurrentStatus {
		return Health{} // A status that follows no convention says nothing.
	}
	message := "is not ready"
	if result.Message != "" {
		message += ": " + result.Message
	}
	return Health{Readiness: Impaired, Message: message, Stalled: result.Status == kstatus.FailedStatus}
}
