package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/revision"
)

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
	err = errors.Join(p.keepValues(ctx, r, sets...), p.keepListEntries(ctx, existing, r.Manifest), it.refusals.holdsBack())
	manifest = r.Manifest
	return isIntact(), err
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

// driftOf says what a write would put right if it were a repair. existing is nil for an object that has gone.
func driftOf(existing *inventory.Object, manifest *unstructured.Unstructured) string {
	if existing == nil {
		return "it was deleted"
	}
	switch paths := existing.Fields.Missing(manifest); {
	case existing.Fields == nil:
		return "" // It has been restored from a backup, or is being adopted.
	case len(paths) == 0:
		return "another manifest had been applied"
	case existing.LastWriter == "":
		return guard.ListKeys(paths) + " had been removed"
	default:
		return fmt.Sprintf("%s had been changed, last by %q", guard.ListKeys(paths), existing.LastWriter)
	}
}

// warningsOf says what is amiss with an object, where no repair puts that right.
func (e *Engine) warningsOf(object *inventory.Object) (warnings []string) {
	if object.Additions != "" {
		warnings = append(warnings, fmt.Sprintf("%s: %s, which no revision has; undo that, or put it in spec.config",
			object.Identity(), object.Additions))
	}
	if keys := guard.KeptKeys(object.Marks); len(keys) > 0 {
		warnings = append(warnings, describeKeptKeys(object.Identity(), keys))
	}
	if object.Kind != inventory.Service {
		return warnings
	}
	if targets := e.inventory.ForeignTargets(object); len(targets) > 0 {
		first := slices.MinFunc(targets, inRolloutOrder)
		warnings = append(warnings, fmt.Sprintf("%s also selects the pods of %s, which belongs to extension %q; "+
			"give each extension its own namespace", object.Identity(), first.Identity(), first.Owner))
	}
	return warnings
}

func inRolloutOrder(a, b *inventory.Object) int {
	return revision.CompareObjects(a.Identity(), b.Identity())
}

func describeKeptKeys(object v1.ObjectIdentity, keys []string) string {
	return fmt.Sprintf("%s: what others have stored under %s stays in place of the revision's value; "+
		"to take that, remove the key from the object", object, guard.ListKeys(keys))
}
