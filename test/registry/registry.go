// Package registry runs an OCI registry inside the test process.
package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	containerv1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/revisor-k8s/revisor/test/process"
)

// Registry speaks plain HTTP on loopback. It keeps its images and its address while it is stopped.
type Registry struct {
	// Address is the host:port that starts the names of its images.
	Address string

	content  http.Handler
	server   *http.Server
	requests atomic.Int64
}

// New starts an empty registry.
func New() (*Registry, error) {
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	r := &Registry{Address: address, content: ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)))}
	return r, r.Start()
}

// Start listens again after Stop.
func (r *Registry) Start() error {
	if r.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp", r.Address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute}
	r.server = server
	go func() { _ = server.Serve(listener) }() // It returns when Stop closes it.
	return nil
}

// Stop closes the port and every connection.
func (r *Registry) Stop() error {
	if r.server == nil {
		return nil
	}
	server := r.server
	r.server = nil
	return server.Close()
}

// ServeHTTP lets a test serve the same images in another way: with TLS, or behind a password.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	r.content.ServeHTTP(w, request)
}

// Requests counts the requests served so far, those of Push aside.
func (r *Registry) Requests() int64 { return r.requests.Load() }

// Push stores files as the image "repository:tag", even while the registry is stopped, and returns its digest.
func (r *Registry) Push(ctx context.Context, image string, files map[string][]byte, labels map[string]string) (string, error) {
	reference, err := name.ParseReference(r.Address + "/" + image)
	if err != nil {
		return "", err
	}
	packed, err := pack(files, labels)
	if err != nil {
		return "", err
	}
	if err := remote.Write(reference, packed, remote.WithContext(ctx), remote.WithTransport(directTransport{r.content})); err != nil {
		return "", err
	}
	digest, err := packed.Digest()
	return digest.String(), err
}

func pack(files map[string][]byte, labels map[string]string) (containerv1.Image, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err := writer.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(files[path]))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(files[path]); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	if err != nil {
		return nil, err
	}
	image, err := mutate.AppendLayers(empty.Image, layer)
	if err != nil {
		return nil, err
	}
	return mutate.Config(image, containerv1.Config{Labels: labels})
}

// directTransport calls a handler without a connection.
type directTransport struct{ handler http.Handler }

func (t directTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	served := request.Clone(request.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = request
	return response, nil
}
