package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// draft is a render that has no release yet.
type draft struct {
	revision *v1.ClusterExtensionRevision
	// sources are what it was rendered from.
	sources [][]byte
}

// draft returns the release that a request calls for, or nil if the newest one will do.
// problem is why the request cannot be met in full.
func (a *Applier) draft(ctx context.Context, request applier.Request) (next *draft, problem, err error) {
	renderer := a.Releases.Renderer(request)
	request.Renderer = renderer
	revisions, problem := applier.Preview(ctx, a.Store, request)
	running := request.History.Running()
	if len(revisions) == 0 {
		if running != nil && problem == nil {
			revision.Refresh(running, request.Targets[0])
		}
		if running == nil || renderer.sources == nil {
			return nil, problem, nil
		}
		// It was rendered again, with the same result, since the renderer is new or the stored bundle was damaged.
		running.Annotations[v1.RendererAnnotation] = renderer.Identity()
		running.Annotations[v1.NamespaceAnnotation] = request.Extension.Spec.Namespace
		return nil, problem, a.Store.PutAll(ctx, request.Extension, renderer.sources)
	}
	return &draft{revision: revisions.Newest(), sources: renderer.sources}, problem, nil
}

// Renderer returns the request's, for a release.
func (r *Releases) Renderer(request applier.Request) *Renderer {
	return &Renderer{Renderer: request.Renderer, release: request.Extension.Name, namespace: r.namespace}
}

// Renderer marks objects as Helm does, so that a repair keeps the marks. It notes what it last rendered from.
type Renderer struct {
	applier.Renderer
	release, namespace string
	sources            [][]byte
}

// Render implements applier.Renderer.
func (r *Renderer) Render(ctx context.Context, bundle, output []byte, config applier.Config) (applier.Rendered, error) {
	rendered, err := r.Renderer.Render(ctx, bundle, output, config)
	if err != nil {
		return rendered, err
	}
	if rendered.MediaType == v1.MediaTypeHelm {
		// A release has no status in which a hook's run could outlast a crash.
		return rendered, fmt.Errorf("%w: %s is a chart, which needs revisions; use --applier=revisions",
			extension.ErrRefused, rendered.Name)
	}
	r.sources = slices.DeleteFunc([][]byte{bundle, output, config.Inline, config.Values},
		func(content []byte) bool { return len(content) == 0 })
	for _, object := range rendered.Objects {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
		annotations := labels.Merge(object.GetAnnotations(), labels.Set{
			"meta.helm.sh/release-name": r.release, "meta.helm.sh/release-namespace": r.namespace,
		})
		// A bundle that was made from a chart may still call an object a hook, which would take it out of the release.
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "helm.sh/hook") })
		// On plain manifests the rollout would obey the policy too.
		if revision.TraitsOf(object.GroupVersionKind().GroupKind()).HoldsData && rendered.MediaType == v1.MediaTypeRegistry {
			annotations["helm.sh/resource-policy"] = "keep" // Even `helm uninstall` then spares user data.
		}
		object.SetAnnotations(annotations)
	}
	return rendered, nil
}
