package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const (
	maxPodsRead = 50
	// slowStart is how long a new pod may run unready before it is taken to need something that it lacks.
	slowStart = 30 * time.Second
)

// Pods lists the pods that a Service or a workload selects, but for those that are ending. Pods are not watched.
func (v *Inventory) Pods(ctx context.Context, object *Object) ([]corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: labels.Set(object.Selector).String(), Limit: maxPodsRead}
	list, err := v.Typed.CoreV1().Pods(object.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	// Operators in one namespace often share a selector, but a pod's name begins with its workload's.
	// A long name is cut to make room for the generated suffixes.
	prefix := fmt.Sprintf("%.40s", object.Name)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || object.Kind != kube.Service && !strings.HasPrefix(pod.Name, prefix)
	}), nil
}

// PodRefusal returns why the API server last refused a pod that an object lacks, or "". Only a Deployment has that in
// its status. The others leave an event.
func (v *Inventory) PodRefusal(ctx context.Context, object *Object) string {
	if object == nil || object.Kind == kube.Deployment || object.Replicas.Total >= object.Replicas.Wanted {
		return ""
	}
	selector := fields.Set{"involvedObject.uid": string(object.UID), "reason": "FailedCreate"}
	list, err := v.Typed.CoreV1().Events(object.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(list.Items) == 0 {
		return "" // The replica counts stand without it.
	}
	byTime := func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }
	return slices.MaxFunc(list.Items, byTime).Message
}

// BlockingPod names a StatefulSet's pod that is not ready and has an earlier template, or is "". Kubernetes waits for
// that one before it rolls out any other template, even the one that would cure it.
func (v *Inventory) BlockingPod(ctx context.Context, workload *Object, pods []corev1.Pod) string {
	if workload.Kind != kube.StatefulSet || !workload.Replicas.Observed {
		return ""
	}
	body, err := v.Body(ctx, workload)
	if err != nil {
		return ""
	}
	latest := Text(body.Object, "status", "updateRevision")
	for _, pod := range pods {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] != latest && WhyUnready([]corev1.Pod{pod}).Text != "" {
			return pod.Name
		}
	}
	return ""
}

// Severity ranks the reasons for which a pod is not ready.
type Severity int

const (
	// Starting is what every pod goes through.
	Starting Severity = iota + 1
	// Unscheduled is a pod that may yet find a node.
	Unscheduled
	// Failing is a container that cannot start, or keeps ending.
	Failing
)

// PodReason is why a pod is not ready, in its own words.
type PodReason struct {
	Severity Severity
	Text     string
}

// WhyUnready returns the gravest reason that any of the pods gives, and the same one each time. It may be zero.
func WhyUnready(pods []corev1.Pod) PodReason {
	reasons := []PodReason{{}}
	for _, pod := range pods {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				reasons = append(reasons, PodReason{Unscheduled, condition.Reason + ": " + condition.Message})
			}
		}
		for _, container := range containersOf(pod) {
			if severity, text := containerReason(container); text != "" {
				reasons = append(reasons, PodReason{severity, fmt.Sprintf("container %q: %s", container.Name, text)})
			}
		}
	}
	return slices.MaxFunc(reasons, func(a, b PodReason) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(b.Text, a.Text))
	})
}

func containersOf(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func containerReason(container corev1.ContainerStatus) (Severity, string) {
	state, last := container.State, container.LastTerminationState.Terminated
	waiting := cmp.Or(state.Waiting, &corev1.ContainerStateWaiting{})
	switch {
	case waiting.Reason == "ContainerCreating", waiting.Reason == "PodInitializing":
		return Starting, waiting.Reason
	case waiting.Reason == "CreateContainerConfigError":
		return Failing, waiting.Reason + ": " + waiting.Message
	case waiting.Reason == "CrashLoopBackOff" && last != nil:
		return Failing, fmt.Sprintf("%s after %s, exit code %d", waiting.Reason, last.Reason, last.ExitCode)
	case state.Terminated != nil && state.Terminated.ExitCode != 0:
		return Failing, fmt.Sprintf("%s, exit code %d", state.Terminated.Reason, state.Terminated.ExitCode)
	case state.Running != nil && !container.Ready && container.RestartCount == 0:
		return Starting, "running, but not ready"
	case state.Running != nil && !container.Ready:
		return Failing, "running, but not ready"
	}
	return Failing, waiting.Reason // Other messages hold back-off times, which change all the time.
}

// NewestStruggles reports whether the newest pod has run, and has not become ready.
// Several may be the newest, since their times are in whole seconds.
func NewestStruggles(pods []corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		isNewer := func(other corev1.Pod) bool { return pod.CreationTimestamp.Before(&other.CreationTimestamp) }
		return !slices.ContainsFunc(pods, isNewer) && slices.ContainsFunc(containersOf(pod), struggles)
	})
}

func struggles(container corev1.ContainerStatus) bool {
	running := container.State.Running
	isSlow := running != nil && time.Since(running.StartedAt.Time) > slowStart
	return !container.Ready && (container.RestartCount > 0 || isSlow)
}
