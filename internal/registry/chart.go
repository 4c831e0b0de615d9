package registry

import (
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/chart"
)

// The media types by which Helm keeps a chart in a registry.
const (
	ChartConfigType types.MediaType = "application/vnd.cncf.helm.config.v1+json"
	ChartLayerType  types.MediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// legacyChartLayerType is what Helm pushed before 3.7.
	legacyChartLayerType types.MediaType = "application/tar+gzip"
)

// IsChart reports whether the image is one that helm push has made.
func (i *Image) IsChart() bool {
	manifest, err := i.image.Manifest()
	return err == nil && manifest.Config.MediaType == ChartConfigType
}

// chartArchive returns the archive of an image that is a chart, and nil for any other. It asks for room first.
func (i *Image) chartArchive(room func(bytes int64) error) (archive []byte, err error) {
	defer func() { err = explain("pulling", i.ref, err) }()
	manifest, err := i.image.Manifest()
	if err != nil || manifest.Config.MediaType != ChartConfigType {
		return nil, err
	}
	at := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool {
		return layer.MediaType == ChartLayerType || layer.MediaType == legacyChartLayerType
	})
	if at < 0 {
		return nil, unusable("it is a chart with no layer of the type %s; push it again with helm push", ChartLayerType)
	}
	size := manifest.Layers[at].Size
	if size < 0 || size > chart.MaxArchiveBytes {
		return nil, unusable("the chart's archive is larger than %d MiB, which is the limit", chart.MaxArchiveBytes>>20)
	}
	if err := room(size); err != nil {
		return nil, err
	}
	layer, err := i.image.LayerByDigest(manifest.Layers[at].Digest)
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed() // It checks the size and the digest.
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
