package catalog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// ContentError says that a catalog's files are wrong, so that reading the same ones again cannot help.
type ContentError struct{ Err error }

func (e ContentError) Error() string { return e.Err.Error() }
func (e ContentError) Unwrap() error { return e.Err }

// Walk calls visit for each file of a catalog, in any order, with its slash-separated path from the catalog's root.
// The content of a link that cannot be followed is nil.
type Walk func(visit func(name string, content io.Reader) error) error

// Read indexes a catalog in one pass over its files.
func Read(walk Walk) (*Index, error) {
	fragments, err := readEach(walk, readFragment)
	if err != nil {
		return nil, err
	}
	index := assemble(fragments)
	if len(index.Packages) == 0 {
		problem := "the catalog has no usable olm.bundle object"
		if len(index.Warnings) > 0 {
			problem += ": " + firstFew(index.Warnings, "; ", 3)
		}
		return nil, ContentError{errors.New(problem)}
	}
	return index, nil
}

// readEach returns what read makes of each file that is not ignored, in file-name order.
//
// An image's layers may deliver an .indexignore after the files that it excludes. So each file is read as it comes,
// and is dropped, or its fault reported, only at the end.
func readEach[T any](walk Walk, read func(name string, text io.Reader) (T, *document.Problem)) ([]T, error) {
	results, problems := map[string]T{}, map[string]*document.Problem{}
	ignorePatterns := map[string][]string{}
	err := walk(func(name string, content io.Reader) error {
		tracked := &trackedReader{Reader: content}
		text := transform.NewReader(tracked, unicode.BOMOverride(transform.Nop))
		switch {
		case content == nil:
			problems[name] = &document.Problem{Message: "it is a link; put the file itself there"}
		case path.Base(name) != ignoreFileName:
			results[name], problems[name] = read(name, text)
		default:
			patterns, err := readIgnoreFile(path.Dir(name), text)
			if err != nil && tracked.err == nil {
				return ContentError{fmt.Errorf("%s: %w", name, err)}
			}
			ignorePatterns[path.Dir(name)] = patterns
		}
		return tracked.err
	})
	if err != nil {
		return nil, err
	}

	var kept []T
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		switch skip, err := ignored(name, ignorePatterns); {
		case err != nil:
			return nil, ContentError{fmt.Errorf("%s: %w", ignoreFileName, err)}
		case skip:
		case problems[name] != nil:
			faults = append(faults, problems[name].In(name))
		default:
			kept = append(kept, results[name])
		}
	}
	if len(faults) > 0 {
		return nil, ContentError{fmt.Errorf("%s; fix what is wrong, or list files that are not part of the catalog in %s",
			firstFew(faults, "; ", 3), ignoreFileName)}
	}
	return kept, nil
}

// ReadPath indexes the catalog in a folder, or in one file.
func ReadPath(root string) (*Index, error) { return Read(WalkPath(root)) }

// WalkPath walks a folder, or one file.
func WalkPath(root string) Walk {
	return func(visit func(string, io.Reader) error) error {
		info, err := os.Stat(root)
		if err != nil {
			return err
		}
		files, start := os.DirFS(root), "."
		if !info.IsDir() {
			files, start = os.DirFS(filepath.Dir(root)), filepath.Base(root)
		}
		return fs.WalkDir(files, start, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			file, err := files.Open(name)
			if err != nil {
				return err
			}
			return errors.Join(visit(name, file), file.Close())
		})
	}
}

// trackedReader remembers a failure to read, which decoders would pass off as a fault in the text.
type trackedReader struct {
	io.Reader
	err error
}

func (r *trackedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
