package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/revision"
)

// Removal is how far the deletion of objects has come.
type Removal struct {
	// Remaining is what the removal waits for. It is done when this is empty.
	Remaining []v1.ObjectStatus
	// Kept says which objects stay for their data, and why.
	Kept []v1.ObjectStatus
	// Retry is true when no watch will say that things have changed.
	Retry bool
}

// DescribeKept words one of a Removal's kept objects.
func DescribeKept(kept v1.ObjectStatus) string {
	return kept.ObjectIdentity.String() + " is kept: " + kept.Message
}

// Teardown deletes an extension's objects in reverse phase order, and keeps user data.
// It needs no revision and no stored manifest, only the objects' labels and field manager.
func (e *Engine) Teardown(ctx context.Context, extension *v1.ClusterExtension) (Removal, error) {
	if err := e.kinds.begin(ctx); err != nil {
		return Removal{}, err
	}
	known := slices.Collect(maps.Values(e.plansOf(extension.Name)))
	for _, p := range known {
		p.ground()
	}
	r := remover{Engine: e, extension: extension, cause: guard.Uninstall, plans: known, kept: map[objectID]string{}}
	if removal := r.remove(ctx, e.leftovers(extension.Name, &plan{}, known...)); len(removal.Remaining) > 0 {
		return removal, nil
	}
	// A watch may lag, or never have opened. So the end is the API server's to declare.
	unread, err := e.kinds.search(ctx, extension.Name)
	if err != nil {
		return Removal{}, err
	}
	removal := r.remove(ctx, e.leftovers(extension.Name, &plan{}, known...))
	removal.Remaining, removal.Retry = append(removal.Remaining, unread...), removal.Retry || len(unread) > 0
	removal.Kept = append(removal.Kept, e.ownersOf(extension.Name).Spared()...)
	return removal, nil
}

// prune deletes what an upgrade or a rollback dropped.
func (e *Engine) prune(ctx context.Context, extension *v1.ClusterExtension, p, installed *plan) Removal {
	r := remover{Engine: e, extension: extension, cause: guard.Prune, plans: []*plan{installed}, kept: p.kept}
	return r.remove(ctx, e.leftovers(extension.Name, p, installed))
}

// leftovers returns the extension's objects that a plan lacks and whose kind may be deleted, in rollout order.
func (e *Engine) leftovers(extension string, p *plan, earlier ...*plan) []*live {
	objects := slices.DeleteFunc(append(e.inventory.ownedBy(extension), e.inventory.sharedWith(extension)...), func(object *live) bool {
		recorded := slices.ContainsFunc(earlier, func(p *plan) bool { return isWritten(object, p.items[object.id]) })
		return p.items[object.id] != nil || !recorded && !isWritten(object, nil) || !guard.MayRemove(object.id.kind)
	})
	slices.SortFunc(objects, func(a, b *live) int { return revision.CompareObjects(a.identity(), b.identity()) })
	return objects
}

func (e *Engine) ownersOf(extension string) *guard.Owners {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.owners[extension] == nil {
		e.owners[extension] = &guard.Owners{}
	}
	return e.owners[extension]
}

// remover orders the deletions of a prune or an uninstall. The guard decides on each.
type remover struct {
	*Engine
	extension *v1.ClusterExtension
	cause     guard.Cause
	// plans may have the manifests that the objects last got.
	plans []*plan
	// kept is why each object that has been judged stays.
	kept map[objectID]string
}

func (r remover) begin(objects []*live) *guard.Removal {
	scope := guard.Scope{Cause: r.cause, CRDs: r.extension.Spec.Uninstall.CRDs}
	if r.cause != guard.Uninstall {
		return r.guard.Begin(scope)
	}
	scope.Owners = r.ownersOf(r.extension.Name)
	for _, object := range objects {
		scope.Objects = append(scope.Objects, object.forGuard(nil))
	}
	return r.guard.Begin(scope)
}

// remove deletes the last phase that still has objects. Its watches bring the next call.
func (r remover) remove(ctx context.Context, objects []*live) Removal {
	var removal Removal
	steps, guarded := map[int][]*live{}, r.begin(objects)
	for _, object := range objects {
		steps[r.step(object)] = append(steps[r.step(object)], object)
	}
	for _, step := range slices.Backward(slices.Sorted(maps.Keys(steps))) {
		batch := steps[step]
		if removal.Remaining = r.removeCustomResources(ctx, guarded, batch); len(removal.Remaining) > 0 {
			removal.Retry = true // Custom resources are not watched.
			break
		}
		kept, errs := make([]string, len(batch)), make([]error, len(batch))
		concurrently(len(batch), func(i int) { kept[i], errs[i] = r.removeOne(ctx, guarded, batch[i]) })
		for i, object := range batch {
			status := v1.ObjectStatus{ObjectIdentity: object.identity(), Message: waitingForDeletion(object)}
			switch {
			case errs[i] != nil:
				status.Message, removal.Retry = explain(status.ObjectIdentity, errs[i]), true
			case kept[i] != "":
				r.kept[object.id], status.Message = kept[i], kept[i]
				removal.Kept = append(removal.Kept, status)
				continue
			}
			removal.Remaining = append(removal.Remaining, status)
		}
		if len(removal.Remaining) > 0 {
			break
		}
	}
	return removal
}

// step orders deletions: the highest goes first.
func (r remover) step(object *live) int {
	kind := object.id.kind
	// Custom resources must go while their operator can still run their finalizers: right after the webhooks.
	// A CRD that stays needs its conversion webhook one last time.
	withObjects := r.cause == guard.Uninstall && r.extension.Spec.Uninstall.CRDs == v1.CRDPolicyDelete
	if kind == crdKind && (withObjects || convertsByWebhook(object)) {
		webhooks, _ := revision.PhaseOf(schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"})
		return 2*webhooks - 1
	}
	position, _ := revision.PhaseOf(kind)
	return 2 * position
}

// removeCustomResources returns what the CRDs of a batch must wait for.
func (r remover) removeCustomResources(ctx context.Context, guarded *guard.Removal, batch []*live) (remaining []v1.ObjectStatus) {
	for _, object := range batch {
		if object.id.kind != crdKind {
			continue
		}
		err := r.asAccount(func(as *v1.ClusterExtension) error {
			waiting, err := guarded.RemoveCustomResources(ctx, as, object.forGuard(nil))
			remaining = append(remaining, waiting...)
			return err
		})
		if err != nil {
			remaining = append(remaining, v1.ObjectStatus{ObjectIdentity: object.identity(), Message: explain(object.identity(), err)})
		}
	}
	return remaining
}

// removeOne deletes an object, or releases it and says why it stays.
func (r remover) removeOne(ctx context.Context, guarded *guard.Removal, object *live) (kept string, _ error) {
	if object.deleting {
		return "", nil
	}
	kept = r.kept[object.id]
	err := r.asAccount(func(as *v1.ClusterExtension) error {
		if shared, err := r.leaveShared(ctx, as, object); shared || err != nil {
			return err
		}
		if err := r.claimIssued(ctx, as, object); err != nil {
			return err
		}
		if kept == "" {
			verdict, err := guarded.Remove(ctx, as, r.target(ctx, object))
			if err != nil {
				return err
			}
			if !verdict.Keeps() {
				r.noteDeleting(object)
				return nil
			}
			kept = verdict.Why
		}
		if object.id.kind == crdKind {
			return r.release(ctx, as, object)
		}
		return r.releaseValues(ctx, object)
	})
	return kept, err
}

func (r remover) target(ctx context.Context, object *live) guard.Object {
	var restored *unstructured.Unstructured
	if object.fields == nil && guard.HoldsValues(object.id.kind) {
		restored = r.lastApplied(ctx, object, r.plans) // Only that can tell its own values from others'.
	}
	target := object.forGuard(restored)
	if object.id.kind == deploymentKind {
		target.BeforeOrphaning = func(ctx context.Context) error {
			return r.retainPods(ctx, r.extension, object, false)
		}
	}
	return target
}

// releaseValues lets any extension adopt a Secret or a ConfigMap that stays.
func (r remover) releaseValues(ctx context.Context, object *live) error {
	if object.digest == releasedDigest {
		return nil
	}
	return guard.PreferAccount(r.extension, func(as *v1.ClusterExtension) error {
		_, err := r.mark(ctx, as, object, nil, map[string]*string{v1.ManifestDigestAnnotation: new(releasedDigest)})
		return err
	})
}

// asAccount calls act with the extension, and if an uninstall is refused, again with Revisor's own rights.
// The installer's rights are often deleted along with the extension, and the uninstall must still end.
func (r remover) asAccount(act func(as *v1.ClusterExtension) error) error {
	err := act(r.extension)
	switch {
	case !apierrors.IsForbidden(err) || r.extension.Spec.ServiceAccount == nil || r.cause != guard.Uninstall:
		return err
	case r.options.Confined:
		return fmt.Errorf("%w; grant that, or set spec.uninstall.orphan, or have an administrator remove spec.serviceAccount", err)
	}
	return act(guard.WithOwnRights(r.extension))
}

func (l *live) forGuard(manifest *unstructured.Unstructured) guard.Object {
	object := guard.Object{ObjectIdentity: l.identity(), UID: l.uid, Resource: l.kind.resource, Manifest: manifest}
	if l.id.kind == replicaSetKind {
		object.ResourceVersion = l.resourceVersion // A Deployment may have taken it back.
	}
	return object
}

// noteDeleting returns the object as one that is being deleted, so that no pass deletes it again before the watch tells.
func (e *Engine) noteDeleting(object *live) *live {
	deleting := *object
	deleting.deleting = true
	e.inventory.learn(&deleting)
	return &deleting
}
