package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/revision"
)

// deleteEvents are those of an uninstall, in order.
var deleteEvents = []v1.HookEvent{v1.HookPreDelete, v1.HookPostDelete}

// Uninstall deletes an extension's objects, between the delete hooks of rev. That may be nil, and if it is not, the
// extension must not come from a cache.
func (e *Engine) Uninstall(
	ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision,
) (Removal, error) {
	r := e.deleteHooksOf(extension, rev)
	if r == nil {
		return e.teardown(ctx, extension, &objectSet{})
	}
	for _, set := range e.memoryOf(extension.Name).sets {
		set.stopWrites()
	}
	if held, err := r.holdForData(ctx); err != nil || held != nil {
		return Removal{Remaining: held, Retry: true}, err
	}
	if err := r.begin(ctx); err != nil {
		return Removal{}, err
	}
	if r.at(v1.StagePreHooks) {
		if outcome, err := r.runEvent(ctx, v1.HookPreDelete, v1.StageObjects); err != nil || outcome.state != Complete {
			return outcome.removal(), err
		}
	}
	if r.at(v1.StageObjects) {
		// What earlier hooks have left stays for now, since a post-delete hook may need it.
		removal, err := e.teardown(ctx, extension, &objectSet{sparesHooks: true})
		if err != nil || len(removal.Remaining) > 0 {
			return removal, err
		}
		r.change.Stage = v1.StagePostHooks
	}
	if r.at(v1.StagePostHooks) {
		if outcome, err := r.runEvent(ctx, v1.HookPostDelete, v1.StageDone); err != nil || outcome.state != Complete {
			return outcome.removal(), err
		}
	}
	return e.teardown(ctx, extension, &objectSet{})
}

func (o hookOutcome) removal() Removal {
	if o.hook.Message == "" {
		return Removal{}
	}
	return Removal{Remaining: []v1.ObjectStatus{o.hook}, Retry: o.state != HookFailed}
}

// deleteHooksOf returns nil if an uninstall runs no hook.
func (e *Engine) deleteHooksOf(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) *hookRunner {
	policy := extension.Spec.Uninstall
	if len(revision.HooksOf(rev, deleteEvents...)) == 0 || policy.Orphan || policy.Hooks == v1.UninstallHooksSkip {
		return nil
	}
	change := extension.Status.Hooks.DeepCopy()
	if change == nil || change.Action != v1.HookDelete {
		change = &v1.HookProgress{
			Action: v1.HookDelete, Target: revision.StampOf(rev).HookTarget(), Revision: rev.Spec.Revision,
			Stage: v1.StagePreHooks,
		}
	}
	return &hookRunner{Engine: e, extension: extension, revision: rev, objects: newObjectSet(rev), change: change}
}

// WithDeleteHooks returns a copy of a revision that has only those hooks, with their manifests inline.
func (e *Engine) WithDeleteHooks(
	ctx context.Context, rev *v1.ClusterExtensionRevision,
) (*v1.ClusterExtensionRevision, error) {
	copied := *rev
	copied.Spec.Hooks = nil
	for _, hook := range rev.Spec.Hooks {
		if !slices.ContainsFunc(hook.Events, func(event v1.HookEvent) bool { return slices.Contains(deleteEvents, event) }) {
			continue
		}
		manifest, err := e.options.Manifest(ctx, hook.Manifest)
		if err != nil {
			return nil, fmt.Errorf("reading the delete hooks of revision %d: %w", rev.Spec.Revision, err)
		}
		raw, err := json.Marshal(manifest.Object)
		if err != nil {
			return nil, err
		}
		hook.Manifest = v1.PhaseObject{Object: &runtime.RawExtension{Raw: raw}}
		copied.Spec.Hooks = append(copied.Spec.Hooks, hook)
	}
	return &copied, nil
}

// holdForData returns the hook for which an uninstall must not begin, since it may delete data that is to be kept.
//
// What a hook's pod does passes no guard. Leaving the hook out is not safe either: it may be what removes a webhook
// that would block the cluster. So a person decides.
func (r *hookRunner) holdForData(ctx context.Context) ([]v1.ObjectStatus, error) {
	policy := r.extension.Spec.Uninstall
	if r.change.Begun || !r.at(v1.StagePreHooks) || policy.Hooks == v1.UninstallHooksRun || policy.CRDs == v1.CRDPolicyDelete {
		return nil, nil
	}
	data, err := r.keptData(ctx)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	hooks := revision.HooksOf(r.revision, deleteEvents...)
	manifests := make([]*unstructured.Unstructured, len(hooks))
	for i, hook := range hooks {
		if manifests[i], err = r.manifestOf(ctx, hook); err != nil {
			return nil, err
		}
	}
	for i, hook := range hooks {
		if revision.PodTemplate(manifests[i]) == nil {
			continue
		}
		atRisk, err := r.options.MayDelete(ctx, manifests[i], manifests, data)
		if err != nil {
			return nil, fmt.Errorf("checking what the hook %s may delete: %w", hook.Identity, err)
		}
		if atRisk != nil {
			return []v1.ObjectStatus{outcomeOf(hook, Stalled, fmt.Sprintf("has the right to delete %s, which this "+
				"uninstall keeps; run `revisor uninstall %s` with --hooks Skip to leave the hooks out, --hooks Run if they "+
				"are harmless, or --crds Delete to give the data up; or set the same in spec.uninstall",
				atRisk.ObjectIdentity, r.extension.Name)).hook}, nil
		}
	}
	return nil, nil
}

// keptData returns objects through which the data that an uninstall keeps could be deleted.
func (r *hookRunner) keptData(ctx context.Context) (data []guard.Object, _ error) {
	if err := r.inventory.Begin(ctx); err != nil {
		return nil, err
	}
	objects := r.inventory.OwnedBy(r.extension.Name)
	slices.SortFunc(objects, inRolloutOrder)
	removal := r.guard.Begin(guard.Scope{Cause: guard.Prune, CRDs: r.extension.Spec.Uninstall.CRDs})
	errs := make([]error, len(objects))
	for i, object := range objects {
		var found []guard.Object
		if !object.Deleting && isWritten(object, r.objects.byID[object.ID]) {
			found, errs[i] = removal.DataIn(ctx, object.ForGuard(nil), r.extension.Name)
		}
		data = append(data, found...)
	}
	return data, errors.Join(errs...)
}

// previewDeleteHooks adds the hooks that an uninstall would run, and the one that would hold it.
func (e *Engine) previewDeleteHooks(
	ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision,
) (hooks []HookPlan, held []v1.ObjectStatus, err error) {
	r := e.deleteHooksOf(extension, rev)
	if r == nil {
		return nil, nil, nil
	}
	held, err = r.holdForData(ctx)
	return PlanHooks(r.change, rev), held, err
}

// HookPlan is a hook that will run.
type HookPlan struct {
	Event v1.HookEvent `json:"event"`

	v1.ObjectIdentity `json:",inline"`
}

func (h HookPlan) String() string { return string(h.Event) + " " + h.ObjectIdentity.String() }

// PlanHooks returns the hooks that a change, which may be nil, has yet to run, in order.
func PlanHooks(change *v1.HookProgress, rev *v1.ClusterExtensionRevision) (plans []HookPlan) {
	for _, hook := range revision.DueHooks(change, rev) {
		plans = append(plans, HookPlan{hook.Event, hook.Identity})
	}
	return plans
}
