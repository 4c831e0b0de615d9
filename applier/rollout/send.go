package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

func (p *pass) write(
	ctx context.Context, api *kube.API, it *item, existing *inventory.Object, why verb,
) syncResult {
	if result, known := it.pendingResult(existing); known {
		return result
	}
	request := write.Request{Extension: p.extension, API: api, Existing: existing}
	intact, err := p.fitManifest(ctx, it, &request, why)
	if err == nil && intact {
		matched := *existing
		it.existed, matched.Matched = true, true
		return syncResult{object: p.inventory.Learn(&matched)}
	}
	var step transition.Decision
	if err == nil {
		step, err = p.step(ctx, it, existing, request.Manifest)
	}
	if err != nil || step.Action == transition.Keep || step.Action == transition.Wait {
		return syncResult{object: existing, step: step, err: err}
	}
	if step.Action == transition.Interim {
		request.Manifest = step.Manifest
	}

	// What the installed revision has too is no upgrade, so it may give way to the users' data as a rollback does.
	review := reviewOf(p.extension, p.revision)
	review.Rollback = review.Rollback || revision.HasSucceeded(p.revision) || why == repair || p.installed.has(it)
	stamp := revision.StampOf(p.revision).String()
	send := func(ctx context.Context) syncResult { return p.send(ctx, request, review, stamp) }
	var result syncResult
	if existing != nil && it.id.Kind == kube.CRD {
		result = p.startWrite(ctx, it, existing, send)
	} else {
		result = send(ctx)
	}
	if !it.existed && why != repair || step.Action == transition.Interim {
		result.drift = ""
	}
	result.step, result.written = step, !result.isRefusal()
	it.noteWrite(existing, result)
	return result
}

// send may outlast the pass, so it touches nothing of an item or a revision.
func (e *Engine) send(ctx context.Context, request write.Request, review Review, stamp string) syncResult {
	manifest, existing := request.Manifest, request.Existing
	drift := driftOf(existing, manifest)
	// The stamp is no part of the manifest, so it causes no write of its own, and its absence is no drift.
	kube.Annotate(manifest, v1.WrittenForAnnotation, stamp)
	request.Prepare = func(ctx context.Context) (func(context.Context), error) {
		return e.options.Preparer.Prepare(ctx, review, manifest)
	}
	object, err := e.writer.Write(ctx, request)
	if kept, ok := errors.AsType[KeepError](err); ok {
		err = e.options.Preparer.Widen(ctx, review.Extension, manifest)
		return syncResult{object: existing, kept: string(kept), err: err}
	}
	if err != nil {
		return syncResult{object: existing, err: err}
	}
	if object.Deleting {
		return syncResult{object: object, health: inventory.Unready("is being replaced")}
	}
	object.Matched = true
	result := syncResult{object: e.inventory.Learn(object), drift: drift}
	if existing == nil && object.Kind == kube.CRD && result.object == object {
		result.health = inventory.NotEstablished // Its watch tells when a controller has acted on it.
	}
	return result
}

// refusals counts how often an object was deleted, and its successor then refused.
type refusals struct {
	count int
	last  error
	at    time.Time
}

// replacementPause keeps an object from being deleted and put back again and again, for a cause that no dry run shows.
const replacementPause = 10 * time.Minute

// holdsBack returns the last refusal while the object that was put back must stay. The first may have been a race.
func (r refusals) holdsBack() error {
	if r.count > 1 && time.Since(r.at) < replacementPause {
		return r.last
	}
	return nil
}

func (it *item) noteWrite(before *inventory.Object, result syncResult) {
	if result.health == inventory.NotEstablished {
		it.unestablished, it.probedAt = result.health, result.object.ResourceVersion
	}
	switch {
	case result.err == nil:
		it.replacing = it.replacing || result.object.Deleting
		it.existed = it.existed || result.object.Digest == it.digest
	case before == nil && it.replacing && !kube.IsTransient(result.err):
		// The installed revision then puts the old object back.
		it.replacing, it.refusals = false, refusals{it.refusals.count + 1, result.err, time.Now()}
	}
}

// fitManifest gives a request the item's manifest, edited to leave alone what is others' and no drift.
// It reports whether a repair then has nothing to do.
func (p *pass) fitManifest(ctx context.Context, it *item, r *write.Request, why verb) (intact bool, err error) {
	if r.Manifest, err = p.load(ctx, p.extension.Name, it); err != nil {
		return false, err
	}
	existing, manifest := r.Existing, r.Manifest
	if existing == nil {
		return false, managed.KeepListEntries(manifest, &unstructured.Unstructured{})
	}
	isIntact := func() bool {
		return why == repair && !existing.Rewritten && existing.Fields.Covers(manifest) &&
			existing.Marks[v1.KeptKeysAnnotation] == manifest.GetAnnotations()[v1.KeptKeysAnnotation]
	}
	if err := p.yieldReplicas(ctx, existing, manifest); err != nil || isIntact() {
		return true, err
	}
	// What an orphaned uninstall left may have the very manifest of a revision that is new to it.
	// An edit made since is then a value from before the adoption, and no drift.
	sets := []*objectSet{p.installed}
	if it.existed || revision.HasSucceeded(p.revision) {
		sets = append(sets, p.wanted)
	}
	err = p.keepValues(ctx, r, sets...)
	manifest = r.Manifest
	for _, keep := range []func(context.Context, *inventory.Object, *unstructured.Unstructured) error{
		p.keepListEntries, p.keepTrust, p.leaveFields,
	} {
		err = errors.Join(err, keep(ctx, existing, manifest))
	}
	return isIntact(), errors.Join(err, it.refusals.holdsBack())
}

// leaveFields gives a manifest the live value of each field that the config leaves to others.
func (e *Engine) leaveFields(ctx context.Context, object *inventory.Object, manifest *unstructured.Unstructured) error {
	pointers := manifest.GetAnnotations()[v1.LeaveFieldsAnnotation]
	if pointers == "" {
		return nil
	}
	current, err := e.inventory.Body(ctx, object)
	if err == nil {
		managed.Leave(manifest, current, strings.Split(pointers, "\n"))
	}
	return err
}

// yieldReplicas removes spec.replicas from a manifest once an autoscaler has taken the field. Other scaling is drift.
func (e *Engine) yieldReplicas(
	ctx context.Context, object *inventory.Object, manifest *unstructured.Unstructured,
) error {
	// While the field is still ours, dropping it would reset it to 1.
	_, scalable, _ := unstructured.NestedFieldNoCopy(manifest.Object, "spec", "replicas")
	if !scalable || object.Fields.Has("spec", "replicas") {
		return nil
	}
	autoscalers := e.inventory.Typed.AutoscalingV2().HorizontalPodAutoscalers(object.Namespace)
	list, err := autoscalers.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for its autoscaler: %w", err)
	}
	for _, autoscaler := range list.Items {
		if target := autoscaler.Spec.ScaleTargetRef; target.Kind == object.Kind.Kind && target.Name == object.Name {
			unstructured.RemoveNestedField(manifest.Object, "spec", "replicas")
		}
	}
	return nil
}

func (e *Engine) keepListEntries(
	ctx context.Context, object *inventory.Object, manifest *unstructured.Unstructured,
) error {
	if !managed.HasOpenLists(manifest) && object.Marks[v1.OwnEntriesAnnotation] == "" {
		return nil
	}
	current, err := e.inventory.Body(ctx, object)
	if err != nil {
		return err
	}
	manifest.SetResourceVersion(current.GetResourceVersion()) // The next addition must not be lost either.
	return managed.KeepListEntries(manifest, current)
}

// keepValues has the guard edit a copy of the manifest for a Secret or a ConfigMap that exists.
// The sets are searched for the manifest that the object last got.
func (e *Engine) keepValues(ctx context.Context, r *write.Request, sets ...*objectSet) error {
	if !guard.HoldsValues(r.Existing.Kind) {
		return nil
	}
	current, err := e.inventory.Body(ctx, r.Existing)
	if err != nil {
		return err
	}
	r.Successor, r.Manifest = r.Manifest, r.Manifest.DeepCopy()
	guard.KeepValues(r.Manifest, current, e.lastApplied(ctx, inventory.Observe(r.API, current), sets))
	return nil
}

// lastApplied is nil if no set has the object's manifest, or it cannot be read. The guard then keeps more, never less.
func (e *Engine) lastApplied(
	ctx context.Context, object *inventory.Object, sets []*objectSet,
) *unstructured.Unstructured {
	for _, set := range sets {
		if it := set.byID[object.ID]; it != nil && it.digest == object.Digest {
			if manifest, err := e.options.Manifest(ctx, it.entry); err == nil {
				return manifest
			}
		}
	}
	return nil
}

// The write of a CRD waits for the check of its stored objects, which may be many, or behind a webhook that hangs.
// So it goes on in the background once it has taken writePatience, and the pass gets on with the repairs.
const (
	writePatience = time.Second
	writeTimeout  = 10 * time.Minute
)

type pendingWrite struct {
	stop context.CancelFunc
	// result is nil until the write has ended.
	result atomic.Pointer[syncResult]
}

func (r *syncResult) isRefusal() bool { return r != nil && (r.err != nil || r.kept != "") }

func (p *pass) startWrite(
	ctx context.Context, it *item, existing *inventory.Object, send func(context.Context) syncResult,
) syncResult {
	lifetime, stop := context.WithTimeout(p.lifetime, writeTimeout)
	pending, done, extension := &pendingWrite{stop: stop}, make(chan struct{}), p.extension.Name
	it.pending = pending
	go func() {
		defer stop()
		defer close(done)
		pending.result.Store(new(send(lifetime))) //nolint:contextcheck // It may outlast the pass.
	}()
	select {
	case <-done:
	case <-time.After(writePatience):
	case <-ctx.Done():
	}
	result, _ := it.pendingResult(existing)
	if it.pending != nil {
		go func() {
			<-done
			p.options.Wake(extension)
		}()
	}
	return result
}

// pendingResult returns what there is to say of a write that has begun. One that went well needs no word.
func (it *item) pendingResult(existing *inventory.Object) (result syncResult, known bool) {
	if it.pending == nil {
		return syncResult{}, false
	}
	if ended := it.pending.result.Load(); ended != nil {
		it.pending = nil
		if !apierrors.IsConflict(ended.err) {
			it.lastRefusal = syncResult{err: ended.err, kept: ended.kept}
		}
		return *ended, ended.isRefusal()
	}
	// The last refusal is repeated, so that status stays the same from one attempt to the next.
	result = syncResult{object: existing, err: it.lastRefusal.err, kept: it.lastRefusal.kept}
	if result.kept == "" {
		result.health = inventory.Unready("is being checked against its stored objects, and written")
	}
	return result, true
}

// isBeingWritten reports whether a background write is under way, or has gone well without a pass knowing.
func (it *item) isBeingWritten() bool {
	return it.pending != nil && !it.pending.result.Load().isRefusal()
}
