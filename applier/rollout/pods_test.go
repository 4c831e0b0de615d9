package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhyUnready(t *testing.T) {
	waiting := func(name, reason string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
	}
	running := func(restarts int32, ready bool) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: "a", RestartCount: restarts, Ready: ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	}
	for _, test := range []struct {
		containers []corev1.ContainerStatus
		want       podReason
	}{
		{[]corev1.ContainerStatus{running(0, true)}, podReason{}},
		{[]corev1.ContainerStatus{waiting("a", "ContainerCreating")}, podReason{text: `container "a": ContainerCreating`, routine: true}},
		{[]corev1.ContainerStatus{running(0, false)}, podReason{text: `container "a": running, but not ready`, routine: true}},
		{[]corev1.ContainerStatus{running(1, false)}, podReason{text: `container "a": running, but not ready`, failing: true}},
		{[]corev1.ContainerStatus{running(0, false), waiting("b", "CrashLoopBackOff")}, podReason{text: `container "b": CrashLoopBackOff`, failing: true}},
	} {
		if got := whyUnready(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: test.containers}}); got != test.want {
			t.Errorf("got %+v, want %+v", got, test.want)
		}
	}
}
