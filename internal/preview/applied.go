package preview

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// asApplied returns the live extension, which may be nil, with a manifest applied to it.
// What a command or the controller has set, and the manifest leaves out, outlasts an apply.
func asApplied(live, wanted *v1.ClusterExtension) (*v1.ClusterExtension, error) {
	if live == nil {
		return wanted, nil
	}
	if live.Spec.Namespace != wanted.Spec.Namespace {
		return nil, fmt.Errorf("spec.namespace is %q and cannot change; uninstall the extension first", live.Spec.Namespace)
	}
	applied := live.DeepCopy()
	applied.Spec = wanted.Spec
	rollout, before := &applied.Spec.Rollout, live.Spec.Rollout
	rollout.Paused = rollout.Paused || before.Paused && outlasts(live, "paused")
	if rollout.PinnedRevision == 0 && outlasts(live, "pinnedRevision") {
		rollout.PinnedRevision = before.PinnedRevision
	}
	applied.Annotations, applied.Labels = afterApply(live, live.Annotations, wanted.Annotations), afterApply(live,
		live.Labels, wanted.Labels)
	return applied, nil
}

// afterApply returns an object's labels or annotations once a manifest's are applied.
func afterApply(live metav1.Object, have, given map[string]string) map[string]string {
	kept := maps.Clone(have)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !outlasts(live, key) })
	return labels.Merge(kept, given)
}
