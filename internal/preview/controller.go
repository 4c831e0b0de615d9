package preview

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/revision"
)

// Only this file calls the controller's steps, and reads their Facts.

// decision is where an extension goes once nothing holds it back.
type decision struct {
	facts extension.Facts
	goal  extension.Outcome
}

func (e Env) decide(ctx context.Context, wanted *v1.ClusterExtension, history revision.History) (decision, error) {
	facts := extension.Gather(ctx, e.sources(), wanted, history)
	goal := extension.Plan(facts)
	return decision{facts, goal}, cmp.Or(facts.Problem, goal.Problem)
}

// markForHelm has later drafts carry Helm's marks, if the controller would record a release.
func (d *decision) markForHelm(releases *helm.Releases) {
	if d.facts.UnderHelm {
		d.facts.Renderer = releases.Renderer(d.facts.Request)
	}
}

// content returns the bundle and config to run. It is zero if what runs stays.
func (d decision) content() revision.Content {
	if d.goal.Wanted == nil {
		return revision.Content{}
	}
	return *d.goal.Wanted
}

// offer returns the bundle that the spec asks for, and the versions from there on. A pinned extension has none.
func (d decision) offer() (bundle extension.Bundle, path []string) {
	if d.facts.Bundle == nil {
		return bundle, nil
	}
	next := d.facts.Bundle
	return extension.Bundle{Image: next.Image, Catalog: next.Catalog, Package: next.Package}, d.facts.Path
}

// rendersAsBefore reports whether a revision has today's renderer and proxy.
func (d decision) rendersAsBefore(rev *v1.ClusterExtensionRevision) bool {
	return rev.Annotations[v1.RendererAnnotation] == d.facts.Renderer.Identity() && !slices.Contains(d.facts.OtherProxy, rev)
}

// draft returns the revision that would be made, or else the running one.
func (d decision) draft(ctx context.Context, store *applier.Store) (*v1.ClusterExtensionRevision, error) {
	return extension.Draft(ctx, store, d.facts.Request, d.goal.Wanted)
}

// redraft renders some content without the store. former is the extension in the cluster, or nil.
func (d decision) redraft(
	ctx context.Context, former *v1.ClusterExtension, content revision.Content,
) (*v1.ClusterExtensionRevision, error) {
	return extension.Redraft(ctx, d.facts, former, content)
}

// explain adds to a result the path of its change, and what holds that back.
func (d decision) explain(result *Result, changesBundle bool) {
	if d.goal.Retreat != nil {
		result.warn("a rollout of this spec missed its deadline and was rolled back; that holds until the bundle or config changes")
	}
	if !result.Changed {
		return
	}
	if changesBundle && !d.goal.Imposed {
		result.Path = d.facts.Path
	}
	result.Risks = append(result.Risks, d.facts.Risks...)
	d.facts.Risks = result.Risks
	for _, hold := range extension.Plan(d.facts, extension.Gates()...).Holds {
		if hold.Scope == extension.OnBundle || hold.Scope == extension.OnSpec {
			result.Faults = append(result.Faults, hold.Message)
		} else {
			result.addHolds(Hold{Reason: hold.Reason, Message: hold.Message, Until: metav1.NewTime(hold.Until)})
		}
	}
	result.warn(d.facts.Warnings...)
}
