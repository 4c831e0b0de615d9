package inventory

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/revisor-k8s/revisor/internal/kube"
)

func TestDeploymentProbe(t *testing.T) {
	const (
		seen    = "observedGeneration: 2, "
		old     = seen + "replicas: 2, availableReplicas: 2, "
		refused = `conditions: [{type: ReplicaFailure, status: "True", message: forbidden}]`
	)
	for status, want := range map[string]Health{
		old + "updatedReplicas: 2": {},
		"observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2": {
			Readiness: Updating, Message: "waiting for its controller to see the change",
		},
		seen + "replicas: 3, updatedReplicas: 1, availableReplicas: 2": {Readiness: Updating, Message: "1 of 2 replicas updated"},
		seen + "replicas: 3, updatedReplicas: 2, availableReplicas: 2": {
			Readiness: Updating, Message: "2 of 2 replicas updated, with 1 more still running",
		},
		seen + "replicas: 2, updatedReplicas: 2, availableReplicas: 1": Unready("1 of 2 replicas available"),
		// With maxSurge: 0 a Deployment calls itself Available with no pod ready.
		seen + `updatedReplicas: 2, conditions: [{type: Available, status: "True"}]`: {Readiness: Down, Message: "0 of 2 replicas available"},

		seen + refused: {Readiness: Down, Stalled: true, Message: "0 of 2 replicas available: forbidden"},
		old + refused:  {Readiness: Impaired, Stalled: true, Message: "0 of 2 replicas updated: forbidden"},
		// The refusal is of an earlier spec, or of an old pod.
		refused:                                 {Readiness: Down, Message: "0 of 2 replicas available"},
		seen + "updatedReplicas: 2, " + refused: {Readiness: Down, Message: "0 of 2 replicas available: forbidden"},
		old + `conditions: [{type: Progressing, status: "False", reason: ReplicaSetCreateError, message: quota}]`: {
			Readiness: Impaired, Stalled: true, Message: "0 of 2 replicas updated: quota",
		},
		old + `conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]`: {
			Readiness: Impaired, Stalled: true, Message: "0 of 2 replicas updated",
		},
	} {
		deployment := &unstructured.Unstructured{}
		text := "{metadata: {generation: 2}, spec: {replicas: 2}, status: {" + status + "}}"
		if err := yaml.Unmarshal([]byte(text), &deployment.Object); err != nil {
			t.Fatal(err)
		}
		if got := probe(kube.Deployment, deployment); got != want {
			t.Errorf("%s: got %+v, want %+v", status, got, want)
		}
	}
}

func TestAPausedDeploymentSaysSo(t *testing.T) {
	deployment := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": int64(1), "paused": true}}}
	const want = "0 of 1 replicas available: it is paused; run kubectl rollout resume on it"
	if got := probe(kube.Deployment, deployment).Message; got != want {
		t.Errorf("got %q", got)
	}
}

func podOf(second int64, containers ...corev1.ContainerStatus) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(second, 0)},
		Status:     corev1.PodStatus{ContainerStatuses: containers},
	}
}

func running(restarts int32, ready bool) corev1.ContainerStatus {
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	return corev1.ContainerStatus{Name: "a", RestartCount: restarts, Ready: ready, State: state}
}

func TestWhyUnready(t *testing.T) {
	waiting := func(reason string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: "b", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
	}
	for want, pod := range map[PodReason]corev1.Pod{
		{}: podOf(0, running(0, true)),
		{Starting, `container "b": ContainerCreating`}:      podOf(0, waiting("ContainerCreating")),
		{Starting, `container "a": running, but not ready`}: podOf(0, running(0, false)),
		{Failing, `container "a": running, but not ready`}:  podOf(0, running(1, false)),
		{Failing, `container "b": CrashLoopBackOff`}:        podOf(0, running(0, false), waiting("CrashLoopBackOff")),
	} {
		if got := WhyUnready([]corev1.Pod{pod}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestOnlyTheNewestPodsCountAsStruggling(t *testing.T) {
	if NewestStruggles([]corev1.Pod{podOf(1, running(1, false)), podOf(2, running(0, false))}) {
		t.Error("an old pod's crash counts")
	}
	if !NewestStruggles([]corev1.Pod{podOf(2, running(0, false)), podOf(2, running(1, false))}) {
		t.Error("the crash of a pod of the same second does not count")
	}
}
