// Package store keeps encoded catalog indexes in the cluster, where the command line
// and a restarted controller find them without a registry.
package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Label is on the ConfigMaps that hold an index, with the name of its catalog.
const Label = "olm.operatorframework.io/catalog-index"

const (
	dataKey = "index"
	// partSize leaves room below a ConfigMap's limit of 1 MiB.
	partSize = 900 << 10
)

// Cluster keeps indexes in immutable ConfigMaps, named after their content and owned by their ClusterCatalog.
type Cluster struct {
	// Reader must not be a cache.
	Reader    client.Reader
	Writer    client.Writer
	Namespace string
}

// Save creates the parts of the index that are not there yet.
func (c Cluster) Save(ctx context.Context, owner *v1.ClusterCatalog, encoded []byte) (*v1.CatalogIndex, error) {
	existing, err := c.parts(ctx, owner.Name)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	location := &v1.CatalogIndex{Namespace: c.Namespace, Digest: fmt.Sprintf("sha256:%x", sum)}
	for part := range slices.Chunk(encoded, partSize) {
		name := fmt.Sprintf("catalog-%s-%x-%d", owner.Name, sum[:6], len(location.ConfigMaps))
		location.ConfigMaps = append(location.ConfigMaps, name)
		if slices.ContainsFunc(existing, func(m *metav1.PartialObjectMetadata) bool { return m.Name == name }) {
			continue
		}
		err := c.Writer.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: c.Namespace, Name: name, Labels: map[string]string{Label: owner.Name},
				OwnerReferences: []metav1.OwnerReference{{
					APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterCatalogKind, Name: owner.Name, UID: owner.UID,
				}},
			},
			Immutable:  new(true),
			BinaryData: map[string][]byte{dataKey: part},
		})
		if client.IgnoreAlreadyExists(err) != nil {
			return nil, fmt.Errorf("saving the index in ConfigMap %s/%s: %w", c.Namespace, name, err)
		}
	}
	return location, nil
}

// Prune deletes the catalog's parts that its status does not name.
func (c Cluster) Prune(ctx context.Context, owner *v1.ClusterCatalog) error {
	existing, err := c.parts(ctx, owner.Name)
	if err != nil {
		return err
	}
	for _, part := range existing {
		if owner.Status.Index != nil && slices.Contains(owner.Status.Index.ConfigMaps, part.Name) {
			continue
		}
		if err := guard.RemoveRecord(ctx, c.Writer, part); err != nil {
			return fmt.Errorf("deleting an old index: %w", err)
		}
	}
	return nil
}

func (c Cluster) parts(ctx context.Context, owner string) ([]*metav1.PartialObjectMetadata, error) {
	return kube.ListMetadata(ctx, c.Reader, corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		client.InNamespace(c.Namespace), client.MatchingLabels{Label: owner})
}

// Fetch reads a catalog's index from the cluster: all of it, unless there is a query for catalog.Decode.
func Fetch(
	ctx context.Context, reader client.Reader, owner *v1.ClusterCatalog, query string,
) (index *catalog.Index, encoded []byte, err error) {
	location := owner.Status.Index
	if location == nil {
		return nil, nil, catalog.NotServing(owner)
	}
	parts := make([][]byte, len(location.ConfigMaps))
	var group errgroup.Group
	for i, name := range location.ConfigMaps {
		group.Go(func() error {
			var part corev1.ConfigMap
			err := reader.Get(ctx, client.ObjectKey{Namespace: location.Namespace, Name: name}, &part)
			parts[i] = part.BinaryData[dataKey]
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, fmt.Errorf("reading its index: %w", err)
	}
	encoded = slices.Concat(parts...)
	if fmt.Sprintf("sha256:%x", sha256.Sum256(encoded)) != location.Digest {
		return nil, nil, fmt.Errorf("its index is damaged; delete the ConfigMaps %v in %s to have it saved again",
			location.ConfigMaps, location.Namespace)
	}
	index, err = catalog.Decode(encoded, query)
	return index, encoded, err
}
