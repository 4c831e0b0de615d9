package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// hookPatience is how long repairs make way for a hook. It is Helm's default timeout.
	hookPatience = 5 * time.Minute
	// podPatience is how long the hooks after a change wait for a pod that may be waiting for them.
	podPatience = 2 * time.Minute
)

// TracksHooks reports whether enforcing a revision reads or writes the progress of the hooks, so that the extension
// must not come from a cache. installed may be nil.
func TracksHooks(extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) bool {
	last := extension.Status.Hooks
	if revision.HasSucceeded(rev) {
		return last != nil && !last.Interrupted && last.Target != revision.StampOf(rev).HookTarget()
	}
	// A change to a chart without hooks is recorded too, or the way back would not be known for a rollback.
	return last != nil || len(rev.Spec.Hooks) > 0 || installed != nil && len(installed.Spec.Hooks) > 0
}

// hooksOf returns nil for a revision that is part of no change with hooks. The inventory must have begun.
func (e *Engine) hooksOf(
	extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision, objects *objectSet,
) *hookRunner {
	if !TracksHooks(extension, rev, installed) {
		return nil
	}
	baseline := revision.BaselineOf(extension, installed)
	if baseline != nil && !baseline.Recorded && baseline.CameWithRestore(extension) &&
		!slices.ContainsFunc(e.inventory.OwnedBy(extension.Name), showsOperator) {
		baseline = nil // In a new cluster, nothing exists of what the hooks of its install have made.
	}
	change := revision.HookChange(extension, rev, baseline)
	if change == nil || change.Stage == v1.StageDone {
		return nil
	}
	return &hookRunner{Engine: e, extension: extension, revision: rev, objects: objects, change: change}
}

// at is false for nil.
func (r *hookRunner) at(stages ...v1.HookStage) bool {
	return r != nil && slices.Contains(stages, r.change.Stage)
}

// hasBegun reports whether a change, which may be nil, has written anything under this revision or an earlier one.
func (r *hookRunner) hasBegun(ctx context.Context) (bool, error) {
	if r == nil || r.change.Begun {
		return r != nil, nil
	}
	// The first hook's object is written before the record says so.
	hooks := revision.HooksOf(r.revision, r.change.Action.Pre())
	if len(hooks) == 0 {
		return false, nil
	}
	live, err := r.readHook(ctx, r.extension.Name, hooks[0].Identity)
	if errors.Is(err, inventory.ErrNotServed) {
		return false, nil
	}
	return live.isFor(r.extension.Name, r.change, hooks[0].Event, hooks[0].Digest), err
}

// runAfterHooks is run, once the hooks that come before the objects are done.
func (p *pass) runAfterHooks(ctx context.Context, installed *v1.ClusterExtensionRevision) error {
	if p.hooks == nil {
		return errors.Join(p.interruptHooks(ctx), p.run(ctx))
	}
	if err := p.hooks.begin(ctx); err != nil {
		return err
	}
	if p.hooks.at(v1.StagePreHooks) {
		if err := p.runPreHooks(ctx); err != nil || p.hooks.at(v1.StagePreHooks) {
			return err
		}
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	if p.hooks.at(v1.StageObjects) && p.report.State == Complete {
		p.hooks.change.Stage, p.hooks.change.Begun = v1.StagePostHooks, true
	} else if !p.hooks.change.Begun {
		p.hooks.change.Begun = p.hasWrittenObjects(p.extension, p.revision, installed)
	}
	return p.hooks.save(ctx)
}

// interruptHooks notes that a change has given way to the installed chart and values, without a rollback.
func (p *pass) interruptHooks(ctx context.Context) error {
	last := p.extension.Status.Hooks.DeepCopy()
	if last == nil || last.Interrupted || last.Target == revision.StampOf(p.revision).HookTarget() {
		return nil
	}
	last.Interrupted = true
	return p.options.RecordHooks(ctx, p.extension, last)
}

// runPreHooks fills in the report unless they are all done.
func (p *pass) runPreHooks(ctx context.Context) (err error) {
	change, early := p.hooks.change, p.newPass(p.extension, p.revision, nil)
	event := change.Action.Pre()
	// As in Helm, the hooks of a first install find the namespace and the CRDs.
	needsBasis := change.Action == v1.HookInstall && len(revision.HooksOf(p.revision, event)) > 0
	for _, phase := range p.wanted.phases {
		status := v1.PhaseStatus{Name: phase.name, State: v1.PhaseWaiting}
		basis := filter(phase.items, func(it *item) bool { return it.id.Kind == kube.Namespace || it.id.Kind == kube.CRD })
		if needsBasis && len(basis) > 0 && early.report.State == Complete {
			early.syncPhase(ctx, &status, basis)
			status.State = v1.PhaseProgressing
			if len(status.Unready) == 0 && len(basis) == len(phase.items) {
				status.State = v1.PhaseComplete
			}
		}
		early.report.Phases = append(early.report.Phases, status)
	}
	if early.report.State == Complete {
		var outcome hookOutcome
		if outcome, err = p.hooks.runEvent(ctx, event, v1.StageObjects); err == nil {
			early.noteHook(event, outcome)
		}
	}
	if early.report.State != Complete {
		p.report, p.reached = early.report, early.reached
	}
	return err
}

// runPostHooks waits for every object to be ready, unless the pods may need the hooks for that.
func (p *pass) runPostHooks(ctx context.Context) error {
	var next v1.HookStage
	switch {
	case p.hooks.at(v1.StagePostHooks) && p.report.State == Complete:
		next = v1.StageDone
	case p.hooks.at(v1.StageObjects) && (p.hooks.hasBegunPostHooks() || p.mayNeedPostHooks(ctx)):
		next = v1.StageObjects
	default:
		return nil
	}
	event := p.hooks.change.Action.Post()
	outcome, err := p.hooks.runEvent(ctx, event, next)
	if err == nil {
		p.noteHook(event, outcome)
	}
	return err
}

func (r *hookRunner) hasBegunPostHooks() bool {
	return slices.ContainsFunc(r.change.Runs, func(run v1.HookRun) bool { return run.Event == r.change.Action.Post() })
}

// mayNeedPostHooks reports whether some pods are likely to wait for what a hook does, such as migrating a database.
// By default Helm runs the hooks as soon as the objects exist, and a chart may count on that.
func (p *pass) mayNeedPostHooks(ctx context.Context) bool {
	change, workloads := p.hooks.change, p.wanted.workloads()
	if len(revision.DueHooks(change, p.revision)) == 0 ||
		slices.ContainsFunc(workloads, func(it *item) bool { return p.applied(it) == nil }) {
		return false
	}
	return slices.ContainsFunc(workloads, func(it *item) bool {
		workload := p.applied(it)
		if workload == nil || workload.Health.Readiness == inventory.Ready {
			return false
		}
		pods, _ := p.inventory.Pods(ctx, workload) // The next pass asks again.
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			isNewer := func(other corev1.Pod) bool { return pod.CreationTimestamp.Before(&other.CreationTimestamp) }
			return !slices.ContainsFunc(pods, isNewer) && mayAwaitHook(pod, change.Action)
		})
	})
}

// mayAwaitHook reports whether a pod has been on its node for some time and is not ready, though no image is to blame.
// Once something is installed, only init containers count: a new version that crashes is more likely broken, and its
// hook could close the way back.
func mayAwaitHook(pod corev1.Pod, action v1.HookAction) bool {
	awaited := corev1.PodInitialized
	if action == v1.HookInstall {
		awaited = corev1.ContainersReady
	}
	isUnmet := func(c corev1.PodCondition) bool { return c.Type == awaited && c.Status == corev1.ConditionFalse }
	lacksImage := func(container corev1.ContainerStatus) bool {
		return container.State.Waiting != nil && slices.Contains(imageFailures, container.State.Waiting.Reason)
	}
	status := pod.Status
	return status.StartTime != nil && time.Since(status.StartTime.Time) > podPatience &&
		slices.ContainsFunc(status.Conditions, isUnmet) &&
		!slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), lacksImage)
}

var imageFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}

// noteHook reports the hook that holds an event up, under a phase with the event's name.
func (p *pass) noteHook(event v1.HookEvent, outcome hookOutcome) {
	if outcome.state == Complete {
		return
	}
	p.report.State = max(p.report.State, outcome.state)
	p.report.Retry = p.report.Retry || outcome.state != HookFailed
	p.report.Phases = append(p.report.Phases, v1.PhaseStatus{
		Name: string(event), State: v1.PhaseProgressing, Unready: []v1.ObjectStatus{outcome.hook},
	})
}

// yieldsToHook reports whether an object goes unrepaired for now. A hook may stop the old operator, or write the new
// CRDs, before the upgrade goes on, and a repair would undo that under its hands.
func (p *pass) yieldsToHook(it *item) bool {
	if !p.hooks.at(v1.StagePreHooks) {
		return false
	}
	run, kind := revision.UnfinishedRun(p.hooks.change), it.id.Kind
	isRunning := run != nil && run.State == v1.HookStateRunning && time.Since(run.StartedAt.Time) < hookPatience
	return isRunning && (it.isWorkload() || kind == kube.CRD || webhook.IsConfiguration(kind))
}

// tryHooks checks each hook that a revision will run for a collision, and dry-runs it. It returns those that fail.
func (r *hookRunner) tryHooks(ctx context.Context) (failed []*trial) {
	if r == nil {
		return nil
	}
	hooks := revision.DueHooks(r.change, r.revision)
	for i, err := range inventory.Concurrently(hooks, func(hook revision.Hook) error { return r.tryHook(ctx, hook) }) {
		if errors.Is(err, errHookCollision) {
			err = collisionError(err.Error() + "; delete it, or " + skipCure(hooks[i]))
		}
		if err != nil {
			it := &item{identity: hooks[i].Identity, id: inventory.IDOf(hooks[i].Identity)}
			failed = append(failed, &trial{item: it, Request: write.Request{Extension: r.extension}, err: err})
		}
	}
	return failed
}

func (r *hookRunner) tryHook(ctx context.Context, hook revision.Hook) error {
	manifest, err := r.manifestOf(ctx, hook)
	if err != nil {
		return err
	}
	live, err := r.readHook(ctx, r.extension.Name, hook.Identity)
	if errors.Is(err, inventory.ErrNotServed) {
		if skipped, awaited := r.lacksKind(hook); skipped || awaited {
			return nil
		}
	}
	if err != nil {
		return err
	}
	if next, err := r.decide(ctx, hook, live); err != nil {
		return err
	} else if next == hookRefuse {
		return errHookCollision
	}
	if live.Object != nil || r.onlyReads {
		return nil // What exists cannot be created in a dry run.
	}
	_, err = r.writer.Write(ctx, write.Request{Extension: r.extension, API: live.api, Manifest: manifest, DryRun: true})
	isItsNamespace := func(id v1.ObjectIdentity) bool {
		return id.GroupKind() == kube.Namespace && id.Name == hook.Identity.Namespace
	}
	// Any other refusal may be for want of a role or an account that is made first.
	if apierrors.IsInvalid(err) || isMissingNamespace(err) && !r.brings(isItsNamespace) {
		return err
	}
	return nil
}
