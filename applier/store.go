package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/internal/store"
	"github.com/revisor-k8s/revisor/revision"
)

// StoreLabel is on every Secret of the manifest store.
const StoreLabel = store.Label

// Store holds bundles, configs and the manifests that are too large or too secret to be inline.
type Store = store.Store

// NewStore opens the store in a namespace. The client must not read Secrets from a cache.
func NewStore(c client.Client, namespace string) *Store { return store.New(c, namespace) }

// IsDamaged reports whether an error means that stored content is missing or altered.
func IsDamaged(err error) bool { return errors.Is(err, store.ErrDamaged) }

// RefTo returns where an extension's content is, or would be, stored.
func RefTo(extension string, content []byte) v1.ContentRef { return store.RefTo(extension, content) }

// Manifest returns the object of a phase's entry, from the store if it is not inline.
func Manifest(ctx context.Context, contents *Store, entry v1.PhaseObject) (*unstructured.Unstructured, error) {
	var raw []byte
	if entry.Ref != nil {
		var err error
		if raw, err = contents.Get(ctx, entry.Ref.ContentRef); err != nil {
			return nil, err
		}
	} else if entry.Object != nil {
		raw = entry.Object.Raw
	}
	object := &unstructured.Unstructured{}
	// The object's own UnmarshalJSON would read it three times.
	if err := kjson.Unmarshal(raw, &object.Object); err != nil {
		return nil, fmt.Errorf("reading a manifest: %w", err)
	}
	if object.GetKind() == "" {
		return nil, errors.New("reading a manifest: it has no kind")
	}
	return object, nil
}

// InstallOptionsOf returns the part of a revision's config that is not in the store.
func InstallOptionsOf(rev *v1.ClusterExtensionRevision) Config {
	return Config{
		CollisionProtection: rev.Spec.CollisionProtection,
		CreateNamespace:     rev.Spec.Source.CreateNamespace,
		UserRoles:           rev.Spec.Source.UserRoles,
	}
}

// ConfigOf returns the config that a revision was rendered with.
func ConfigOf(ctx context.Context, contents *Store, rev *v1.ClusterExtensionRevision) (config Config, err error) {
	config = InstallOptionsOf(rev)
	if ref := rev.Spec.Source.Config; ref.Name != "" {
		if config.Inline, err = contents.Get(ctx, ref); err != nil {
			return config, fmt.Errorf("the config of revision %d: %w", rev.Spec.Revision, err)
		}
	}
	if ref := rev.Spec.Source.Values; ref.Name != "" {
		if config.Values, err = contents.Get(ctx, ref); err != nil {
			return config, fmt.Errorf("the values of revision %d: %w", rev.Spec.Revision, err)
		}
	}
	return config, nil
}

// ContentRefs returns all that some revisions have in the store.
func ContentRefs(revisions ...*v1.ClusterExtensionRevision) (refs []v1.ContentRef) {
	for _, rev := range revisions {
		refs = append(refs, rev.Spec.Source.Bundle, rev.Spec.Source.Config, rev.Spec.Source.Values, rev.Spec.Source.Output)
		for _, entry := range revision.EntriesAndHooks(rev) {
			if entry.Ref != nil {
				refs = append(refs, entry.Ref.ContentRef)
			}
		}
	}
	return slices.DeleteFunc(refs, func(ref v1.ContentRef) bool { return ref.Name == "" })
}
