package preview

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// Contents reads what revisions are made of. Who may not read the store gets the bundle from its registry.
type Contents struct {
	Store    *applier.Store
	Registry *registry.Client
}

// Bundle returns a revision's bundle.
func (c Contents) Bundle(ctx context.Context, rev *v1.ClusterExtensionRevision) (*bundle.Bundle, error) {
	stored, err := c.Store.Get(ctx, rev.Spec.Source.Bundle)
	if apierrors.IsForbidden(err) {
		var fetched registry.Fetched
		fetched, err = c.Registry.Fetch(ctx, rev.Spec.Source.Image)
		stored = fetched.Content
	}
	if err != nil {
		return nil, fmt.Errorf("reading the bundle of %s: %w", rev.Name, err)
	}
	return bundle.Decode(stored)
}

// Images returns, sorted, the images that a revision's objects and hooks name.
// The warning says what is missing or guessed, for a user who may not read them all.
func (c Contents) Images(ctx context.Context, rev *v1.ClusterExtensionRevision) (images []string, warning string, _ error) {
	imagesIn := bundle.ImagesIn
	if rev.Spec.Source.MediaType == v1.MediaTypeRegistry {
		imagesIn = bundle.PodImages // A CSV's annotations reach its pods, and name images that nothing runs.
	}
	withoutData := leavingOut(rev, func(entry v1.PhaseObject) bool {
		key, _ := keyOf(entry)
		return key.Kind == bundle.KindCRD || key.Kind == "Secret"
	})
	rendered, err := extension.Load(ctx, c.Store, withoutData)
	if !apierrors.IsForbidden(err) {
		return imagesIn(rendered.Objects...), "", err
	}
	if rendered, err = extension.Load(ctx, c.Store, leavingOut(rev, isStored)); err != nil {
		return nil, "", err
	}
	images = imagesIn(rendered.Objects...)
	hidesPods := slices.ContainsFunc(revision.EntriesAndHooks(rev), func(entry v1.PhaseObject) bool {
		return isStored(entry) && revision.MakesPods(entry.Ref.Target.GroupKind())
	})
	if !hidesPods {
		return images, "", nil
	}
	warning = rev.Name + " has workloads in Revisor's Secrets, which you may not read, so "
	if rev.Spec.Source.MediaType == v1.MediaTypeHelm {
		return images, warning + "their images are left out", nil
	}
	content, err := c.Bundle(ctx, rev)
	if err != nil {
		return images, warning + "their images are left out: " + err.Error(), nil
	}
	images = slices.Compact(slices.Sorted(slices.Values(append(images, content.Images()...))))
	return images, warning + "its bundle's images stand in, whatever its config puts in their place", nil
}

// An ImageUse is an image that one of an extension's revisions names.
type ImageUse struct {
	Extension string     `json:"extension"`
	Revision  int64      `json:"revision"`
	Version   string     `json:"version"`
	State     ImageState `json:"state"`
	Image     string     `json:"image"`
}

// ImageState says whether an image is in use yet.
type ImageState string

// The states. A pending image is that of a revision which has written nothing.
const (
	ImageRunning ImageState = "Running"
	ImagePending ImageState = "Pending"
)

// ImageUses returns the images of an extension's revisions that are not archived, the running ones first.
func (c Contents) ImageUses(ctx context.Context, name string, history revision.History) (uses []ImageUse, warnings []string, _ error) {
	for _, rev := range history.Live() {
		images, warning, err := c.Images(ctx, rev)
		if err != nil {
			return nil, nil, err
		}
		if warning != "" {
			warnings = append(warnings, warning)
		}
		state := ImageRunning
		if history.Candidates().Has(rev) {
			state = ImagePending
		}
		for _, image := range images {
			if !slices.ContainsFunc(uses, func(use ImageUse) bool { return use.Image == image }) {
				uses = append(uses, ImageUse{name, rev.Spec.Revision, revision.Version(rev), state, image})
			}
		}
	}
	return uses, warnings, nil
}
