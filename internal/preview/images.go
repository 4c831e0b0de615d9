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
	// Env is called only for such a user.
	Env func() (Env, error)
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

// images returns, sorted, the images that a revision's objects and hooks name.
// For a user who may not read its workloads, it renders them again.
func (c Contents) images(ctx context.Context, live *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision) ([]string, error) {
	imagesIn := bundle.ImagesIn
	if rev.Spec.Source.MediaType == v1.MediaTypeRegistry {
		imagesIn = bundle.PodImages // A CSV's annotations reach its pods, and name images that nothing runs.
	}
	read := func(rev *v1.ClusterExtensionRevision, leaveOut func(v1.PhaseObject) bool) ([]string, error) {
		rendered, err := extension.Load(ctx, c.Store, leavingOut(rev, leaveOut))
		return imagesIn(rendered.Objects...), err
	}
	holdsData := func(entry v1.PhaseObject) bool {
		key, _ := keyOf(entry)
		return key.Kind == bundle.KindCRD || key.Kind == "Secret"
	}
	images, err := read(rev, holdsData)
	if !apierrors.IsForbidden(err) {
		return images, err
	}
	hidesPods := slices.ContainsFunc(revision.EntriesAndHooks(rev), func(entry v1.PhaseObject) bool {
		return isStored(entry) && revision.MakesPods(entry.Ref.Target.GroupKind())
	})
	if !hidesPods {
		return read(rev, isStored)
	}
	again, err := c.redraft(ctx, live, history, revision.ContentOf(rev))
	if err != nil {
		return nil, fmt.Errorf("%s has workloads that you may not read, and cannot be rendered again: %w", rev.Name, err)
	}
	return read(again, holdsData)
}

func (c Contents) redraft(
	ctx context.Context, live *v1.ClusterExtension, history revision.History, content revision.Content,
) (*v1.ClusterExtensionRevision, error) {
	env, err := c.Env()
	if err != nil {
		return nil, err
	}
	d, _ := env.decide(ctx, live, history) // What is wrong with the next change does not matter here.
	return extension.Redraft(ctx, d.facts, nil, content)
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
func (c Contents) ImageUses(ctx context.Context, live *v1.ClusterExtension, history revision.History) (uses []ImageUse, _ error) {
	for _, rev := range history.Live() {
		images, err := c.images(ctx, live, history, rev)
		if err != nil {
			return uses, err
		}
		state := ImageRunning
		if history.Candidates().Has(rev) {
			state = ImagePending
		}
		for _, image := range images {
			if !slices.ContainsFunc(uses, func(use ImageUse) bool { return use.Image == image }) {
				uses = append(uses, ImageUse{live.Name, rev.Spec.Revision, revision.Version(rev), state, image})
			}
		}
	}
	if noted := extension.InstalledOf(live); noted != nil && history.Live().WithBundle(noted.Digest()) == nil {
		return uses, fmt.Errorf("it runs %s, which has no revision", noted.Version)
	}
	return uses, nil
}
