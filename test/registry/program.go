package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	containerv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// PushProgram stores an image "repository:tag" that runs a static binary for linux/amd64, as a user that is not root.
func (r *Registry) PushProgram(ctx context.Context, image, binary string, args ...string) error {
	reference, err := name.ParseReference(r.Address + "/" + image)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: filepath.Base(binary), Mode: 0o755, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = writer.Write(content)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	packed, err := mutate.ConfigFile(empty.Image, &containerv1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: containerv1.RootFS{Type: "layers"},
		Config: containerv1.Config{Entrypoint: append([]string{"/" + filepath.Base(binary)}, args...), User: "65535:65535"},
	})
	if err != nil {
		return err
	}
	// An emulated CPU is slow to unzip.
	if packed, err = mutate.AppendLayers(packed, static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer)); err != nil {
		return err
	}
	return remote.Write(reference, packed, remote.WithContext(ctx), remote.WithTransport(directTransport{r.content}))
}
