package extension

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// WithoutSkippedHooks returns a copy of a revision, which may be nil, without the hooks that the spec's skipHooks names
// now. It is for an uninstall and a pin, during which an edit makes no new revision.
func WithoutSkippedHooks(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) *v1.ClusterExtensionRevision {
	config := extension.Spec.Config
	if rev == nil || config == nil || config.Inline == nil {
		return rev
	}
	parsed, err := render.ParseConfig(config.Inline.Raw)
	if err != nil {
		return rev // An invalid config changes nothing, as at any other time.
	}
	copied := *rev
	copied.Spec.Hooks = slices.Clone(rev.Spec.Hooks)
	for i, hook := range copied.Spec.Hooks {
		identity, _, _ := revision.Describe(hook.Manifest) // Running the hook reports an entry that cannot be read.
		copied.Spec.Hooks[i].Events = parsed.HookEvents(identity.Name, hook.Events)
	}
	return &copied
}

// ToRollOut returns a revision as the engine is to check and enforce it.
func ToRollOut(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) *v1.ClusterExtensionRevision {
	if extension.Spec.Rollout.PinnedRevision == 0 || len(rev.Spec.Hooks) == 0 {
		return rev
	}
	return WithoutSkippedHooks(extension, rev)
}

// Baseline returns what has last rolled out, or nil.
func (f Facts) Baseline() *revision.Baseline {
	if f.Installed == nil || f.Installed.Absent && f.Installed.CameWithRestore(f.Extension) {
		return nil
	}
	return &revision.Baseline{Stamp: f.Installed.Stamp, Recorded: f.Installed.Recorded}
}
