package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// catalogs returns the enabled catalogs, or those of them that are named.
func (c *cluster) catalogs(ctx context.Context, search string, names ...string) ([]catalog.Listed, error) {
	all, err := c.Catalogs(ctx, search, names...)
	all = slices.DeleteFunc(all, func(listed catalog.Listed) bool { return !catalog.Enabled(listed.ClusterCatalog) })
	for _, name := range names {
		if err == nil && !slices.ContainsFunc(all, func(listed catalog.Listed) bool { return listed.Name == name }) {
			return nil, fmt.Errorf("there is no available catalog %q; \"kubectl get clustercatalogs.%s\" shows those there are", name, v1.GroupVersion.Group)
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
