package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Limits on a bundle's manifests and metadata. The largest real bundles have a few MiB in under 100 files.
const (
	MaxBytes = 64 << 20
	MaxFiles = 5000
)

const (
	manifestsDir = "manifests"
	metadataDir  = "metadata"
)

// Files are a bundle's files by path, such as "manifests/x.yaml" and "metadata/annotations.yaml".
type Files map[string][]byte

// Holds reports whether a clean, relative path is part of a bundle. Hidden files are not.
func Holds(path string) bool {
	top, _, _ := strings.Cut(path, "/")
	return (top == manifestsDir || top == metadataDir) && !strings.Contains(path, "/.")
}

// A Budget counts a bundle's files against the limits, before they are read.
type Budget struct {
	files int
	bytes int64
}

// Admit counts one file.
func (b *Budget) Admit(path string, size int64) error {
	if b.files++; b.files > MaxFiles {
		return fmt.Errorf("%s: the bundle has more than %d files, which is the limit", path, MaxFiles)
	}
	if size > MaxBytes-b.bytes {
		return fmt.Errorf("%s: the bundle's files come to more than %d MiB, which is the limit", path, MaxBytes>>20)
	}
	b.bytes += size
	return nil
}

// ReadDir reads the bundle in a folder. It follows no link out of that folder.
func ReadDir(dir string) (Files, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the bundle folder: %w", err)
	}
	defer root.Close()

	files := Files{}
	var budget Budget
	read := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !Holds(path):
			return fs.SkipDir
		case entry.IsDir() || !Holds(path):
			return nil
		}
		info, err := root.Stat(path)
		if err != nil {
			return fmt.Errorf("%s: a link must be relative and lead to a file inside the bundle folder: %w", path, err)
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; remove it", path)
		}
		if err := budget.Admit(path, info.Size()); err != nil {
			return err
		}
		files[path], err = root.ReadFile(path)
		return err
	}
	for _, top := range []string{manifestsDir, metadataDir} {
		if _, err := root.Lstat(top); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := fs.WalkDir(root.FS(), top, read); err != nil {
			return nil, fmt.Errorf("reading %s: %w", dir, err)
		}
	}
	return files, nil
}
