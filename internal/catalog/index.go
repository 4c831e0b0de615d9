// Package catalog reads file-based catalogs into a small index, and decides
// from such indexes which bundle to run and what it depends on. It talks
// to no cluster and no registry.
package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
)

// formatVersion is the version of an encoded Index. An index of another version is built again from its image.
const formatVersion = 1

// Index is what resolution needs of one catalog. It holds no manifests, and is never changed once built.
type Index struct {
	Packages map[string]*Package `json:"packages"`
	// Warnings name the entries that were left out, and why.
	Warnings []string `json:"warnings,omitempty"`
}

// Package is one operator's bundles and upgrade graph.
type Package struct {
	Name           string `json:"name"`
	DefaultChannel string `json:"defaultChannel,omitempty"`
	Deprecation    string `json:"deprecation,omitempty"`
	About          About  `json:"about,omitzero"`
	// Channels are sorted by name.
	Channels []Channel `json:"channels,omitempty"`
	// Bundles are sorted newest first.
	Bundles []Bundle `json:"bundles"`
}

// Channel is a named upgrade graph.
type Channel struct {
	Name        string  `json:"name"`
	Deprecation string  `json:"deprecation,omitempty"`
	Entries     []Entry `json:"entries"`
}

// Entry puts a bundle in a channel, and says what may upgrade to it.
type Entry struct {
	Name      string   `json:"name"`
	Replaces  string   `json:"replaces,omitempty"`
	Skips     []string `json:"skips,omitempty"`
	SkipRange string   `json:"skipRange,omitempty"`
}

// Bundle is one version of a package.
type Bundle struct {
	Name        string        `json:"name"`
	Version     Version       `json:"version"`
	Image       string        `json:"image"`
	Deprecation string        `json:"deprecation,omitempty"`
	Provides    []API         `json:"provides,omitempty"`
	Requires    []Requirement `json:"requires,omitempty"`
	// MaxOpenShiftVersion is as written, such as 4.16.
	MaxOpenShiftVersion string `json:"maxOpenShiftVersion,omitempty"`
}

// Catalog is an index with the name and priority that it is served under.
type Catalog struct {
	Name     string
	Priority int32
	Index    *Index
}

// PackageNames returns the names of the packages, sorted.
func (x *Index) PackageNames() []string {
	return slices.Sorted(maps.Keys(x.Packages))
}

// Bundle returns the bundle of this name, or nil.
func (p *Package) Bundle(name string) *Bundle {
	return find(p.Bundles, func(b Bundle) bool { return b.Name == name })
}

func (p *Package) channel(name string) *Channel {
	return find(p.Channels, func(c Channel) bool { return c.Name == name })
}

// find points at the first item that matches, or is nil.
func find[T any](items []T, matches func(T) bool) *T {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return &items[at]
	}
	return nil
}

// ChannelsOf returns the names of the channels that hold the bundle.
func (p *Package) ChannelsOf(bundle string) []string {
	var names []string
	for _, channel := range p.Channels {
		if slices.ContainsFunc(channel.Entries, func(e Entry) bool { return e.Name == bundle }) {
			names = append(names, channel.Name)
		}
	}
	return names
}

// ChannelNames returns the names of the package's channels, sorted.
func (p *Package) ChannelNames() []string {
	names := make([]string, len(p.Channels))
	for i, channel := range p.Channels {
		names[i] = channel.Name
	}
	return names
}

type encodedIndex struct {
	Format int `json:"format"`
	Index
}

// Encode returns the index as gzipped JSON.
func (x *Index) Encode() ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	err := errors.Join(json.NewEncoder(zipped).Encode(encodedIndex{Format: formatVersion, Index: *x}), zipped.Close())
	return out.Bytes(), err
}

// Decode reads what Encode wrote. It leaves empty each package that lacks a word of the query, since reading it would
// be most of a search.
func Decode(data []byte, query string) (*Index, error) {
	words := wordsOf(query)
	skim := jsonv2.UnmarshalFromFunc(func(from *jsontext.Decoder, into *Package) error {
		encoded, err := from.ReadValue()
		if err != nil || lacksAny(encoded, words) {
			return err
		}
		return jsonv2.Unmarshal(encoded, into)
	})
	var stored encodedIndex
	zipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		// It reads to the end, which verifies the checksum. Encode repeats no name, so none need be remembered.
		err = jsonv2.UnmarshalRead(zipped, &stored, jsonv2.WithUnmarshalers(skim), jsontext.AllowDuplicateNames(true))
	}
	if stored.Format != 0 && stored.Format != formatVersion {
		return nil, fmt.Errorf("the index has format %d and this program reads format %d; use the same release of Revisor as the cluster", stored.Format, formatVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("the index is damaged: %w", err)
	}
	return &stored.Index, nil
}

// Summary counts what the index holds, and says what was left out.
func (x *Index) Summary() string {
	bundles := 0
	for _, pkg := range x.Packages {
		bundles += len(pkg.Bundles)
	}
	summary := fmt.Sprintf("packages: %d, bundles: %d", len(x.Packages), bundles)
	if len(x.Warnings) > 0 {
		summary += "; " + firstFew(x.Warnings, "; ", 5)
	}
	return summary
}

func lacksAny(text []byte, words []string) bool {
	if len(words) == 0 {
		return false // Only a search pays for the copy in lower case.
	}
	lower := bytes.ToLower(text)
	return slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(lower, []byte(word)) })
}
