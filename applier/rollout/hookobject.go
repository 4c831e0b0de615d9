package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const helmHookAnnotation = "helm.sh/hook"

// hookObject is a hook's object as the API server has it now. Object and body are nil if there is none.
type hookObject struct {
	*inventory.Object
	api  *kube.API
	body *unstructured.Unstructured
}

// readHook also makes sure of a watch on the kind, which tells when a task ends.
func (e *Engine) readHook(ctx context.Context, extension string, hook v1.ObjectIdentity) (live hookObject, err error) {
	if live.api, err = e.inventory.Find(ctx, extension, hook.GroupVersionKind()); err != nil {
		return live, err
	}
	objects := e.inventory.Dynamic.Resource(live.api.Resource).Namespace(hook.Namespace)
	body, err := objects.Get(ctx, hook.Name, metav1.GetOptions{})
	if err == nil {
		live.Object, live.body = inventory.Observe(live.api, body), body
	}
	return live, client.IgnoreNotFound(err)
}

// isFor reports whether the object was written for a change's event. A task must be of the current attempt.
func (o hookObject) isFor(extension string, change *v1.HookProgress, event v1.HookEvent, digest string) bool {
	return o.Object != nil && o.Owner == extension && o.Digest == hookMark(change, o.Identity(), event, digest)
}

// hookMark stands in the place of the manifest's digest, so that no ordinary object ever matches a hook's.
func hookMark(change *v1.HookProgress, hook v1.ObjectIdentity, event v1.HookEvent, digest string) string {
	if revision.IsTask(hook) {
		return fmt.Sprintf("%s%s/%s", inventory.HookDigestPrefix, event, revision.HookAttempt(change))
	}
	return fmt.Sprintf("%s%s/%d-%s", inventory.HookDigestPrefix, event, change.Revision, digest)
}

// hookVerb is what to do about the object that has a hook's name.
type hookVerb int

const (
	hookWrite hookVerb = iota
	// hookRecreate deletes the object first, unless the guard keeps it.
	hookRecreate
	hookAwait
	// hookLeave takes the object as it is.
	hookLeave
	hookRefuse
)

// hookFacts is what a decision needs beside the hook and the object.
type hookFacts struct {
	extension string
	// ownerExists is true if the object's labels name another extension that is still there.
	ownerExists bool
	// leftByHelm is true for a hook that Helm has run for this chart, before Revisor took that over.
	leftByHelm bool
	// ordinary is true if the revision also has the object among those that it keeps in line.
	ordinary bool
}

// decideHook is pure. A hook adopts nothing, whatever collisionProtection allows, since it may delete what it has.
func decideHook(hook revision.Hook, have *inventory.Object, f hookFacts) hookVerb {
	if have == nil {
		return hookWrite
	}
	isOwn := have.Owner == f.extension && (have.Fields != nil || have.Digest != "")
	isKept := have.Owner != "" &&
		(have.Digest == inventory.ReleasedDigest || !f.ownerExists && (have.IsHook() || have.Kind == kube.CRD))
	isHelms := have.Owner == "" && have.Controller == nil && f.leftByHelm
	switch {
	case have.Deleting:
		return hookAwait
	case have.Kind == kube.Namespace && !isOwn:
		return hookLeave
	case !isOwn && !isKept && !isHelms:
		return hookRefuse
	case revision.IsTask(hook.Identity):
		return hookRecreate // It would not run again otherwise.
	case isOwn && !have.IsHook() && f.ordinary:
		return hookLeave
	case isOwn && !have.IsHook():
		return hookWrite // The running operator may need it.
	case hook.Deletes(v1.HookBeforeCreation) && have.Kind != kube.CRD:
		return hookRecreate
	}
	return hookWrite
}

var errHookCollision = collisionError("already exists and is not this extension's, so its hook cannot replace it")

func (r *hookRunner) decide(ctx context.Context, hook revision.Hook, live hookObject) (_ hookVerb, err error) {
	f := hookFacts{extension: r.extension.Name, ordinary: r.objects.byID[inventory.IDOf(hook.Identity)] != nil}
	if live.Object != nil {
		mayInherit := r.change.Action != v1.HookInstall ||
			slices.Contains(adoptingProtections, r.revision.Spec.CollisionProtection)
		f.leftByHelm = mayInherit && live.body.GetAnnotations()[helmHookAnnotation] != ""
		if live.Owner != "" && live.Owner != f.extension {
			f.ownerExists, err = r.options.ExtensionExists(ctx, live.Owner)
		}
	}
	return decideHook(hook, live.Object, f), err
}

var adoptingProtections = []v1.CollisionProtection{v1.CollisionProtectionIfNoController, v1.CollisionProtectionNone}

// lacksKind says what becomes of a hook whose kind is not served: it is left out, or waits for the chart's own CRD.
func (r *hookRunner) lacksKind(hook revision.Hook) (skipped, awaited bool) {
	kind := hook.Identity.GroupKind()
	return revision.IsOptional(kind), r.brings(func(id v1.ObjectIdentity) bool { return kube.DefinesGroup(id, kind.Group) })
}

// brings reports whether the revision has such an object, as an ordinary one or as a hook.
func (r *hookRunner) brings(matches func(v1.ObjectIdentity) bool) bool {
	return slices.ContainsFunc(revision.EntriesAndHooks(r.revision), func(entry v1.PhaseObject) bool {
		identity, _, _ := revision.Describe(entry) // The checks report an entry that cannot be read.
		return matches(identity)
	})
}

// start writes a hook's object unless that has been done. It returns the hook's state, or else what it waits for.
func (r *hookRunner) start(ctx context.Context, hook revision.Hook) (state v1.HookState, waits string, _ error) {
	state = v1.HookStateSucceeded
	if revision.IsTask(hook.Identity) {
		state = v1.HookStateRunning
	}
	live, err := r.readHook(ctx, r.extension.Name, hook.Identity)
	if errors.Is(err, inventory.ErrNotServed) {
		if skipped, awaited := r.lacksKind(hook); skipped {
			return state, "", nil
		} else if awaited && r.change.Action == v1.HookInstall {
			return state, "waits for its CRD", nil
		}
	}
	isWritten := live.isFor(r.extension.Name, r.change, hook.Event, hook.Digest)
	if err != nil || isWritten && (!live.Deleting || revision.IsTask(hook.Identity)) {
		return state, "", err
	}
	next, err := r.decide(ctx, hook, live)
	if err == nil && next == hookRecreate {
		next, err = r.makeWay(ctx, hook, &live)
	}
	switch {
	case err != nil || next == hookLeave:
		return state, "", err
	case next == hookRefuse:
		return state, "", errHookCollision
	case next == hookAwait:
		return state, "waits for its last object, which " + waitingForDeletion(live.Object), nil
	}
	waits, err = r.write(ctx, hook, live)
	return state, waits, err
}

// makeWay deletes a hook's last object, and says what is to be done next.
func (r *hookRunner) makeWay(ctx context.Context, hook revision.Hook, live *hookObject) (hookVerb, error) {
	manifest, err := r.manifestOf(ctx, hook)
	if err != nil {
		return hookAwait, err
	}
	verdict, err := r.remove(ctx, live.ForGuard(manifest))
	switch {
	case err == nil && verdict.Keeps() && revision.IsTask(hook.Identity):
		return hookAwait, errors.New("its last object is kept: " + verdict.Why + "; delete that")
	case err == nil && verdict.Keeps():
		return hookWrite, nil
	}
	return hookAwait, err
}

func (r *hookRunner) remove(ctx context.Context, object guard.Object) (guard.Verdict, error) {
	object.MarkedKeep = false // As in Helm, the resource policy does not outrank a delete policy.
	return r.guard.Begin(guard.Scope{Cause: guard.Prune}).Remove(ctx, r.extension, object)
}

func (r *hookRunner) manifestOf(ctx context.Context, hook revision.Hook) (*unstructured.Unstructured, error) {
	mark := hookMark(r.change, hook.Identity, hook.Event, hook.Digest)
	it := &item{identity: hook.Identity, id: inventory.IDOf(hook.Identity), entry: hook.Manifest, digest: mark}
	return r.load(ctx, r.extension.Name, it)
}

// write creates a hook's object, or updates it as an ordinary one would be, with the same care for stored data.
func (r *hookRunner) write(ctx context.Context, hook revision.Hook, live hookObject) (waits string, err error) {
	request := write.Request{Extension: r.extension, API: live.api, Existing: live.Object}
	if request.Manifest, err = r.manifestOf(ctx, hook); err != nil {
		return "", err
	}
	if live.Object != nil {
		if err := r.keepValues(ctx, &request); err != nil {
			return "", err
		}
	}
	request.Prepare = func(ctx context.Context) (func(context.Context), error) {
		return r.options.Preparer.Prepare(ctx, reviewOf(r.extension, r.revision), request.Manifest)
	}
	object, err := r.writer.Write(ctx, request)
	switch {
	case errors.As(err, new(KeepError)):
		return "", nil
	case err != nil:
		return "", err
	case object.Deleting:
		return "waits for its last object, which is being replaced", nil
	}
	r.inventory.Learn(object)
	return "", nil
}

// dispose deletes the object of a hook that has ended, or else lets a Job expire as its manifest says.
func (r *hookRunner) dispose(ctx context.Context, hook revision.Hook, deletes bool) error {
	if hook.Identity.GroupKind() == kube.CRD || !deletes && !revision.IsTask(hook.Identity) {
		return nil
	}
	live, err := r.readHook(ctx, r.extension.Name, hook.Identity)
	if errors.Is(err, inventory.ErrNotServed) {
		return nil
	}
	// A task that has succeeded may be of an earlier attempt.
	if err != nil || live.Object == nil || live.Owner != r.extension.Name || !live.IsHook() || live.Deleting {
		return err
	}
	if deletes {
		_, err = r.remove(ctx, live.ForGuard(nil))
		return err
	}
	return client.IgnoreNotFound(r.restoreTTL(ctx, r.extension, live.Object))
}

// endTask deletes the task of a change that still runs, if there is one.
func (r *hookRunner) endTask(ctx context.Context, change *v1.HookProgress) error {
	run := revision.UnfinishedRun(change)
	if run == nil || run.State == v1.HookStateFailed {
		return nil
	}
	live, err := r.readHook(ctx, r.extension.Name, run.ObjectIdentity)
	if err == nil && live.isFor(r.extension.Name, change, run.Event, run.Digest) && !live.Deleting {
		_, err = r.remove(ctx, live.ForGuard(nil))
	}
	if err != nil {
		return fmt.Errorf("ending the hook %s: %w", run.ObjectIdentity, err)
	}
	return nil
}

// observe brings the run of a task up to date.
func (r *hookRunner) observe(ctx context.Context, run *v1.HookRun) error {
	live, err := r.readHook(ctx, r.extension.Name, run.ObjectIdentity)
	if err != nil {
		return err
	}
	if !live.isFor(r.extension.Name, r.change, run.Event, run.Digest) {
		run.State, run.Message = v1.HookStateFailed, "it was deleted before its end was seen"
		return nil
	}
	var task taskStatus
	if run.Kind == "Pod" {
		task, err = podStatus(live.body)
	} else {
		task, err = r.jobStatus(ctx, live)
	}
	if err == nil {
		task.update(run)
	}
	return err
}

// taskStatus is what a Job or a Pod says of itself.
type taskStatus struct {
	// ended is Succeeded, Failed, or empty. why is the task's own reason for a failure.
	ended v1.HookState
	why   string
	pods  []corev1.Pod
	// refusal is why the API server does not admit its pod.
	refusal string
}

func podStatus(body *unstructured.Unstructured) (taskStatus, error) {
	var pod corev1.Pod
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(body.Object, &pod)
	task := taskStatus{why: pod.Status.Reason, pods: []corev1.Pod{pod}}
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		task.ended = v1.HookStateSucceeded
	case corev1.PodFailed:
		task.ended = v1.HookStateFailed
	}
	return task, err
}

func (r *hookRunner) jobStatus(ctx context.Context, live hookObject) (task taskStatus, err error) {
	var job batchv1.Job
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.body.Object, &job); err != nil {
		return task, err
	}
	for _, condition := range job.Status.Conditions {
		switch isTrue := condition.Status == corev1.ConditionTrue; {
		case isTrue && condition.Type == batchv1.JobComplete:
			return taskStatus{ended: v1.HookStateSucceeded}, nil
		case isTrue && condition.Type == batchv1.JobFailed:
			task.ended, task.why = v1.HookStateFailed, condition.Reason
		}
	}
	task.pods, _ = r.inventory.Pods(ctx, live.Object) // The Job's own word stands without them.
	if len(task.pods) == 0 && task.ended == "" {
		task.refusal = r.inventory.PodRefusal(ctx, live.Object)
	}
	return task, nil
}

// update keeps the last reason that a pod gave, since a Job may delete its pods as it fails.
func (t taskStatus) update(run *v1.HookRun) {
	if reason := inventory.WhyUnready(t.pods); reason.Severity > inventory.Starting && reason.Text != "" {
		run.Message = reason.Text
	} else if t.ended == "" && (len(t.pods) > 0 || t.refusal != "") {
		run.Message = t.refusal
	}
	// A Job may still succeed with its next pod.
	current := inventory.WhyUnready(filter(t.pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed }))
	switch {
	case t.ended == v1.HookStateSucceeded:
		run.State, run.Message = t.ended, ""
	case t.ended == v1.HookStateFailed:
		run.State, run.Message = t.ended, strings.Trim(t.why+": "+run.Message, ": ")
	case current.Severity == inventory.Failing, t.refusal != "":
		run.State = v1.HookStateStuck
	default:
		run.State = v1.HookStateRunning
	}
}
