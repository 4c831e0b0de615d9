package bundle

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const kustomizeCure = "push what kubectl kustomize prints"

// ReadStream reads one file of plain manifests, which may be a pipe.
func ReadStream(name string, content io.Reader) (Files, error) {
	data, err := io.ReadAll(io.LimitReader(content, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return Files{name: data}, new(Tally).Admit(name, int64(len(data)))
}

// ReadPlainDir reads the manifests in a folder and below it, and names the other files. It follows no link out of
// that folder.
func ReadPlainDir(dir string) (files Files, warnings []string, _ error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()

	files = Files{}
	var tally Tally
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		base, shown := strings.ToLower(entry.Name()), filepath.Join(dir, name)
		isManifest := slices.Contains(manifestExtensions, path.Ext(base))
		switch hidden := strings.HasPrefix(base, "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		case strings.TrimSuffix(base, path.Ext(base)) == "kustomization" && (isManifest || path.Ext(base) == ""):
			return fmt.Errorf("%s would not be applied; %s", name, kustomizeCure)
		case !isManifest && entry.Type().IsRegular():
			warnings = append(warnings, shown+": skipped: the name does not end in .yaml, .yml or .json")
			return nil
		}
		files[shown], err = readFile(root, name, &tally)
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("reading %s: %w", dir, err)
	}
	return files, abridge(warnings), nil
}
