package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Removal is how far the deletion of objects has come.
type Removal struct {
	// Remaining is what the removal waits for. It is done when this is empty.
	Remaining []v1.ObjectStatus
	// Kept says which CRDs stay, and why.
	Kept []string
	// Retry is true when no watch will say that things have changed.
	Retry bool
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
	r := remover{Engine: e, extension: extension, policy: extension.Spec.Uninstall.CRDs, kept: map[objectID]string{}}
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
	return removal, nil
}

// prune deletes what an upgrade or a rollback dropped. Only an uninstall may delete custom resources.
func (e *Engine) prune(ctx context.Context, extension *v1.ClusterExtension, p, installed *plan) Removal {
	r := remover{Engine: e, extension: extension, policy: extension.Spec.Uninstall.CRDs, kept: p.kept}
	if r.policy == v1.CRDPolicyDelete {
		r.policy = v1.CRDPolicyKeepIfUsed
	}
	return r.remove(ctx, e.leftovers(extension.Name, p, installed))
}

// leftovers returns the extension's objects that a plan lacks and that may be deleted, in rollout order.
func (e *Engine) leftovers(extension string, p *plan, earlier ...*plan) []*live {
	objects := slices.DeleteFunc(append(e.inventory.ownedBy(extension), e.inventory.sharedWith(extension)...), func(object *live) bool {
		recorded := slices.ContainsFunc(earlier, func(p *plan) bool { return mayDelete(object, p.items[object.id]) })
		return p.items[object.id] != nil || !recorded && !mayDelete(object, nil)
	})
	slices.SortFunc(objects, func(a, b *live) int { return revision.CompareObjects(a.identity(), b.identity()) })
	return objects
}

type remover struct {
	*Engine
	extension *v1.ClusterExtension
	policy    v1.CRDPolicy
	// kept is why each CRD that has been looked at stays.
	kept map[objectID]string
}

// remove deletes the last phase that still has objects. Its watches bring the next call.
func (r remover) remove(ctx context.Context, objects []*live) Removal {
	var removal Removal
	steps := map[int][]*live{}
	for _, object := range objects {
		steps[r.step(object)] = append(steps[r.step(object)], object)
	}
	for _, step := range slices.Backward(slices.Sorted(maps.Keys(steps))) {
		batch := steps[step]
		kept, errs := make([]string, len(batch)), make([]error, len(batch))
		concurrently(len(batch), func(i int) { kept[i], errs[i] = r.removeOne(ctx, batch[i]) })
		for i, object := range batch {
			status := v1.ObjectStatus{ObjectIdentity: object.identity(), Message: waitingForDeletion(object)}
			switch {
			case kept[i] != "":
				r.kept[object.id] = kept[i]
				removal.Kept = append(removal.Kept, object.identity().String()+" is kept: "+kept[i])
				continue
			case errs[i] != nil:
				status.Message, removal.Retry = explain(status.ObjectIdentity, errs[i]), true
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
	if kind == crdKind && (r.policy == v1.CRDPolicyDelete || convertsByWebhook(object)) {
		webhooks, _ := revision.PhaseOf(schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"})
		return 2*webhooks - 1
	}
	position, _ := revision.PhaseOf(kind)
	return 2 * position
}

// removeOne deletes an object, or says why it stays.
func (r remover) removeOne(ctx context.Context, object *live) (kept string, err error) {
	if object.deleting {
		return "", nil
	}
	if object.id.kind == crdKind && r.policy != v1.CRDPolicyDelete {
		if kept = r.kept[object.id]; kept == "" {
			kept, err = r.clients.reasonToKeep(ctx, object.id.name, r.policy)
		}
		if err != nil {
			return "", err
		}
	}
	act := func(as *v1.ClusterExtension) error {
		if kept != "" {
			return r.release(ctx, as, object)
		}
		if shared, err := r.leaveShared(ctx, as, object); shared || err != nil {
			return err
		}
		_, err := r.deleteAs(ctx, as, object, metav1.DeletePropagationBackground)
		return err
	}
	if err = act(r.extension); apierrors.IsForbidden(err) && r.extension.Spec.ServiceAccount != nil && r.extension.DeletionTimestamp != nil {
		if r.options.Confined {
			return "", fmt.Errorf("%w; grant that, or set spec.uninstall.orphan, or have an administrator remove spec.serviceAccount", err)
		}
		// The installer's rights are often deleted along with the extension, and the uninstall must still end.
		err = act(&v1.ClusterExtension{ObjectMeta: r.extension.ObjectMeta})
	}
	if err != nil {
		return "", err
	}
	return kept, nil
}

// deleteAs returns the object as one that is being deleted.
func (e *Engine) deleteAs(ctx context.Context, extension *v1.ClusterExtension, object *live, propagation metav1.DeletionPropagation) (*live, error) {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &object.uid}, PropagationPolicy: &propagation}
	if object.id.kind == replicaSetKind {
		options.Preconditions.ResourceVersion = &object.resourceVersion // A Deployment may have taken it back.
	}
	write := kube.Write{Extension: extension, Object: object.identity(), Content: "the end of " + string(object.uid)}
	if err := e.options.Writer.Do(ctx, write, func(ctx context.Context) error {
		return e.clients.metadata.Resource(object.kind.resource).Namespace(object.id.namespace).Delete(ctx, object.id.name, options)
	}); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	deleting := *object
	deleting.deleting = true
	e.inventory.learn(&deleting)
	return &deleting, nil
}
