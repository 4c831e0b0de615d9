package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const maxPodsRead = 50

// podReason returns why one of a workload's pods is not ready, in the pod's own words, or "".
func (e *Engine) podReason(ctx context.Context, workload *live) string {
	if len(workload.podLabels) == 0 {
		return ""
	}
	pods, err := e.clients.typed.CoreV1().Pods(workload.id.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: labels.Set(workload.selector).String(), Limit: maxPodsRead})
	if err != nil {
		return "" // The replica counts stand without it.
	}
	var reasons []string
	for i := range pods.Items {
		// Operators in one namespace often share a selector, but a pod's name begins with its workload's.
		pod := &pods.Items[i]
		if reason := whyUnready(pod); reason != "" && belongsTo(pod, workload.id.name) {
			reasons = append(reasons, reason)
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return slices.Min(reasons) // The same one each time, so that status stays as it is.
}

func belongsTo(pod *corev1.Pod, workload string) bool {
	const shortestPrefix = 40 // Long names are cut to make room for the generated suffixes.
	return strings.HasPrefix(pod.Name, workload[:min(len(workload), shortestPrefix)])
}

func whyUnready(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return ""
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason + ": " + condition.Message
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case state.Waiting != nil && state.Waiting.Reason == "CreateContainerConfigError":
			return fmt.Sprintf("container %q: %s: %s", container.Name, state.Waiting.Reason, state.Waiting.Message)
		case state.Waiting != nil:
			// Other messages hold back-off times, which change all the time.
			return fmt.Sprintf("container %q: %s", container.Name, state.Waiting.Reason)
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return fmt.Sprintf("container %q: %s, exit code %d", container.Name, state.Terminated.Reason, state.Terminated.ExitCode)
		case state.Running != nil && !container.Ready:
			return fmt.Sprintf("container %q: running, but not ready", container.Name)
		}
	}
	return ""
}
