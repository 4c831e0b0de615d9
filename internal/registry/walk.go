package registry

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	maxPathLength  = 4096
)

// Limits bound the work of one Walk. They count all that the layers hold, wanted or not.
type Limits struct {
	CompressedBytes int64
	UnpackedBytes   int64
	Entries         int
}

// A File is a regular file or a link in an image.
type File struct {
	// Path is clean and relative to the image's root.
	Path string
	// Link is what a symbolic or hard link points to, in the form of Path. It is empty for a regular file.
	Link string
	Size int64
	// Content can be read until the visit returns.
	Content io.Reader
}

// Walk streams the files of the image's flattened file system, top layer first, and
// touches no disk. A path is visited again only if one layer holds it twice; the later
// one counts. Content is known to match its digest only once Walk returns nil.
func (i *Image) Walk(limits Limits, visit func(File) error) error {
	w := walker{limits: limits, visit: visit, above: map[pathKey]cover{}}
	return explain("pulling", i.ref, w.walk(i.image))
}

// A cover says what an upper layer hides at a path.
type cover uint8

const (
	coversPath cover = 1 << iota
	coversChildren
)

// A pathKey stands for a path, so that long ones cost no more memory than short ones.
type pathKey [sha256.Size224]byte

func keyOf(name string) pathKey { return sha256.Sum224([]byte(name)) }

type walker struct {
	limits   Limits
	visit    func(File) error
	above    map[pathKey]cover
	entries  int
	unpacked int64
}

func (w *walker) walk(image v1.Image) error {
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	remaining := w.limits.CompressedBytes
	for _, layer := range manifest.Layers {
		if layer.Size < 0 || layer.Size > remaining {
			return unusable("the image is larger than %d MiB, which is the limit; check that it is the right image",
				w.limits.CompressedBytes>>20)
		}
		remaining -= layer.Size
	}
	for _, descriptor := range slices.Backward(manifest.Layers) {
		layer, err := image.LayerByDigest(descriptor.Digest)
		if err == nil {
			err = w.walkLayer(layer)
		}
		if errors.Is(err, tar.ErrHeader) {
			return fmt.Errorf("layer %s (%s) is not a tar archive; check that it is the right image", descriptor.Digest,
				descriptor.MediaType)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) walkLayer(layer v1.Layer) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	metered := meter{stream, w}

	// A layer's whiteouts hide only what is below it, so they take effect afterwards.
	covers := map[pathKey]cover{}
	archive := tar.NewReader(metered)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := w.walkEntry(header, archive, covers); err != nil {
			return err
		}
	}
	for key, cover := range covers {
		w.above[key] |= cover
	}
	_, err = io.Copy(io.Discard, metered) // the digest is checked at the very end
	return err
}

func (w *walker) walkEntry(header *tar.Header, content io.Reader, covers map[pathKey]cover) error {
	if w.entries++; w.entries > w.limits.Entries {
		return unusable("the image has more than %d files, which is the limit; check that it is the right image",
			w.limits.Entries)
	}
	if header.Size > w.limits.UnpackedBytes-w.unpacked {
		return w.tooLarge()
	}
	if len(header.Name) > maxPathLength {
		return unusable("the path %.60q… is longer than %d bytes, which is the limit", header.Name, maxPathLength)
	}
	name := path.Clean(strings.TrimLeft(header.Name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return unusable("the path %q leads out of the image's root; build the image again without it", header.Name)
	}

	switch dir, base := path.Dir(name), path.Base(name); {
	case base == opaqueMarker:
		covers[keyOf(dir)] |= coversChildren
		return nil
	case strings.HasPrefix(base, whiteoutPrefix):
		covers[keyOf(path.Join(dir, strings.TrimPrefix(base, whiteoutPrefix)))] |= coversPath | coversChildren
		return nil
	case header.Typeflag == tar.TypeDir:
		covers[keyOf(name)] |= coversPath
		return nil
	case w.hidden(name):
		return nil
	}
	covers[keyOf(name)] |= coversPath | coversChildren

	file := File{Path: name, Size: header.Size, Content: content}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
	case tar.TypeSymlink, tar.TypeLink:
		target := header.Linkname
		if header.Typeflag == tar.TypeSymlink && !path.IsAbs(target) {
			target = path.Dir(name) + "/" + target
		}
		// As in a container, ".." at the root stays at the root.
		file.Link = path.Clean("." + path.Clean("/"+target))
	default:
		return nil
	}
	return w.visit(file)
}

func (w *walker) hidden(name string) bool {
	if len(w.above) == 0 {
		return false
	}
	if w.above[keyOf(name)]&coversPath != 0 {
		return true
	}
	for name != "." {
		name = path.Dir(name)
		if w.above[keyOf(name)]&coversChildren != 0 {
			return true
		}
	}
	return false
}

func (w *walker) tooLarge() error {
	return unusable("the image unpacks to more than %d MiB, which is the limit; check that it is the right image",
		w.limits.UnpackedBytes>>20)
}

// A meter counts a layer's bytes against the limit.
type meter struct {
	stream io.Reader
	walker *walker
}

func (m meter) Read(buffer []byte) (int, error) {
	n, err := m.stream.Read(buffer)
	m.walker.unpacked += int64(n)
	if m.walker.unpacked > m.walker.limits.UnpackedBytes {
		return 0, m.walker.tooLarge()
	}
	return n, err
}
