package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/revisor-k8s/revisor/internal/catalog"
)

// Disk keeps one index for each catalog under a cache folder. A file is the image's name, a newline, and the encoded index.
// The zero value keeps nothing.
type Disk struct{ CachePath string }

func (d Disk) path(name string) string {
	return filepath.Join(d.CachePath, "catalogs", fmt.Sprintf("v%d", catalog.FormatVersion), name)
}

// Load returns the named catalog's encoded index if it is that of the image, else nil.
func (d Disk) Load(name, image string) []byte {
	if d.CachePath == "" {
		return nil
	}
	data, err := os.ReadFile(d.path(name))
	encoded, found := bytes.CutPrefix(data, []byte(image+"\n"))
	if err != nil || !found {
		return nil
	}
	return encoded
}

// Save replaces the named catalog's index. A file that a crash cuts short fails the index's own checksum.
func (d Disk) Save(name, image string, encoded []byte) error {
	if d.CachePath == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(d.path(name)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.path(name), append([]byte(image+"\n"), encoded...), 0o600)
}

// Remove deletes the named catalog's index, if there is one.
func (d Disk) Remove(name string) error {
	if d.CachePath == "" {
		return nil
	}
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
