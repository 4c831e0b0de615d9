package rollout

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/revision"
)

// keepValues has the guard edit the manifest of a Secret or a ConfigMap that exists. Any other manifest stays as it is.
// The plans are searched for the manifest that the object last got.
func (e *Engine) keepValues(ctx context.Context, existing *live, manifest *unstructured.Unstructured, plans ...*plan) error {
	if existing == nil || !guard.HoldsValues(existing.id.kind) {
		return nil
	}
	current, err := e.clients.body(ctx, existing)
	if err != nil {
		return err
	}
	guard.KeepValues(manifest, current, e.lastApplied(ctx, observe(existing.kind, current), plans))
	return nil
}

// plansThatRan leaves out a revision that is new to an object. What an orphaned uninstall left may have the very
// same manifest, but an edit made since is then a value from before the adoption, and no drift.
func (f *enforcer) plansThatRan(it *item) []*plan {
	if it.existed || revision.HasSucceeded(f.revision) {
		return []*plan{f.plan, f.installed}
	}
	return []*plan{f.installed}
}

// lastApplied returns nil if no plan has the object's manifest, or it cannot be read. The guard then keeps more, never less.
func (e *Engine) lastApplied(ctx context.Context, object *live, plans []*plan) *unstructured.Unstructured {
	for _, p := range plans {
		if p == nil {
			continue
		}
		if it := p.items[object.id]; it != nil && it.digest == object.digest {
			if manifest, err := e.options.Manifest(ctx, it.entry); err == nil {
				return manifest
			}
		}
	}
	return nil
}

// warnings says in what an object differs from its manifest, where no repair puts that right.
func (l *live) warnings() (warnings []string) {
	if l.additions != "" {
		warnings = append(warnings, fmt.Sprintf("%s: %s, which no revision has; undo that, or put it in spec.config", l.identity(), l.additions))
	}
	if keys := guard.KeptKeys(l.marks); len(keys) > 0 {
		warnings = append(warnings, describeKeptKeys(l.identity(), keys))
	}
	return warnings
}

func describeKeptKeys(object v1.ObjectIdentity, keys []string) string {
	return fmt.Sprintf("%s: what others have stored under %s stays in place of the revision's value; "+
		"to take that, remove the key from the object", object, guard.ListKeys(keys))
}
