package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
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

// ReadDir reads the bundle in a folder. It follows no link out of that folder.
func ReadDir(dir string) (Files, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the bundle folder: %w", err)
	}
	defer root.Close()

	files := Files{}
	var tally Tally
	read := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !Holds(path):
			return fs.SkipDir
		case entry.IsDir() || !Holds(path):
			return nil
		}
		files[path], err = readFile(root, path, &tally)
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

func readFile(root *os.Root, path string, tally *Tally) ([]byte, error) {
	info, err := root.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%s: a link must be relative and lead to a file inside the bundle folder: %w", path, err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; remove it", path)
	}
	if err := tally.Admit(path, info.Size()); err != nil {
		return nil, err
	}
	return root.ReadFile(path)
}

// under returns the files in one of the two folders.
func (f Files) under(dir string) Files {
	files := maps.Clone(f)
	maps.DeleteFunc(files, func(path string, _ []byte) bool { return !Holds(path) || !strings.HasPrefix(path, dir+"/") })
	return files
}
