package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// AddChart adds a chart, or an image of plain manifests. A chart that no registry has is packed as helm push would.
func (v *Inventory) AddChart(ctx context.Context, chart registry.PulledChart) error {
	if !registry.ChartName(chart.Reference).IsIndexed() {
		v.add(Image{Name: chart.Reference, pinned: chart.Image})
		return nil
	}
	reference, pinned, err := v.Client.InRegistry(ctx, chart.Image)
	if err != nil {
		v.warnings = append(v.warnings, "the chart is taken as an archive, with no signature: "+err.Error())
	}
	if pinned != "" {
		v.add(Image{Name: reference, Role: MovedChart, pinned: pinned})
		return nil
	}
	packed, err := packChart(chart)
	name := registry.ChartName(strings.ToLower(registry.Scope(chart.Reference))).Reference(chart.Version)
	v.add(Image{Name: name, Role: PackedChart, built: packed})
	return err
}

func packChart(chart registry.PulledChart) (v1.Image, error) {
	config, err := json.Marshal(map[string]string{"apiVersion": "v2", "name": chart.Package, "version": chart.Version})
	if err != nil {
		return nil, err
	}
	return partial.CompressedToImage(packedChart{config: config, archive: chart.Chart})
}

// packedChart has no date in it, so the same archive always gets the same digest.
type packedChart struct{ config, archive []byte }

func (p packedChart) RawConfigFile() ([]byte, error)      { return p.config, nil }
func (p packedChart) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (p packedChart) RawManifest() ([]byte, error) {
	return json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: describe(p.config, registry.ChartConfigType),
		Layers: []v1.Descriptor{describe(p.archive, registry.ChartLayerType)},
	})
}

func (p packedChart) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for mediaType, content := range map[types.MediaType][]byte{
		registry.ChartConfigType: p.config, registry.ChartLayerType: p.archive,
	} {
		if describe(content, mediaType).Digest == digest {
			return static.NewLayer(content, mediaType), nil
		}
	}
	return nil, fmt.Errorf("the chart has no part %s", digest)
}

func describe(content []byte, mediaType types.MediaType) v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(content)) // Memory can always be read.
	return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}
}
