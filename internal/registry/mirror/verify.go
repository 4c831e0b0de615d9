package mirror

import (
	"context"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// VerifyLayout holds the bundles and catalogs that were added from a Layout to the signature policy, by the signatures
// that lie beside them. The operators' own images are the nodes' to judge.
func (v *Inventory) VerifyLayout(ctx context.Context, l *Layout) error {
	index, err := layout.ImageIndexFromPath(l.dir)
	if err != nil {
		return err
	}
	for _, image := range v.Images() {
		repository, _, err := split(image.Name)
		if err != nil {
			return err
		}
		entry := l.entries[image.Name]
		err = v.Client.VerifyCopy(ctx, image.Name, layoutRepository{l, repository}, index, entry)
		switch refused := errors.Is(err, signature.ErrRefused); {
		case refused && image.Role == TrimmedCatalog:
			v.warnings = append(v.warnings, "the trimmed catalog "+image.Name+" is new, so nobody has signed it")
		case refused && image.Role == "" && !isInstallable(image.Name, index, entry):
		case err != nil:
			return err
		}
	}
	return nil
}

// isInstallable reports whether an image is a bundle, a chart or a catalog. It goes by the content, since the index is
// not signed, and is true in doubt.
func isInstallable(name string, index v1.ImageIndex, entry v1.Descriptor) bool {
	image, err := registry.OpenCopy(name, index, entry)
	if err != nil {
		return true
	}
	if isCatalog, err := image.IsCatalog(); isCatalog || err != nil || image.IsChart() {
		return true
	}
	files, err := image.BundleFiles()
	if err != nil {
		return !errors.Is(err, registry.ErrUnusable)
	}
	_, err = bundle.Parse(files)
	return err == nil
}
