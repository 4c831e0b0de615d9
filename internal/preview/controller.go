package preview

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// decision is where an extension goes once nothing holds it back.
type decision struct {
	facts extension.Facts
	goal  extension.Decision
	// shown is the bundle and config to preview. It is zero if what runs stays.
	shown revision.Content
}

func (e Env) decide(ctx context.Context, wanted *v1.ClusterExtension, history revision.History) (decision, error) {
	sources := e.sources()
	if !isUnreadable(ctx, sources.Store, history) { // Otherwise explain adds the risks that can be seen without the store.
		sources.Memo, sources.Census = &extension.RiskMemo{}, check.NewCensus(e.Cluster.Config)
	}
	facts := extension.Gather(ctx, sources, wanted, history, time.Now())
	goal := extension.Plan(facts)
	return decision{facts, goal, goal.Next}, cmp.Or(facts.Problem, goal.Problem)
}

// offer returns the bundle that the spec asks for, and the versions from there on. A pinned extension has none.
func (d decision) offer() (bundle revision.Bundle, path []string) {
	next := d.facts.Next
	if d.facts.Successor.Image != "" && d.facts.Successor.Digest() == d.shown.BundleDigest {
		next = d.facts.Successor
	}
	return next.Bundle, next.Path
}

// rendersAsBefore reports whether a revision has today's renderer and proxy.
func (d decision) rendersAsBefore(rev *v1.ClusterExtensionRevision) bool {
	return rev.Annotations[v1.RendererAnnotation] == d.facts.Renderer.Identity() &&
		!slices.Contains(d.facts.OtherProxy, rev)
}

// warnOfFound tells of an operator that runs with no revision to compare with.
func (r *Result) warnOfFound(found revision.Stamp, next revision.Content) {
	r.warn(found.Version + " runs already without a revision, so its objects are listed as added")
	if found.IsManifests() && found.Content() != next {
		r.warn("it runs with another version or other values, so whatever its chart generates is replaced")
	}
}

// explain adds to a result the path of its change, and what holds that back.
func (d decision) explain(result *Result, changesBundle bool) {
	if !result.Changed {
		if failure := d.goal.Hold(v1.GateFailure); failure != nil {
			result.warn(failure.Message)
		}
		return
	}
	if found := d.facts.Installed; found != nil && d.facts.History.Running() == nil {
		result.warnOfFound(found.Stamp, d.shown)
	}
	if changesBundle {
		_, result.Path = d.offer()
	}
	if changesBundle || d.facts.History.Running() == nil {
		result.addRisks(d.goal.Risks)
	}
	showsGoal := d.shown == d.goal.Goal
	if showsGoal {
		d.facts.Next.Risks = result.Risks
	}
	for _, hold := range extension.Plan(d.facts).Holds {
		switch {
		case hold.Blocks && showsGoal:
			result.Faults = append(result.Faults, hold.Message)
		case hold.Gate == v1.GateOneChange:
			if d.shown.ConfigHash != d.facts.ConfigHash {
				result.warn(hold.Message)
			}
		case !showsGoal && !changesBundle && !d.goal.Withholds():
			result.warn("this rolls out at once, while " + hold.Message)
		default:
			result.addHolds(Hold{Reason: hold.Reason, Message: hold.Message, Until: metav1.NewTime(hold.Until)})
		}
	}
	result.warn(d.facts.Warnings...)
}
