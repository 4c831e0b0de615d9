package applier

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/internal/store"
)

// StoreLabel is on every Secret of the manifest store.
const StoreLabel = store.Label

// Store holds bundles, configs and the manifests that are too large or too secret to be inline.
type Store = store.Store

// NewStore opens the store in a namespace. The client must not read Secrets from a cache.
func NewStore(c client.Client, namespace string) *Store { return store.New(c, namespace) }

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

// ConfigOf returns the config that a revision was rendered with.
func ConfigOf(ctx context.Context, contents *Store, rev *v1.ClusterExtensionRevision) (config Config, err error) {
	config = Config{CollisionProtection: rev.Spec.CollisionProtection, CreateNamespace: rev.Spec.Source.CreateNamespace, UserRoles: rev.Spec.Source.UserRoles}
	if ref := rev.Spec.Source.Config; ref.Name != "" {
		if config.Inline, err = contents.Get(ctx, ref); err != nil {
			return config, fmt.Errorf("the config of revision %d: %w", rev.Spec.Revision, err)
		}
	}
	return config, nil
}

// contentRefs returns all that a revision has in the store.
func contentRefs(rev *v1.ClusterExtensionRevision) []v1.ContentRef {
	var refs []v1.ContentRef
	for _, ref := range []v1.ContentRef{rev.Spec.Source.Bundle, rev.Spec.Source.Config} {
		if ref.Name != "" {
			refs = append(refs, ref)
		}
	}
	for _, phase := range rev.Spec.Phases {
		for _, entry := range phase.Objects {
			if entry.Ref != nil {
				refs = append(refs, entry.Ref.ContentRef)
			}
		}
	}
	return refs
}
