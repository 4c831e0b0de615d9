package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// release is a published program with a SHA-256 checksum beside it.
type release struct {
	url          string
	checksumsURL string
	member       string // the program's path inside a .tar.gz; empty if url is the program itself
}

func (r release) download(ctx context.Context, destination string) error {
	checksums, err := fetch(ctx, r.checksumsURL)
	if err != nil {
		return err
	}
	published, found := checksumOf(path.Base(r.url), string(checksums))
	if !found {
		return fmt.Errorf("%s has no checksum for %s", r.checksumsURL, path.Base(r.url))
	}
	content, err := fetch(ctx, r.url)
	if err != nil {
		return err
	}
	if actual := fmt.Sprintf("%x", sha256.Sum256(content)); actual != published {
		return fmt.Errorf("%s has the checksum %s, but %s is published", r.url, actual, published)
	}
	if r.member != "" {
		if content, err = extract(content, r.member); err != nil {
			return fmt.Errorf("%s: %w", r.url, err)
		}
	}
	if err := os.MkdirAll(filepath.Dir(destination), 0o750); err != nil {
		return err
	}
	return os.WriteFile(destination, content, 0o700)
}

// checksumOf reads the output of sha256sum, or a file that holds one checksum alone.
func checksumOf(file, checksums string) (string, bool) {
	if fields := strings.Fields(checksums); len(fields) == 1 {
		return fields[0], true
	}
	for line := range strings.Lines(checksums) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == file {
			return fields[0], true
		}
	}
	return "", false
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func extract(archive []byte, member string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the archive holds no %s", member)
		}
		if err != nil {
			return nil, err
		}
		if path.Clean(header.Name) == member {
			return io.ReadAll(files)
		}
	}
}
