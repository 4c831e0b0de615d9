package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// keptCRDInterval is how often a CRD that stays for its objects is judged again. Those are not watched.
const keptCRDInterval = 10 * time.Second

// Removal is how far the deletion of objects has come.
type Removal struct {
	// Remaining is what the removal waits for. It is done when this is empty.
	Remaining []v1.ObjectStatus
	// Kept says which objects stay for their data, and why.
	Kept []v1.ObjectStatus
	// Retry is true when no watch will say that things have changed.
	Retry bool
	// changed is those of Remaining that were edited just as they were to go. The next attempt takes them.
	changed []v1.ObjectIdentity
}

// DescribeKept words one of a Removal's kept objects.
func DescribeKept(kept v1.ObjectStatus) string {
	return kept.ObjectIdentity.String() + " is kept: " + kept.Message
}

// teardown deletes an extension's objects in reverse phase order, and keeps user data and what a set spares.
// It needs no revision and no stored manifest, only the objects' labels and field manager.
func (e *Engine) teardown(ctx context.Context, extension *v1.ClusterExtension, spared *objectSet) (Removal, error) {
	if err := e.inventory.Begin(ctx); err != nil {
		return Removal{}, err
	}
	if e.mayHoldAnyKind(extension) {
		if err := e.inventory.Sweep(ctx); err != nil {
			return Removal{}, err
		}
	}
	memory := e.memoryOf(extension.Name)
	sets := slices.Collect(maps.Values(memory.sets))
	for _, set := range sets {
		set.stopWrites()
	}
	removeKnown := func() Removal {
		doomed := e.leftovers(extension.Name, spared, sets...)
		return e.newRemover(extension, guard.Uninstall, doomed, sets...).remove(ctx)
	}
	if removal := removeKnown(); len(removal.Remaining) > 0 {
		return removal, nil
	}
	// A watch may lag, or never have opened. So the end is the API server's to declare.
	unread, err := e.inventory.Search(ctx, extension.Name)
	if err != nil {
		return Removal{}, err
	}
	removal := removeKnown()
	removal.Remaining = append(removal.Remaining, unread...)
	removal.Kept = append(removal.Kept, memory.owners.Spared()...)
	removal.Retry = removal.Retry || len(unread) > 0
	return removal, nil
}

// mayHoldAnyKind is false for an extension that is known to be an OLM bundle.
func (e *Engine) mayHoldAnyKind(extension *v1.ClusterExtension) bool {
	noted := revision.ParseStamp(extension.Annotations[v1.InstalledBundleAnnotation])
	return noted == nil || noted.IsManifests() ||
		slices.ContainsFunc(e.inventory.OwnedBy(extension.Name), (*inventory.Object).IsOfManifests)
}

// prune deletes objects that an upgrade or a rollback has dropped, and returns those that are not gone yet.
func (p *pass) prune(ctx context.Context, dropped []*inventory.Object) []v1.ObjectStatus {
	r := p.newRemover(p.extension, guard.Prune, dropped, p.installed)
	r.wanted = p.wanted
	removal := r.remove(ctx)
	p.report.Retry = p.report.Retry || removal.Retry
	for _, kept := range removal.Kept {
		p.warn("%s", DescribeKept(kept))
		object := p.inventory.Get(inventory.IDOf(kept.ObjectIdentity))
		isForGood := p.extension.Spec.Uninstall.CRDs == v1.CRDPolicyKeep || object != nil && object.ForGuard(nil).MarkedKeep
		if kept.GroupKind() == kube.CRD && !isForGood {
			p.wanted.alarm.Reset(keptCRDInterval)
		}
	}
	isOthers := func(finalizer string) bool { return finalizer != metav1.FinalizerOrphanDependents }
	for _, leftover := range removal.Remaining {
		if slices.Contains(removal.changed, leftover.ObjectIdentity) {
			continue
		}
		// One that waits only for the garbage collector is a moment from gone.
		object := p.inventory.Get(inventory.IDOf(leftover.ObjectIdentity))
		if object != nil && (!object.Deleting || slices.ContainsFunc(object.Finalizers, isOthers)) {
			p.warn("%s", leftover)
		}
	}
	return removal.Remaining
}

// dropped returns the extension's objects that the revision lacks.
func (p *pass) dropped() []*inventory.Object {
	return p.leftovers(p.extension.Name, p.wanted, p.installed)
}

// leftovers returns the extension's objects that a set lacks and whose kind may be deleted, in rollout order.
func (e *Engine) leftovers(extension string, wanted *objectSet, earlier ...*objectSet) []*inventory.Object {
	objects := filter(e.inventory.UsedBy(extension), func(object *inventory.Object) bool {
		isRecorded := func(set *objectSet) bool { return isWritten(object, set.byID[object.ID]) }
		isSpared := wanted.byID[object.ID] != nil || wanted.sparesHooks && object.IsHook()
		return !isSpared && guard.MayRemove(object.Kind) &&
			(isWritten(object, nil) || slices.ContainsFunc(earlier, isRecorded))
	})
	slices.SortFunc(objects, inRolloutOrder)
	return objects
}

// remover orders the deletions of a prune or an uninstall. The guard decides on each.
type remover struct {
	*Engine
	extension *v1.ClusterExtension
	cause     guard.Cause
	doomed    []*inventory.Object
	// sets may have the manifests that the objects last got.
	sets    []*objectSet
	guarded *guard.Removal
	// wanted is the revision that a prune is for, and else nil.
	wanted *objectSet
}

func (e *Engine) newRemover(
	extension *v1.ClusterExtension, cause guard.Cause, doomed []*inventory.Object, sets ...*objectSet,
) remover {
	scope := guard.Scope{Cause: cause, CRDs: extension.Spec.Uninstall.CRDs}
	if cause == guard.Uninstall {
		scope.Owners = &e.memoryOf(extension.Name).owners
	}
	for _, object := range doomed {
		scope.Objects = append(scope.Objects, object.ForGuard(nil))
	}
	return remover{
		Engine: e, extension: extension, cause: cause, doomed: doomed, sets: sets, guarded: e.guard.Begin(scope),
	}
}

// remove deletes the last phase that still has objects. Its watches bring the next call.
func (r remover) remove(ctx context.Context) (removal Removal) {
	batches := map[int][]*inventory.Object{}
	for _, object := range r.doomed {
		batches[r.rank(object)] = append(batches[r.rank(object)], object)
	}
	for _, rank := range slices.Backward(slices.Sorted(maps.Keys(batches))) {
		batch := r.withoutFeeders(ctx, batches[rank])
		removal.Remaining = r.removeCustomResources(ctx, batch)
		if len(removal.Remaining) > 0 {
			removal.Retry = true // Custom resources are not watched.
			break
		}
		results := inventory.Concurrently(batch, func(o *inventory.Object) syncResult { return r.removeOne(ctx, o) })
		for i, result := range results {
			status := v1.ObjectStatus{ObjectIdentity: batch[i].Identity(), Message: waitingForDeletion(batch[i])}
			switch {
			case apierrors.IsConflict(result.err):
				removal.changed, removal.Retry = append(removal.changed, status.ObjectIdentity), true
			case apierrors.IsServiceUnavailable(result.err) && r.servesItself(batch[i]):
				status.Message = "its API is the extension's own, and does not answer"
				removal.Kept = append(removal.Kept, status)
				continue
			case result.err != nil:
				status.Message, removal.Retry = explain(status.ObjectIdentity, result.err), true
			case result.kept != "":
				status.Message = result.kept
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

// servesItself reports whether an object's API is behind an APIService that goes too.
func (r remover) servesItself(object *inventory.Object) bool {
	return slices.ContainsFunc(r.doomed, func(service *inventory.Object) bool {
		return service.Kind == kube.APIService && service.Name == object.API.Kind.Version+"."+object.Kind.Group
	})
}

// rank orders deletions: the highest goes first.
func (r remover) rank(object *inventory.Object) int {
	// Custom resources must go while their operator can still run their finalizers: right after the webhooks.
	// A CRD that stays needs its conversion webhook one last time.
	withObjects := r.cause == guard.Uninstall && r.extension.Spec.Uninstall.CRDs == v1.CRDPolicyDelete
	const apart = 3
	webhooks, _ := revision.PhaseOf(webhook.ConfigurationKinds[0].GroupKind())
	switch {
	case revision.TraitsOf(object.Kind).Custom:
		return apart*webhooks - 1
	case object.Kind == kube.APIService, object.Kind == kube.CRD && (withObjects || convertsByWebhook(object)):
		return apart*webhooks - 2
	}
	position, _ := revision.PhaseOf(object.Kind)
	return apart * position
}

// removeCustomResources returns what the CRDs of a batch must wait for.
func (r remover) removeCustomResources(ctx context.Context, batch []*inventory.Object) (remaining []v1.ObjectStatus) {
	for _, crd := range filter(batch, func(object *inventory.Object) bool { return object.Kind == kube.CRD }) {
		if err := r.asAccount(func(as *v1.ClusterExtension) error {
			waiting, err := r.guarded.RemoveCustomResources(ctx, as, crd.ForGuard(nil))
			remaining = append(remaining, waiting...)
			return err
		}); err != nil {
			remaining = append(remaining, v1.ObjectStatus{
				ObjectIdentity: crd.Identity(), Message: explain(crd.Identity(), err),
			})
		}
	}
	return remaining
}

// removeOne deletes an object, or releases it and says why it is kept.
func (r remover) removeOne(ctx context.Context, object *inventory.Object) (result syncResult) {
	if object.Deleting {
		return result
	}
	result.err = r.asAccount(func(as *v1.ClusterExtension) error {
		if shared, err := r.leaveShared(ctx, as, object); shared || err != nil {
			return err
		}
		// A chart's Certificate may be one that is dear to replace, or an authority, so its Secret stays as under Helm.
		if object.Kind == kube.Certificate && !object.IsOfManifests() {
			// A removal must end under a service account that has no rights to Secrets, too.
			if err := r.claimIssued(ctx, as, object); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		verdict, err := r.guarded.Remove(ctx, as, r.target(ctx, object))
		if err != nil {
			return err
		}
		if !verdict.Keeps() {
			r.inventory.LearnDeleting(object)
			return nil
		}
		result.kept = verdict.Why
		return r.release(ctx, as, object)
	})
	return result
}

func (r remover) target(ctx context.Context, object *inventory.Object) guard.Object {
	var restored *unstructured.Unstructured
	if object.Fields == nil && guard.HoldsValues(object.Kind) {
		restored = r.lastApplied(ctx, object, r.sets) // Only that can tell its own values from others'.
	}
	target := object.ForGuard(restored)
	if object.Kind == kube.Secret && r.wanted != nil && r.readsSecret(ctx, r.wanted, object.ID) {
		target.Needed = "the revision's pods still read it"
	}
	if object.Kind == kube.Deployment {
		target.BeforeOrphaning = func(ctx context.Context) error {
			return r.writer.RetainPods(ctx, kube.Write{Extension: r.extension}, object)
		}
	}
	return target
}

// readsSecret reports whether a chart's pods need a Secret that it no longer has, as when the values come to name the
// generated one as one that exists. In doubt they do.
func (e *Engine) readsSecret(ctx context.Context, set *objectSet, secret inventory.ID) bool {
	if !set.isManifests {
		return false
	}
	if reads, known := set.secrets.Load(secret); known {
		return reads == true
	}
	reads := false
	for _, it := range filter(set.items, func(it *item) bool { return it.phase == revision.WorkloadPhase }) {
		manifest, err := e.options.Manifest(ctx, it.entry)
		if err != nil {
			return true
		}
		reads = reads || it.id.Namespace == secret.Namespace && slices.Contains(revision.SecretsOf(manifest), secret.Name)
	}
	set.secrets.Store(secret, reads)
	return reads
}

// asAccount calls act with the extension, and if an uninstall is refused, again with Revisor's own rights.
// The installer's rights are often deleted along with the extension, and the uninstall must still end.
func (r remover) asAccount(act func(as *v1.ClusterExtension) error) error {
	err := act(r.extension)
	switch {
	case !apierrors.IsForbidden(err) || r.extension.Spec.ServiceAccount == nil || r.cause != guard.Uninstall:
		return err
	case r.options.Confined:
		return fmt.Errorf("%w; grant that, or set spec.uninstall.orphan, or have an administrator remove "+
			"spec.serviceAccount", err)
	}
	return act(kube.WithOwnRights(r.extension))
}

func inRolloutOrder(a, b *inventory.Object) int {
	return revision.CompareObjects(a.Identity(), b.Identity())
}
