package mirror

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// The annotations of the entries in a layout's index.
const (
	nameAnnotation    = "org.opencontainers.image.ref.name"
	roleAnnotation    = "olm.operatorframework.io/role"
	subjectAnnotation = "olm.operatorframework.io/attached-to"
)

const (
	layoutMarker = "oci-layout"
	layoutIndex  = "index.json"
	// layoutPartial holds what is being written, so that a file in its place is always whole.
	layoutPartial = ".partial"
)

// A Layout is an OCI image layout on disk: a Source and a Destination. Its index names each image as its origin does,
// and takes in new ones only once all of them have arrived.
type Layout struct {
	dir string

	mutex   sync.Mutex
	entries map[string]v1.Descriptor // by name
}

// IsLayout reports whether a folder is a Layout.
func IsLayout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, layoutMarker))
	return err == nil
}

// CreateLayout opens a Layout for writing, and makes it if need be.
func CreateLayout(dir string) (*Layout, error) {
	if others, _ := os.ReadDir(dir); len(others) > 0 && !IsLayout(dir) && (len(others) > 1 || others[0].Name() != "lost+found") {
		return nil, fmt.Errorf("%s holds other files; name a new or empty folder, or one that an earlier mirror wrote", dir)
	}
	partial := filepath.Join(dir, layoutPartial)
	if err := cmp.Or(os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, layoutMarker), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644),
		os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return nil, err
	}
	layout, err := OpenLayout(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return &Layout{dir: dir, entries: map[string]v1.Descriptor{}}, nil
	}
	return layout, err
}

// OpenLayout opens a Layout for reading.
func OpenLayout(dir string) (*Layout, error) {
	raw, err := os.ReadFile(filepath.Join(dir, layoutIndex))
	if err != nil {
		return nil, fmt.Errorf("%s is unfinished; run the mirror that wrote it again: %w", dir, err)
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; copy the folder again: %w", filepath.Join(dir, layoutIndex), err)
	}
	layout := &Layout{dir: dir, entries: map[string]v1.Descriptor{}}
	for _, entry := range index.Manifests {
		name := entry.Annotations[nameAnnotation]
		if !strings.Contains(name, "/") {
			return nil, fmt.Errorf(`%s does not say where %s comes from; use a folder that "revisor mirror" wrote`, dir,
				entry.Digest)
		}
		layout.entries[name] = entry
	}
	return layout, nil
}

// AddLayout adds the images that a Layout holds.
func (v *Inventory) AddLayout(l *Layout) {
	for name, entry := range l.entries {
		if entry.Annotations[subjectAnnotation] == "" {
			v.add(Image{Name: name, Role: Role(entry.Annotations[roleAnnotation])})
		}
	}
}

func (l *Layout) find(ctx context.Context, image Image) (registry.Store, registry.Manifest, error) {
	repository, _, err := split(image.Name)
	if err != nil {
		return nil, registry.Manifest{}, err
	}
	from := layoutRepository{l, repository}
	manifest, err := from.Manifest(ctx, l.entries[image.Name])
	return from, manifest, err
}

func (l *Layout) open(_ context.Context, repository string) (writer, error) {
	return layoutRepository{l, repository}, nil
}

func (l *Layout) finish(images []Copied) error {
	for _, image := range images {
		l.list(image.Name(), image.Manifest, roleAnnotation, string(image.Role))
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{}}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		index.Manifests = append(index.Manifests, l.entries[name])
	}
	raw, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	return cmp.Or(l.write(filepath.Join(l.dir, layoutIndex), bytes.NewReader(raw)),
		os.RemoveAll(filepath.Join(l.dir, layoutPartial)))
}

func (l *Layout) list(name string, entry v1.Descriptor, key, value string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	entry.Annotations = map[string]string{nameAnnotation: name}
	if value != "" {
		entry.Annotations[key] = value
	}
	l.entries[name] = entry
}

func (l *Layout) write(path string, content io.Reader) error {
	file, err := os.CreateTemp(filepath.Join(l.dir, layoutPartial), "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_ = file.Chmod(0o644) // The drives that cross an air gap often have no modes.
	_, err = io.Copy(file, content)
	if err := cmp.Or(err, file.Sync(), file.Close(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// layoutRepository is a Layout as the images of one repository see it: blobs are shared, and attachments are not.
type layoutRepository struct {
	*Layout
	repository string
}

func (l *Layout) pathOf(digest v1.Hash) string {
	return filepath.Join(l.dir, "blobs", digest.Algorithm, digest.Hex)
}

func (l *Layout) Blob(_ context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	file, err := os.Open(l.pathOf(blob.Digest))
	if err != nil {
		return nil, fmt.Errorf("%w; copy the whole folder again", err)
	}
	return file, nil
}

func (l *Layout) Manifest(ctx context.Context, descriptor v1.Descriptor) (registry.Manifest, error) {
	content, err := l.Blob(ctx, descriptor)
	if err != nil {
		return registry.Manifest{}, err
	}
	defer content.Close()
	raw, err := io.ReadAll(checked(content, descriptor, func(int) {}))
	return registry.Manifest{
		Descriptor: v1.Descriptor{MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size},
		Raw:        raw,
	}, err
}

func (l layoutRepository) Lookup(ctx context.Context, tag string) (manifest registry.Manifest, found bool, err error) {
	entry, found := l.entries[join(l.repository, tag)]
	if found {
		manifest, err = l.Manifest(ctx, entry)
	}
	return manifest, found && err == nil, err
}

func (l layoutRepository) Referrers(_ context.Context, subject v1.Hash) (listed []v1.Descriptor, _ error) {
	for name, entry := range l.entries {
		if strings.Contains(name, "@") && entry.Annotations[subjectAnnotation] == join(l.repository, subject.String()) {
			listed = append(listed, entry)
		}
	}
	return listed, nil
}

func (l *Layout) PutBlob(_ context.Context, blob v1.Descriptor, open func() (io.ReadCloser, error)) error {
	// A file is read again, not judged by its size, so that another run mends one that has rotted.
	if old, err := os.Open(l.pathOf(blob.Digest)); err == nil {
		_, err = io.Copy(io.Discard, checked(old, blob, func(int) {}))
		_ = old.Close()
		if err == nil {
			return nil
		}
	}
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	return l.write(l.pathOf(blob.Digest), content)
}

func (l *Layout) PutManifest(ctx context.Context, manifest registry.Manifest, _ string) error {
	return l.PutBlob(ctx, manifest.Descriptor,
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(manifest.Raw)), nil })
}

func (l layoutRepository) Attach(ctx context.Context, subject v1.Hash, attachment registry.Attachment) error {
	name := join(l.repository, cmp.Or(attachment.Tag, attachment.Digest.String()))
	l.list(name, attachment.Descriptor, subjectAnnotation, l.repository+"@"+subject.String())
	return l.PutManifest(ctx, attachment.Manifest, "")
}
