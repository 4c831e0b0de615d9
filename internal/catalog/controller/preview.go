package controller

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/resolve"
)

// Preview returns the bundle that the controller would pick, whether or not its dependencies are met.
func Preview(filter *v1.CatalogFilter, catalogs []catalog.Listed, known resolve.Known) (resolve.Result, error) {
	d, err := decide(filter, catalogs, known)
	return d.Result, err
}
