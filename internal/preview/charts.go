package preview

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// ignoredOrWarn turns what this user may not read into a warning. Status has the risks of a revision that is pending.
func (e Env) ignoredOrWarn(result *Result) extension.IgnoredFinder {
	return func(from, to *v1.ClusterExtensionRevision) (chart.Ignored, error) {
		found, err := e.findIgnored(from, to)
		if !apierrors.IsForbidden(err) {
			return found, err
		}
		if !revision.IsPending(to) {
			result.warn("it is not known whether the new chart ignores a value: " + err.Error())
		}
		return found, nil
	}
}

// markGenerated tells which fields a chart generates anew at each render. from may be nil.
// It comes after the hooks are planned.
func (r *Result) markGenerated(from, to *v1.ClusterExtensionRevision, history revision.History) {
	r.MarkGenerated(revision.GeneratedOf(to))
	isDraft := to.UID == ""
	if isDraft && from != nil && from.Spec.Key.BundleDigest == to.Spec.Key.BundleDigest &&
		from.Spec.Source.Values.Digest == to.Spec.Source.Values.Digest {
		// The controller uses the stored output again. Who may not read that has had to render.
		r.DropGenerated()
		r.Changed = len(r.Objects) > 0
	}
	earlier := history.Worked().Last(func(rev *v1.ClusterExtensionRevision) bool {
		return rev.UID != to.UID && rev.Spec.Source.Output == to.Spec.Source.Output
	})
	replaced := strings.Join(r.Regenerated(r.idleHooks(to)), "; ")
	if replaced != "" && earlier != nil {
		r.warn(fmt.Sprintf("this brings back what the chart generated for revision %d: %s", earlier.Spec.Revision, replaced))
	} else if replaced != "" {
		warning := "this replaces what the chart generates anew at each render: " + replaced +
			". To keep a password or a certificate, give it to the chart as a value"
		if isDraft {
			warning += ". What is applied may differ from what is shown here"
		}
		r.warn(warning)
	}
}

// idleHooks returns the hooks that a change does not run, and whose objects therefore stay as they are.
func (r *Result) idleHooks(to *v1.ClusterExtensionRevision) (idle []v1.ObjectIdentity) {
	for _, hook := range to.Spec.Hooks {
		id, _, _ := revision.Describe(hook.Manifest) // Loading has reported one that cannot be read.
		if !slices.ContainsFunc(r.Hooks, func(due rollout.HookPlan) bool { return due.ObjectIdentity == id }) {
			id.APIVersion = ""
			idle = append(idle, id)
		}
	}
	return idle
}
