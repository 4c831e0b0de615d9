package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// catalogs returns the enabled catalogs, or those of them that are named, with the indexes
// that the controller keeps in the cluster. So a command needs no registry, and no credentials for one.
func (c *cluster) catalogs(ctx context.Context, names ...string) ([]catalog.Listed, error) {
	all, err := c.allCatalogs(ctx, names...)
	all = slices.DeleteFunc(all, func(listed catalog.Listed) bool { return !catalog.Enabled(listed.ClusterCatalog) })
	for _, name := range names {
		if err == nil && !slices.ContainsFunc(all, func(listed catalog.Listed) bool { return listed.Name == name }) {
			return nil, fmt.Errorf("there is no available catalog %q; \"kubectl get clustercatalogs.%s\" shows those there are", name, v1.GroupVersion.Group)
		}
	}
	return all, err
}

// allCatalogs also returns those that are not enabled.
func (c *cluster) allCatalogs(ctx context.Context, names ...string) (all []catalog.Listed, _ error) {
	var list v1.ClusterCatalogList
	err := c.List(ctx, &list)
	for i := range list.Items {
		if listed := (catalog.Listed{ClusterCatalog: &list.Items[i]}); len(names) == 0 || slices.Contains(names, listed.Name) {
			listed.Index, _, listed.Problem = store.Fetch(ctx, c, listed.ClusterCatalog, c.sought)
			all = append(all, listed)
		}
	}
	return all, err
}

// readCatalog reads a folder or a file if there is one of that name, else an image.
func readCatalog(ctx context.Context, registry *registry.Client, location string) (*catalog.Index, error) {
	if _, err := os.Stat(location); errors.Is(err, os.ErrNotExist) && looksLikeImage(location) {
		return registry.PullCatalog(ctx, location)
	}
	return catalog.ReadPath(location)
}
