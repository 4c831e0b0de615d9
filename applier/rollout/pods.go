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

// podReason is why a pod is not ready, in its own words.
type podReason struct {
	text string
	// routine is true for what every pod goes through as it starts.
	routine bool
	// failing is true for a container that cannot start or keeps ending. A pod may yet find a node.
	failing bool
}

// podReason returns the reason of one of a workload's pods, and prefers one that is in trouble. It is zero if none has any.
func (e *Engine) podReason(ctx context.Context, workload *live) podReason {
	pods, err := e.clients.typed.CoreV1().Pods(workload.id.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: labels.Set(workload.selector).String(), Limit: maxPodsRead})
	if err != nil {
		return podReason{} // The replica counts stand without it.
	}
	var reasons []podReason
	for i := range pods.Items {
		// Operators in one namespace often share a selector, but a pod's name begins with its workload's.
		if pod := &pods.Items[i]; belongsTo(pod, workload.id.name) {
			reasons = append(reasons, whyUnready(pod))
		}
	}
	// The same one each time, so that status stays as it is.
	slices.SortFunc(reasons, func(a, b podReason) int { return strings.Compare(a.text, b.text) })
	return gravest(reasons)
}

// gravest returns the first reason that is not routine, or else the first of any.
func gravest(reasons []podReason) podReason {
	var found podReason
	for _, reason := range reasons {
		if reason.text != "" && (found.text == "" || found.routine && !reason.routine) {
			found = reason
		}
	}
	return found
}

func belongsTo(pod *corev1.Pod, workload string) bool {
	const shortestPrefix = 40 // Long names are cut to make room for the generated suffixes.
	return strings.HasPrefix(pod.Name, workload[:min(len(workload), shortestPrefix)])
}

func whyUnready(pod *corev1.Pod) podReason {
	if pod.DeletionTimestamp != nil {
		return podReason{}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return podReason{text: condition.Reason + ": " + condition.Message}
		}
	}
	var reasons []podReason
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if reason := containerReason(container); reason.text != "" {
			reasons = append(reasons, podReason{fmt.Sprintf("container %q: %s", container.Name, reason.text), reason.routine, !reason.routine})
		}
	}
	return gravest(reasons)
}

func containerReason(container corev1.ContainerStatus) podReason {
	switch state, last := container.State, container.LastTerminationState.Terminated; {
	case state.Waiting != nil && state.Waiting.Reason == "CreateContainerConfigError":
		return podReason{text: state.Waiting.Reason + ": " + state.Waiting.Message}
	case state.Waiting != nil && state.Waiting.Reason == "CrashLoopBackOff" && last != nil:
		return podReason{text: fmt.Sprintf("%s after %s, exit code %d", state.Waiting.Reason, last.Reason, last.ExitCode)}
	case state.Waiting != nil:
		// Other messages hold back-off times, which change all the time.
		return podReason{text: state.Waiting.Reason, routine: state.Waiting.Reason == "ContainerCreating" || state.Waiting.Reason == "PodInitializing"}
	case state.Terminated != nil && state.Terminated.ExitCode != 0:
		return podReason{text: fmt.Sprintf("%s, exit code %d", state.Terminated.Reason, state.Terminated.ExitCode)}
	case state.Running != nil && !container.Ready:
		return podReason{text: "running, but not ready", routine: container.RestartCount == 0}
	default:
		return podReason{}
	}
}
