package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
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

func (c *cluster) previewAmid(ctx context.Context, around surroundings, registries *registryFlags, wanted *v1.ClusterExtension) (result change, err error) {
	state, err := c.read(ctx, wanted.Name)
	if client.IgnoreNotFound(err) != nil {
		return result, err
	}
	former := state.extension
	if state.extension, err = asApplied(former, wanted); err != nil {
		return result, err
	}
	var movingIn bool
	if state.revisions, movingIn, err = (migrate.Mover{Client: c, OLMNamespace: usualOLMNamespace}).Former(ctx, state.extension, state.revisions); err != nil {
		return result, err
	}
	releases, err := helm.NewReleases(c.config, c, c.systemNamespace(ctx, wanted.Name))
	if err == nil && len(state.revisions) == 0 && state.extension.Status.LatestRevision > 0 {
		if state.revisions, err = releases.Load(ctx, state.extension); apierrors.IsForbidden(err) {
			err = fmt.Errorf("you may read no revision of it, nor its Helm release if it has one: %w", err)
		}
	}
	if err != nil {
		return result, err
	}
	sources, doubts, err := c.sourcesFor(ctx, state, registries)
	if err != nil {
		return result, err
	}

	sources.Alongside = around.extensions
	sources.Catalogs = func(context.Context) ([]catalog.Listed, error) { return around.catalogs() }
	if sources.Policies, err = around.policies(); err != nil {
		doubts = append(doubts, "a ClusterRolloutPolicy may hold this: "+err.Error())
	}

	facts := extension.Gather(ctx, sources, state.extension, state.revisions)
	if facts.UnderHelm {
		facts.Renderer = releases.Renderer(facts.Request)
	}
	// What is shown is where the extension goes once nothing holds it back.
	goal, running := extension.Plan(facts), state.revisions.Running()
	if problem := cmp.Or(facts.Problem, goal.Problem); problem != nil {
		return result, problem
	}
	from := running
	var next *v1.ClusterExtensionRevision
	if isHidden(ctx, sources.Store, state.revisions) {
		facts.OtherProxy = nil // The proxy is not known in full.
		from, next, err = redraft(ctx, facts, former, goal.Wanted)
	} else {
		next, err = extension.Draft(ctx, sources.Store, facts.Request, goal.Wanted)
	}
	if err != nil {
		return result, err
	}
	if result, err = compareObjects(ctx, sources.Store, wanted.Name, from, next); err != nil {
		return result, err
	}
	result.Warnings = append(result.Warnings, doubts...)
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
	if movingIn {
		result.Warnings = append(result.Warnings, "the checks run once its objects have been taken over from OLMv1")
	} else {
		c.check(ctx, sources.Store, state, next, &result)
	}
	return result, nil
}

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
	applied.Annotations, applied.Labels = afterApply(live, live.Annotations, wanted.Annotations), afterApply(live, live.Labels, wanted.Labels)
	return applied, nil
}

// outlasts reports whether no apply has set a field of this name.
func outlasts(live metav1.Object, field string) bool {
	return !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		applies := entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "kubectl-client-side-apply"
		return applies && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	})
}

// afterApply returns an object's labels or annotations once a manifest's are applied.
func afterApply(live metav1.Object, have, given map[string]string) map[string]string {
	kept := maps.Clone(have)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !outlasts(live, key) })
	return labels.Merge(kept, given)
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
