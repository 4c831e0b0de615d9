package registry

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	containerv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// PushChart stores a chart's archive as helm push does, under "repository:version", and returns its digest.
func (r *Registry) PushChart(ctx context.Context, repository, version string, archive []byte) (string, error) {
	tag, err := name.NewTag(r.Address + "/" + repository + ":" + strings.ReplaceAll(version, "+", "_"))
	if err != nil {
		return "", err
	}
	metadata, err := json.Marshal(map[string]string{
		"apiVersion": "v2", "name": repository[strings.LastIndex(repository, "/")+1:], "version": version,
	})
	if err != nil {
		return "", err
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithTransport(directTransport{r.content})}
	var parts []containerv1.Descriptor
	for _, blob := range []containerv1.Layer{
		static.NewLayer(metadata, "application/vnd.cncf.helm.config.v1+json"),
		static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"),
	} {
		if err := remote.WriteLayer(tag.Context(), blob, options...); err != nil {
			return "", err
		}
		part, err := partial.Descriptor(blob)
		if err != nil {
			return "", err
		}
		parts = append(parts, *part)
	}
	manifest, err := json.Marshal(containerv1.Manifest{SchemaVersion: 2, Config: parts[0], Layers: parts[1:]})
	if err != nil {
		return "", err
	}
	digest, _ := static.NewLayer(manifest, "").Digest() // It reads from memory.
	return digest.String(), remote.Put(tag, rawManifest(manifest), options...)
}

// rawManifest has no mediaType field, as Helm's has none.
type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)        { return m, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
