package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// IsFolder reports whether a folder holds a chart.
func IsFolder(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, metadataFile))
	return err == nil
}

// PackFolder returns the archive of the chart in a folder, without what .helmignore names.
// Unlike Helm it follows no link out of the folder, by which a chart could read its user's files.
func PackFolder(dir string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f := folder{root: root, rules: ignore.Empty(), files: bundle.Files{}}
	if text, err := root.ReadFile(ignore.HelmIgnore); err == nil {
		if f.rules, err = ignore.Parse(bytes.NewReader(text)); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, ignore.HelmIgnore), err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f.rules.AddDefaults()
	if err := f.read("."); err != nil {
		return nil, fmt.Errorf("reading %s: %w", dir, err)
	}
	return Pack(f.files)
}

type folder struct {
	root  *os.Root
	rules *ignore.Rules
	tally bundle.Tally
	files bundle.Files
}

func (f *folder) read(dir string) error {
	entries, err := fs.ReadDir(f.root.FS(), dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := f.add(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) add(name string) error {
	info, err := f.root.Stat(name)
	if err != nil {
		if link, linkErr := f.root.Lstat(name); linkErr == nil && f.rules.Ignore(name, link) {
			return nil
		}
		return fmt.Errorf("%s: a link must be relative and lead to something else inside the chart's folder; "+
			"copy its target there, or give the archive that helm package makes: %w", name, err)
	}
	if f.rules.Ignore(name, info) {
		return nil
	}
	if err := f.tally.Admit(name, info.Size()); err != nil {
		return fmt.Errorf("%w; name in .helmignore what is not part of the chart", err)
	}
	switch {
	case info.IsDir():
		return f.read(name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; remove it, or name it in .helmignore", name)
	}
	f.files[name], err = f.root.ReadFile(name)
	return err
}

// Pack returns the archive of a chart's files, whose paths are such as Chart.yaml. Equal files give equal bytes.
func Pack(files bundle.Files) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(files[name]))}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), zipper.Close())
	return archive.Bytes(), err
}
