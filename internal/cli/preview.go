package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// surroundings are what a preview reads beside its extension. Each is read once, if at all.
type surroundings struct {
	catalogs func() ([]catalog.Listed, error)
	policies func() ([]policy.Policy, error)
	// extensions are those that the same manifests change.
	extensions []v1.ClusterExtension
}

func (c *cluster) surroundings(ctx context.Context) surroundings {
	return surroundings{
		catalogs: sync.OnceValues(func() ([]catalog.Listed, error) { return c.allCatalogs(ctx) }),
		policies: sync.OnceValues(func() ([]policy.Policy, error) {
			var list v1.ClusterRolloutPolicyList
			if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
				return nil, err
			}
			return policy.Read(list.Items), nil
		}),
	}
}

// preview takes the controller's steps for an extension as it would be once wanted is applied, and writes nothing.
func (c *cluster) preview(ctx context.Context, registries *registryFlags, wanted *v1.ClusterExtension) (change, error) {
	return c.previewAmid(ctx, c.surroundings(ctx), registries, wanted)
}

// A prospect is what the controller would gather for an extension, once a manifest is applied.
type prospect struct {
	extensionState
	// former is the extension before that, or nil.
	former *v1.ClusterExtension
	facts  extension.Facts
	store  *applier.Store
	// doubts say where a command cannot know what the controller does.
	doubts   []string
	movingIn bool
}

func (c *cluster) prospectOf(ctx context.Context, around surroundings, registries *registryFlags, wanted *v1.ClusterExtension) (p prospect, err error) {
	if p.extensionState, err = c.read(ctx, wanted.Name); client.IgnoreNotFound(err) != nil {
		return p, err
	}
	p.former = p.extension
	if p.extension, err = asApplied(p.former, wanted); err != nil {
		return p, err
	}
	if p.revisions, p.movingIn, err = (migrate.Mover{Client: c, OLMNamespace: usualOLMNamespace}).Former(ctx, p.extension, p.revisions); err != nil {
		return p, err
	}
	releases, err := helm.NewReleases(c.config, c, c.systemNamespace(ctx, wanted.Name))
	if err == nil && len(p.revisions) == 0 && p.extension.Status.LatestRevision > 0 {
		if p.revisions, err = releases.Load(ctx, p.extension); apierrors.IsForbidden(err) {
			err = fmt.Errorf("you may read no revision of it, nor its Helm release if it has one: %w", err)
		}
	}
	if err != nil {
		return p, err
	}
	sources, doubts, err := c.sourcesFor(ctx, p.extensionState, registries)
	if err != nil {
		return p, err
	}

	sources.Alongside = around.extensions
	sources.Catalogs = func(context.Context) ([]catalog.Listed, error) { return around.catalogs() }
	if sources.Policies, err = around.policies(); err != nil {
		doubts = append(doubts, "a ClusterRolloutPolicy may hold this: "+err.Error())
	}
	p.facts, p.store, p.doubts = extension.Gather(ctx, sources, p.extension, p.revisions), sources.Store, doubts
	if p.facts.UnderHelm {
		p.facts.Renderer = releases.Renderer(p.facts.Request)
	}
	return p, nil
}

func (c *cluster) previewAmid(ctx context.Context, around surroundings, registries *registryFlags, wanted *v1.ClusterExtension) (result change, err error) {
	p, err := c.prospectOf(ctx, around, registries, wanted)
	if err != nil {
		return result, err
	}
	state, facts := p.extensionState, p.facts
	// What is shown is where the extension goes once nothing holds it back.
	goal, running := extension.Plan(facts), state.revisions.Running()
	if problem := cmp.Or(facts.Problem, goal.Problem); problem != nil {
		return result, problem
	}
	from := running
	var next *v1.ClusterExtensionRevision
	if isHidden(ctx, p.store, state.revisions) {
		facts.OtherProxy = nil // The proxy is not known in full.
		from, next, err = redraft(ctx, facts, p.former, goal.Wanted)
	} else {
		next, err = extension.Draft(ctx, p.store, facts.Request, goal.Wanted)
	}
	if err == nil {
		err = registries.verifyRevision(ctx, state, next)
	}
	if err != nil {
		return result, err
	}
	if result, err = compareObjects(ctx, p.store, wanted.Name, from, next, check.NewCensus(c.config)); err != nil {
		return result, err
	}
	result.Warnings = append(result.Warnings, p.doubts...)
	result.Changed = result.Changed || running == nil || revision.ContentOf(running) != revision.ContentOf(next)
	if pin := state.extension.Spec.Rollout.PinnedRevision; pin != wanted.Spec.Rollout.PinnedRevision {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the extension is pinned to revision %d; the manifest counts once the pin is cleared", pin))
	}
	if goal.Retreat != nil {
		result.Warnings = append(result.Warnings, "a rollout of this spec missed its deadline and was rolled back; that holds until the bundle or config changes")
	}
	if !result.Changed {
		return result, nil
	}
	if running != nil && !goal.Imposed && running.Spec.Key.BundleDigest != next.Spec.Key.BundleDigest {
		result.Path = facts.Path
	}
	result.Risks = append(result.Risks, facts.Risks...)
	facts.Risks = result.Risks
	for _, hold := range extension.Plan(facts, extension.Gates()...).Holds {
		if hold.Scope == extension.OnBundle || hold.Scope == extension.OnSpec {
			result.Faults = append(result.Faults, hold.Message)
		} else {
			result.addHolds(holdReport{Reason: hold.Reason, Message: hold.Message, Until: metav1.NewTime(hold.Until)})
		}
	}
	if waiting := state.extension.Status.Change(v1.ChangeProxy); waiting.IsWaiting() {
		result.Warnings = append(result.Warnings, "this also brings the proxy change that waits, which is not shown here: "+waiting.Message)
	}
	result.Warnings = slices.Concat(result.Warnings, c.unmet(ctx, state, next), facts.Warnings, extension.RenderWarnings(next))
	if p.movingIn {
		result.Warnings = append(result.Warnings, "the checks run once its objects have been taken over from OLMv1")
	} else {
		c.check(ctx, p.store, state, next, &result)
	}
	return result, nil
}

// sourcesFor reads the cluster as the user. The controller's own settings show only in what it has rendered:
// in this extension's running revision, or else in the newest of any.
func (c *cluster) sourcesFor(ctx context.Context, state extensionState, registries *registryFlags) (_ extension.Sources, warnings []string, _ error) {
	apis, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return extension.Sources{}, nil, err
	}
	example, images := state.revisions.Running(), registries.client()
	sources := extension.Sources{
		Images: directImages{images}, Discovery: apis, Get: kube.Getter(c), CertProvider: render.Builtin,
		Store: applier.NewStore(c, c.systemNamespace(ctx, state.extension.Name)), Helm: example != nil && extension.IsRelease(example),
		Extensions: func(ctx context.Context) ([]v1.ClusterExtension, error) {
			visible, _, err := c.extensions(ctx)
			return visible, err
		},
	}
	store := sources.Store
	if example == nil || !revision.HasKey(example) {
		var all v1.ClusterExtensionRevisionList
		_ = c.List(ctx, &all) // Without them, the defaults count.
		slices.SortFunc(all.Items, func(a, b v1.ClusterExtensionRevision) int {
			return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
		})
		at := slices.IndexFunc(all.Items, func(rev v1.ClusterExtensionRevision) bool { return revision.HasKey(&rev) })
		if at < 0 {
			sources.Mirrors, warnings, err = registries.rewritingMirrors(ctx, "")
			return sources, warnings, err
		}
		example = &all.Items[at]
		store = applier.NewStore(c, c.systemNamespace(ctx, example.Labels[v1.OwnerNameLabel]))
	}
	renderer, mirrors := revision.RendererOf(example)
	_, provider, _ := strings.Cut(renderer, "/")
	sources.CertProvider = render.CertProvider(provider)
	if example.Spec.Key.ProxyHash != "" {
		loaded, err := extension.Load(ctx, store, example)
		if err != nil { // If they are this extension's, the comparison says why it cannot read them.
			loaded, _ = extension.Load(ctx, nil, leavingOut(example, isStored))
		}
		sources.Proxies.Settings = extension.ProxyOf(example, loaded.Objects)
	}
	sources.Mirrors, warnings, err = registries.rewritingMirrors(ctx, mirrors)
	if sources.Helm && sources.Mirrors != nil && len(sources.Mirrors.Registries) > 0 {
		warnings = nil // A release names the mirrors of its last change, which need not be the controller's now.
	}
	return sources, warnings, err
}

// directImages waits for the registry, and keeps no answers.
type directImages struct{ *registry.Client }

func (d directImages) Resolve(ctx context.Context, reference string, _ time.Duration) (string, error) {
	return d.Client.Resolve(ctx, reference)
}
