package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

const (
	// MaxArchiveBytes limits a chart as it is packed. Unpacked, it has the limits of any bundle.
	MaxArchiveBytes = 10 << 20
	// maxMetadataBytes is low since Chart.yaml is the one file that is parsed outside the worker.
	maxMetadataBytes = 256 << 10
	maxNesting       = 10
	metadataFile     = "Chart.yaml"
)

// packedSubchart matches the files that Helm unpacks in turn.
var packedSubchart = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz$`)

// Read checks a chart's archive against the limits, and returns it as a bundle. It runs no template.
// Every error is a *bundle.InvalidError.
func Read(archive []byte) (*bundle.Bundle, error) {
	metadata, err := readMetadata(archive)
	if err != nil {
		return nil, &bundle.InvalidError{Faults: []string{err.Error()}}
	}
	read := &bundle.Bundle{
		MediaType: v1.MediaTypeHelm, Chart: archive, Package: metadata.Name, Name: metadata.Name,
		Version: semver.MustParse(metadata.Version).String(), // Validate has parsed it. Helm allows v1.2 for 1.2.0.
	}
	if metadata.Deprecated {
		read.Warnings = []string{fmt.Sprintf("the chart %s is deprecated", metadata.Name)}
	}
	return read, nil
}

func readMetadata(archive []byte) (*helmchart.Metadata, error) {
	if len(archive) > MaxArchiveBytes {
		return nil, fmt.Errorf("the chart's archive has more than %d MiB, which is the limit", MaxArchiveBytes>>20)
	}
	var scan scanner
	if err := scan.archive(bytes.NewReader(archive), "", 0); err != nil {
		return nil, err
	}
	if scan.metadata == nil {
		return nil, errors.New("the archive has no NAME/Chart.yaml; pack the chart with helm package")
	}
	metadata := &helmchart.Metadata{APIVersion: helmchart.APIVersionV1}
	if err := yaml.Unmarshal(scan.metadata, metadata); err != nil {
		return nil, fmt.Errorf("Chart.yaml: %w", err)
	}
	switch err := metadata.Validate(); {
	case err != nil:
		return nil, fmt.Errorf("Chart.yaml: %w", err)
	case metadata.APIVersion != helmchart.APIVersionV1 && metadata.APIVersion != helmchart.APIVersionV2:
		return nil, fmt.Errorf("Chart.yaml: apiVersion is %q, and must be v1 or v2", metadata.APIVersion)
	case metadata.Type == "library":
		return nil, fmt.Errorf("Chart.yaml: %s is a library chart, which has no objects; install a chart that uses it",
			metadata.Name)
	}
	return metadata, nil
}

// A scanner walks an archive and those inside it under one set of limits. It keeps only Chart.yaml.
type scanner struct {
	tally    bundle.Tally
	unpacked int64
	metadata []byte
}

// archive reads a gzipped tar. prefix is where that lies in the outermost one.
func (s *scanner) archive(packed io.Reader, prefix string, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("%ssubcharts are nested more than %d deep, which is the limit", prefix, maxNesting)
	}
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return fmt.Errorf("%sthis is not a chart's archive, which is a gzipped tar as helm package makes it: %w", prefix, err)
	}
	stream := counted{unzipped, &s.unpacked}
	entries := tar.NewReader(stream)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream) // The checksum comes last.
			return unreadable(prefix, err)
		}
		if err != nil {
			return unreadable(prefix, err)
		}
		if header.FileInfo().IsDir() || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if err := s.file(header, entries, prefix, depth); err != nil {
			return err
		}
	}
}

func (s *scanner) file(header *tar.Header, content io.Reader, prefix string, depth int) (err error) {
	_, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
	name = path.Clean(name)
	if name == "." || !filepath.IsLocal(name) {
		return fmt.Errorf("%s%.200q is outside the chart's folder; pack the chart with helm package", prefix, header.Name)
	}
	if err := s.tally.Admit(fmt.Sprintf("%s%.200s", prefix, name), header.Size); err != nil {
		return err
	}
	switch {
	case packedSubchart.MatchString(name):
		return s.archive(content, fmt.Sprintf("%s%.200s: ", prefix, name), depth+1)
	case depth > 0 || name != metadataFile:
		return nil
	case s.metadata != nil:
		return errors.New("the archive has Chart.yaml twice; pack one chart with helm package")
	case header.Size > maxMetadataBytes:
		return fmt.Errorf("Chart.yaml has more than %d KiB, which is the limit", maxMetadataBytes>>10)
	}
	s.metadata, err = io.ReadAll(content)
	return unreadable(prefix, err)
}

func unreadable(prefix string, err error) error {
	if err == nil || errors.Is(err, errExpansion) {
		return err
	}
	return fmt.Errorf("%sthe archive is damaged or cut short; pack or download it again: %w", prefix, err)
}

// maxUnpacked bounds what the tally cannot see: headers, folders and padding.
const maxUnpacked = 2 * bundle.MaxBytes

var errExpansion = fmt.Errorf("the chart's archive unpacks to more than %d MiB, which is the limit", maxUnpacked>>20)

type counted struct {
	io.Reader
	total *int64
}

func (c counted) Read(into []byte) (int, error) {
	if *c.total > maxUnpacked {
		return 0, errExpansion
	}
	n, err := c.Reader.Read(into)
	*c.total += int64(n)
	return n, err
}
