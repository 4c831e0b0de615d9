// Package index reads one chart's entries from the index.yaml of a Helm repository.
//
// A YAML parser takes some twenty times a document's size, and an index may have tens of megabytes. So a large one is
// cut into its entries as it streams past, and only those of the wanted chart are parsed.
package index

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/blang/semver/v4"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/revisor-k8s/revisor/internal/catalog"
)

const (
	maxBytes = 256 << 20
	// maxParsed is the most that the parser gets at once: a small index, or one entry of a large one.
	maxParsed  = 1 << 20
	maxEntries = 20_000
	maxURL     = 2048
)

// Entry is one version of a chart.
type Entry struct {
	Version catalog.Version
	// Written is the version as the index spells it.
	Written string
	// URL may be relative to the repository.
	URL string
	// Digest is "sha256:…", or empty if the index gives none.
	Digest     string
	Deprecated bool
}

type rawEntry struct {
	Version    string   `json:"version"`
	URLs       []string `json:"urls"`
	Digest     string   `json:"digest"`
	Deprecated bool     `json:"deprecated"`
	Removed    bool     `json:"removed"`
}

type reader struct {
	chart   string
	entries []Entry
}

// Read returns a chart's entries in the order of the index. Like Helm, it passes over those that cannot be used.
func Read(from io.Reader, chart string) ([]Entry, error) {
	limited := http.MaxBytesReader(nil, io.NopCloser(from), maxBytes)
	text := transform.NewReader(limited, unicode.BOMOverride(transform.Nop))
	head, err := io.ReadAll(io.LimitReader(text, maxParsed))
	r, whole := reader{chart: chart}, io.MultiReader(bytes.NewReader(head), text)
	switch {
	case err != nil:
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte(`{"`)), len(head) == maxParsed && head[0] == '{':
		err = r.streamJSON(whole)
	case len(head) < maxParsed:
		err = r.parse(head)
	default:
		err = r.streamYAML(whole)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fmt.Errorf("it is larger than %d MiB, which is the limit", maxBytes>>20)
	}
	if err == nil && len(r.entries) == 0 {
		err = fmt.Errorf("it lists no version of a chart %q; check the chart's name and the repository's address", chart)
	}
	return r.entries, err
}

func (r *reader) add(raws ...rawEntry) error {
	for _, raw := range raws {
		version, err := semver.ParseTolerant(raw.Version)
		if err != nil || raw.Removed || len(raw.URLs) == 0 || len(raw.URLs[0])+len(raw.Version) > maxURL {
			continue
		}
		entry := Entry{
			Version: catalog.Version{Version: version}, Written: raw.Version, URL: raw.URLs[0], Deprecated: raw.Deprecated,
		}
		if raw.Digest != "" {
			entry.Digest = "sha256:" + strings.TrimPrefix(strings.ToLower(raw.Digest), "sha256:")
			if _, err := v1.NewHash(entry.Digest); err != nil {
				continue
			}
		}
		r.entries = append(r.entries, entry)
		if len(r.entries) > maxEntries {
			return fmt.Errorf("it lists more than %d versions of %s, which is the limit", maxEntries, r.chart)
		}
	}
	return nil
}

func notAnIndex(err error) error {
	return fmt.Errorf("it is not the index of a Helm repository (%.200s); check the repository's address", err.Error())
}

func (r *reader) parse(text []byte) error {
	var file struct{ Entries map[string]yaml.Node }
	if err := yaml.Unmarshal(text, &file); err != nil {
		return notAnIndex(err)
	}
	var raws []rawEntry
	if node, listed := file.Entries[r.chart]; listed {
		if err := node.Decode(&raws); err != nil {
			return notAnIndex(err)
		}
	}
	return r.add(raws...)
}

// streamYAML goes by indentation, which in block style is all that says where a chart and an entry begin.
func (r *reader) streamYAML(text io.Reader) error {
	var inEntries, inChart bool
	var chartIndent, entryIndent int
	var entry []byte
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxParsed)
	for lines.Scan() {
		line := lines.Bytes()
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		isItem := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
		var ends bool
		switch {
		case len(content) == 0 || content[0] == '#':
		case indent == 0:
			inEntries, inChart, ends = keyOf(content) == "entries", false, true
		case inEntries && !isItem && (chartIndent == 0 || indent == chartIndent):
			chartIndent, entryIndent, inChart, ends = indent, 0, keyOf(content) == r.chart, true
		case inChart && isItem && (entryIndent == 0 || indent == entryIndent):
			entryIndent, ends = indent, true
		}
		if ends && len(entry) > 0 {
			if err := r.parseEntry(entry); err != nil {
				return err
			}
			entry = entry[:0]
		}
		if inChart && entryIndent > 0 {
			entry = append(append(entry, line...), '\n')
		}
		if len(entry) > maxParsed {
			return fmt.Errorf("an entry of %s is larger than %d MiB, which is the limit", r.chart, maxParsed>>20)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return notAnIndex(lines.Err())
	} else if lines.Err() != nil {
		return lines.Err()
	}
	return r.parseEntry(entry)
}

func keyOf(line []byte) string {
	key, _, _ := bytes.Cut(line, []byte(":"))
	return string(bytes.Trim(key, `"' `))
}

func (r *reader) parseEntry(text []byte) error {
	var raws []rawEntry
	if err := yaml.Unmarshal(text, &raws); err != nil {
		return notAnIndex(err)
	}
	return r.add(raws...)
}

// streamJSON reads what "helm repo index --json" writes.
func (r *reader) streamJSON(text io.Reader) error {
	const entryDepth = 3
	list := jsontext.Pointer("/entries").AppendToken(r.chart)
	decoder := jsontext.NewDecoder(text, jsontext.AllowDuplicateNames(true))
	for {
		var raw rawEntry
		var err error
		if decoder.StackDepth() == entryDepth && decoder.PeekKind() == '{' && list.Contains(decoder.StackPointer()) {
			err = jsonv2.UnmarshalDecode(decoder, &raw)
		} else {
			_, err = decoder.ReadToken()
		}
		if err != nil {
			return fmt.Errorf("its JSON cannot be read: %w", err)
		}
		if err := r.add(raw); err != nil || decoder.StackDepth() == 0 {
			return err
		}
	}
}
