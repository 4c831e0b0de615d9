package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// A Widener is a Checker that makes an object which is kept in place of a manifest do that manifest's work too.
type Widener interface {
	// Widen may add to the live object, and takes nothing from it. It must be safe to repeat.
	Widen(ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured) error
}

// widen follows every decision to keep an object, whether the checks made that or a Preparer.
func (e *Engine) widen(ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured) error {
	for _, checker := range e.options.Checkers {
		if widener, ok := checker.(Widener); ok {
			if err := widener.Widen(ctx, extension, manifest); err != nil {
				return err
			}
		}
	}
	return nil
}

// hold widens an object that the checks have held, and does so again after each change to it.
func (f *enforcer) hold(ctx context.Context, it *item, existing *live) outcome {
	anothers := existing.owner != "" && existing.owner != f.extension.Name
	if f.readOnly || f.repairOnly || anothers || it.widenedAt == existing.resourceVersion {
		return outcome{object: existing}
	}
	manifest, err := f.load(ctx, f.extension.Name, it)
	if err == nil {
		err = f.widen(ctx, f.extension, manifest)
	}
	if err == nil {
		it.widenedAt = existing.resourceVersion
	}
	return outcome{object: existing, err: err}
}

// hasSameVersions is false after any change to a CRD whose versions are not ours, as a widened one's are not.
// Our own fields do not show an edit to those.
func (l *live) hasSameVersions(other *live) bool {
	return l.resourceVersion == other.resourceVersion || parseFields(l.fields).at("spec", "versions") != nil
}
