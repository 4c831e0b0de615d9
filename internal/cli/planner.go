package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	catalogs "github.com/revisor-k8s/revisor/internal/controller/catalog"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/recipe"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/resolve"
	"github.com/revisor-k8s/revisor/revision"
)

// planner works out what the controller would do with a manifest.
type planner struct {
	*cluster

	registry *registry.Client
}

// ingredients are a bundle and a config.
type ingredients struct {
	image  string
	bundle []byte
	config applier.Config
}

func (p planner) plan(ctx context.Context, wanted *v1.ClusterExtension) (change, error) {
	state, err := p.read(ctx, wanted.Name)
	if client.IgnoreNotFound(err) != nil {
		return change{}, err
	}
	state.extension = cmp.Or(state.extension, wanted)
	if namespace := state.extension.Spec.Namespace; namespace != wanted.Spec.Namespace {
		return change{}, fmt.Errorf("spec.namespace is %q and cannot change; uninstall the extension first", namespace)
	}
	running := state.revisions.Running()
	renderer, before, err := p.baseline(ctx, wanted, running)
	if err != nil {
		return change{}, err
	}
	next, warnings, err := p.ingredientsFor(ctx, wanted, state)
	if err != nil {
		return change{}, err
	}
	after, err := renderAsRecorded(ctx, renderer, next, wanted.Name)
	if err != nil {
		return change{}, err
	}
	configHash, err := next.config.Hash()
	if err != nil {
		return change{}, err
	}
	content := revision.Content{BundleDigest: applier.DigestOf(next.image), ConfigHash: configHash}

	result := change{Extension: wanted.Name, From: sideOf(running), To: changeSide{Version: after.Version, Image: next.image}}
	if result.Report, err = diff.Compare(before, after.Objects); err != nil {
		return change{}, err
	}
	result.Changed = len(result.Objects) > 0 || running == nil || revision.ContentOf(running) != content
	if !result.Changed {
		return result, nil
	}
	review := p.reviewOf(before, after.Objects)
	review.Extension, review.Rollback = wanted, revision.IsRollback(content.BundleDigest, after.Version, state.revisions)
	result.Warnings = slices.Concat(warnings, whatHoldsBack(state, wanted, content, after.Version), after.Warnings)
	p.check(ctx, review, &result)
	return result, nil
}

func whatHoldsBack(state extensionState, wanted *v1.ClusterExtension, content revision.Content, version string) []string {
	live, planned := state.extension.Spec.Rollout, wanted.Spec.Rollout
	var notes []string
	if live.Paused || planned.Paused {
		notes = append(notes, "nothing rolls out while spec.rollout.paused is set")
	}
	if planned.PinnedRevision != 0 {
		return notes
	}
	if live.PinnedRevision != 0 {
		notes = append(notes, fmt.Sprintf("the extension is pinned to revision %d; this rolls out once the pin is cleared", live.PinnedRevision))
	}
	if revision.NeedsApproval(planned, content, version, "", state.revisions) {
		notes = append(notes, "the new bundle will wait for approval")
	}
	return notes
}

// baseline renders what runs afresh. The controller's proxy and CA cannot be known in full from here, so both sides
// of a plan get the same stand-in, which cancels out.
func (p planner) baseline(ctx context.Context, extension *v1.ClusterExtension, running *v1.ClusterExtensionRevision) (recipe.Renderer, []*unstructured.Unstructured, error) {
	renderer := recipe.Renderer{Namespace: extension.Spec.Namespace}
	recorded, err := p.manifestsOf(ctx, running)
	if err != nil || running == nil || !revision.HasKey(running) {
		return renderer, recorded, err
	}
	stored, err := p.stored(ctx, running)
	if err != nil {
		return renderer, nil, err
	}
	_, provider, _ := strings.Cut(running.Annotations[v1.RendererAnnotation], "/")
	renderer.CertProvider = render.CertProvider(provider)
	if running.Spec.Key.ProxyHash != "" {
		renderer.Settings = proxyIn(recorded)
		inherited, err := renderer.Proxy(stored.config) // without what the extension's own config sets
		if err != nil {
			return renderer, nil, err
		}
		renderer.Settings = proxy.Settings{HTTPProxy: inherited.HTTPProxy, HTTPSProxy: inherited.HTTPSProxy, NoProxy: inherited.NoProxy}
	}
	rendered, err := renderAsRecorded(ctx, renderer, stored, extension.Name)
	return renderer, rendered.Objects, err
}

func proxyIn(manifests []*unstructured.Unstructured) proxy.Settings {
	values := map[string]string{}
	for _, manifest := range manifests {
		var deployment appsv1.Deployment
		if manifest.GetKind() != "Deployment" || runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &deployment) != nil {
			continue
		}
		for _, container := range deployment.Spec.Template.Spec.Containers {
			for _, variable := range container.Env {
				values[variable.Name] = variable.Value
			}
		}
	}
	return proxy.Settings{HTTPProxy: values["HTTP_PROXY"], HTTPSProxy: values["HTTPS_PROXY"], NoProxy: values["NO_PROXY"]}
}

func renderAsRecorded(ctx context.Context, renderer recipe.Renderer, in ingredients, extension string) (applier.Rendered, error) {
	rendered, err := renderer.Render(ctx, in.bundle, in.config)
	for _, object := range rendered.Objects {
		revision.Normalize(object, extension)
	}
	return rendered, err
}

func (p planner) stored(ctx context.Context, r *v1.ClusterExtensionRevision) (in ingredients, err error) {
	store, from := p.storeOf(ctx, r), r.Spec.Source
	in.image, in.config = from.Image, applier.Config{CollisionProtection: r.Spec.CollisionProtection, CreateNamespace: from.CreateNamespace}
	if in.bundle, err = store.Get(ctx, from.Bundle); err == nil && from.Config.Name != "" {
		in.config.Inline, err = store.Get(ctx, from.Config)
	}
	return in, err
}

func (p planner) ingredientsFor(ctx context.Context, wanted *v1.ClusterExtension, state extensionState) (in ingredients, warnings []string, err error) {
	if number := wanted.Spec.Rollout.PinnedRevision; number != 0 {
		pinned, err := state.rollbackTarget(strconv.FormatInt(number, 10))
		if err == nil {
			in, err = p.stored(ctx, pinned)
		}
		return in, nil, err
	}
	config, err := recipe.ConfigOf(wanted)
	if err != nil {
		return in, nil, err
	}
	in.config = *config
	resolved, err := p.resolve(ctx, wanted, resolve.KnownOf(state.extension, state.revisions))
	if err != nil {
		return in, nil, err
	}
	in.image = resolved.Bundle.Image
	if holder := state.revisions.Last(func(r *v1.ClusterExtensionRevision) bool {
		return r.Spec.Key.BundleDigest == applier.DigestOf(in.image)
	}); holder != nil {
		in.bundle, err = p.storeOf(ctx, holder).Get(ctx, holder.Spec.Source.Bundle)
	} else {
		in.bundle, err = p.pull(ctx, in.image)
	}
	return in, resolved.Warnings, err
}

// resolve finds the bundle's digest as the controller does: a tag that it has resolved before stays, unless it is polled.
func (p planner) resolve(ctx context.Context, wanted *v1.ClusterExtension, known resolve.Known) (resolve.Result, error) {
	resolved, err := p.choose(ctx, wanted, known)
	if err != nil {
		return resolved, err
	}
	chosen := &resolved.Bundle
	if chosen.Image == "" && resolved.Poll == 0 {
		chosen.Image = known.ImageOf(chosen.Reference)
	}
	if chosen.Image == "" {
		chosen.Image, err = p.registry.Resolve(ctx, chosen.Reference)
	}
	return resolved, err
}

func (p planner) choose(ctx context.Context, wanted *v1.ClusterExtension, known resolve.Known) (resolve.Result, error) {
	if wanted.Spec.Source.Catalog == nil {
		return resolve.Image{}.Resolve(ctx, wanted, known)
	}
	listed, err := p.catalogs(ctx)
	if err != nil {
		return resolve.Result{}, err
	}
	return catalogs.Decide(wanted.Spec.Source.Catalog, listed, known)
}

func (p planner) pull(ctx context.Context, image string) ([]byte, error) {
	files, err := p.registry.PullBundle(ctx, image)
	if err != nil {
		return nil, err
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		return nil, err
	}
	return parsed.Encode()
}
