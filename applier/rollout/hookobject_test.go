package rollout

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

func TestDecideHook(t *testing.T) {
	const hook, ordinary = inventory.HookDigestPrefix + "old", "sha256:1"
	type object = inventory.Object
	for _, c := range []struct {
		name   string
		kind   schema.GroupKind
		policy v1.HookDeletePolicy
		have   object
		facts  hookFacts
		want   hookVerb
	}{
		{"its last object", kube.Secret, "", object{Owner: "widgets", Digest: hook}, hookFacts{}, hookRecreate},
		{"without that policy", kube.Secret, v1.HookFailed, object{Owner: "widgets", Digest: hook}, hookFacts{}, hookWrite},
		{"a Job without it", kube.Job, v1.HookFailed, object{Owner: "widgets", Digest: hook}, hookFacts{}, hookRecreate},
		{"a CRD", kube.CRD, "", object{Owner: "widgets", Digest: hook}, hookFacts{}, hookWrite},
		{"one that is going", kube.Job, "", object{Owner: "widgets", Digest: hook, Deleting: true}, hookFacts{}, hookAwait},
		{"what was ordinary", kube.Secret, "", object{Owner: "widgets", Digest: ordinary}, hookFacts{}, hookWrite},
		{"what still is", kube.Secret, "", object{Owner: "widgets", Digest: ordinary}, hookFacts{ordinary: true}, hookLeave},
		{"a user's", kube.Job, "", object{}, hookFacts{}, hookRefuse},
		{"copied labels", kube.Job, "", object{Owner: "widgets"}, hookFacts{}, hookRefuse},
		{"a user's namespace", kube.Namespace, "", object{}, hookFacts{}, hookLeave},
		{"another extension's", kube.Job, "", object{Owner: "other", Digest: hook}, hookFacts{ownerExists: true}, hookRefuse},
		{"an orphaned hook", kube.Job, "", object{Owner: "other", Digest: hook}, hookFacts{}, hookRecreate},
		{"an orphaned object", kube.Secret, "", object{Owner: "other", Digest: ordinary}, hookFacts{}, hookRefuse},
		{"Helm's", kube.Job, "", object{}, hookFacts{leftByHelm: true}, hookRecreate},
		{"a controller's", kube.Job, "", object{Controller: &metav1.OwnerReference{}}, hookFacts{leftByHelm: true}, hookRefuse},
	} {
		wanted := revision.Hook{Identity: v1.ObjectIdentity{
			APIVersion: c.kind.WithVersion("v1").GroupVersion().String(), Kind: c.kind.Kind,
		}}
		if c.policy != "" {
			wanted.DeletePolicies = []v1.HookDeletePolicy{c.policy}
		}
		c.have.Kind, c.facts.extension = c.kind, "widgets"
		if got := decideHook(wanted, &c.have, c.facts); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}

func TestATaskTellsItsPodsReason(t *testing.T) {
	pod := func(phase corev1.PodPhase, state corev1.ContainerState) []corev1.Pod {
		containers := []corev1.ContainerStatus{{Name: "task", State: state}}
		return []corev1.Pod{{Status: corev1.PodStatus{Phase: phase, ContainerStatuses: containers}}}
	}
	const exited = `container "task": Error, exit code 3`
	failed := pod(corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 3}})
	unpulled := pod(corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}})
	running := pod(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	for _, c := range []struct {
		name    string
		task    taskStatus
		state   v1.HookState
		message string
	}{
		{"it has recovered", taskStatus{pods: running}, v1.HookStateRunning, ""},
		{"the Job will try again", taskStatus{pods: failed}, v1.HookStateRunning, exited},
		{"no image", taskStatus{pods: unpulled}, v1.HookStateStuck, `container "task": ErrImagePull`},
		{"no pod", taskStatus{refusal: "forbidden"}, v1.HookStateStuck, "forbidden"},
		{"it has given up", taskStatus{ended: v1.HookStateFailed, why: "Limit", pods: failed}, v1.HookStateFailed, "Limit: " + exited},
		{"its pods are gone", taskStatus{ended: v1.HookStateFailed, why: "Limit"}, v1.HookStateFailed, "Limit: earlier"},
		{"a later pod has succeeded", taskStatus{ended: v1.HookStateSucceeded, pods: failed}, v1.HookStateSucceeded, ""},
	} {
		run := v1.HookRun{State: v1.HookStateStuck, Message: "earlier"}
		if c.task.update(&run); run.State != c.state || run.Message != c.message {
			t.Errorf("%s: got %s with %q, want %s with %q", c.name, run.State, run.Message, c.state, c.message)
		}
	}
}

func TestMayAwaitHook(t *testing.T) {
	const starting, initializing = corev1.ContainersReady, corev1.PodInitialized
	for _, c := range []struct {
		name    string
		action  v1.HookAction
		age     time.Duration
		unmet   corev1.PodConditionType
		waiting string
		want    bool
	}{
		{"a first pod that crashes", v1.HookInstall, time.Hour, starting, "CrashLoopBackOff", true},
		{"one that has just started", v1.HookInstall, 0, starting, "CrashLoopBackOff", false},
		{"one without its image", v1.HookInstall, time.Hour, starting, "ImagePullBackOff", false},
		{"one that is ready", v1.HookInstall, time.Hour, "", "", false},
		{"a new version that crashes", v1.HookUpgrade, time.Hour, starting, "CrashLoopBackOff", false},
		{"one whose init container waits", v1.HookUpgrade, time.Hour, initializing, "PodInitializing", true},
	} {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: c.waiting}}
		pod := corev1.Pod{Status: corev1.PodStatus{
			StartTime:         &metav1.Time{Time: time.Now().Add(-c.age)},
			Conditions:        []corev1.PodCondition{{Type: c.unmet, Status: corev1.ConditionFalse}},
			ContainerStatuses: []corev1.ContainerStatus{{State: state}},
		}}
		if got := mayAwaitHook(pod, c.action); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
