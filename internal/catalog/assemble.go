package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// fragment is what one file adds to an index.
type fragment struct {
	bundles  map[string][]Bundle // by package
	others   []*blob
	warnings []string
	// abouts has each package's newest bundle so far. That of the package being read is decoded only when that ends.
	abouts  map[string]*described
	pending *described
}

type described struct {
	version    Version
	properties []property
	about      About
}

func (f *fragment) describe(pkg string, version Version, properties []property) {
	newest := f.abouts[pkg]
	if newest != f.pending {
		f.flush()
	}
	if newest == nil || version.compare(newest.version) > 0 {
		f.pending = &described{version: version, properties: properties}
		f.abouts[pkg] = f.pending
	}
}

func (f *fragment) flush() {
	if f.pending != nil {
		f.pending.about, f.pending.properties = aboutOf(f.pending.properties), nil
		f.pending = nil
	}
}

func readFragment(name string, text io.Reader) (*fragment, *document.Problem) {
	f := &fragment{bundles: map[string][]Bundle{}, abouts: map[string]*described{}}
	for doc, problem := range document.Stream(text) {
		if problem != nil {
			return nil, problem
		}
		for _, repeated := range doc.Repeated {
			f.warnings = append(f.warnings, repeated.In(name)+"; the last value is used")
		}
		switch b, err := blobOf(doc); {
		case err != nil:
			return nil, &document.Problem{Line: doc.Line(), Message: err.Error()}
		case b == nil && strings.HasPrefix(strings.ToLower(doc.Field("schema").Text()), "olm."):
			unknown := document.Problem{Line: doc.Line(), Message: "passed over an unknown olm schema; check its spelling"}
			f.warnings = append(f.warnings, unknown.In(name))
		case b == nil:
		case b.Schema == schemaBundle:
			f.addBundle(b, propertiesOf(doc))
		default:
			f.others = append(f.others, b)
		}
	}
	f.flush()
	return f, nil
}

// addBundle only warns of a bad bundle. Catalogs have hundreds of authors, and one must not cost the others updates.
func (f *fragment) addBundle(b *blob, properties []property) {
	bundle, err := bundleOf(b, properties)
	if err != nil {
		f.warnings = append(f.warnings, fmt.Sprintf("bundle %s of %s is left out: %v", b.Name, b.Package, err))
		return
	}
	f.bundles[b.Package] = append(f.bundles[b.Package], bundle)
	f.describe(b.Package, bundle.Version, properties)
}

func bundleOf(b *blob, properties []property) (Bundle, error) {
	bundle := Bundle{Name: b.Name, Image: b.Image}
	if b.Image == "" {
		return Bundle{}, errors.New("it has no image")
	}
	versions := 0
	for _, p := range properties {
		var err error
		switch p.Type {
		case "olm.package":
			versions++
			bundle.Version, err = versionOf(p.Value)
		case "olm.gvk":
			var api API
			err = p.Value.Decode(&api)
			bundle.Provides = append(bundle.Provides, api)
		default:
			bundle.Requires, err = appendRequirement(bundle.Requires, p)
		}
		if err != nil {
			return Bundle{}, fmt.Errorf("property %s: %w", p.Type, err)
		}
	}
	if versions != 1 {
		return Bundle{}, fmt.Errorf("it has %d olm.package properties, and needs one to give its version", versions)
	}
	return bundle, nil
}

// versionOf keeps a release as build metadata, which is how catalogs gave it before there was a field, and orders alike.
func versionOf(value document.Document) (Version, error) {
	version := value.Field("version").Text()
	if release := value.Field("release").Text(); release != "" {
		plain, _, _ := strings.Cut(version, "+")
		version = plain + "+" + release
	}
	return ParseVersion(version)
}

// assemble joins fragments, given in file-name order, into an index.
func assemble(fragments []*fragment) *Index {
	index := &Index{Packages: map[string]*Package{}}
	var others []*blob
	newest := map[string]Version{}
	for _, f := range fragments {
		index.Warnings = append(index.Warnings, f.warnings...)
		others = append(others, f.others...)
		for name, bundles := range f.bundles {
			if index.Packages[name] == nil {
				index.Packages[name] = &Package{Name: name}
			}
			index.Packages[name].Bundles = append(index.Packages[name].Bundles, bundles...)
			if version, seen := newest[name]; !seen || f.abouts[name].version.compare(version) > 0 {
				newest[name], index.Packages[name].About = f.abouts[name].version, f.abouts[name].about
			}
		}
	}
	deprecations := map[string][]blobEntry{}
	for _, b := range others {
		pkg := index.Packages[b.Package]
		switch {
		case pkg == nil:
			index.Warnings = append(index.Warnings, fmt.Sprintf("an %s is left out: its package %q has no bundle", b.Schema, b.Package))
		case b.Schema == schemaPackage:
			pkg.DefaultChannel = b.DefaultChannel
			pkg.About.describe(b.Description)
		case b.Schema == schemaChannel:
			pkg.addChannel(b)
		case deprecations[b.Package] == nil:
			deprecations[b.Package] = b.Entries
		}
	}
	for _, name := range index.PackageNames() {
		pkg := index.Packages[name]
		index.Warnings = append(index.Warnings, pkg.dropRepeatedBundles()...)
		index.Warnings = append(index.Warnings, pkg.danglingEntries()...)
		slices.SortFunc(pkg.Channels, func(a, b Channel) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(pkg.Bundles, func(a, b Bundle) int {
			return cmp.Or(b.Version.compare(a.Version), cmp.Compare(b.Name, a.Name))
		})
		for _, entry := range deprecations[name] {
			pkg.deprecate(entry)
		}
	}
	return index
}

func (p *Package) addChannel(b *blob) {
	at := slices.IndexFunc(p.Channels, func(c Channel) bool { return c.Name == b.Name })
	if at < 0 {
		at = len(p.Channels)
		p.Channels = append(p.Channels, Channel{Name: b.Name})
	}
	for _, e := range b.Entries {
		p.Channels[at].Entries = append(p.Channels[at].Entries, e.Entry)
	}
}

func (p *Package) dropRepeatedBundles() (warnings []string) {
	seen := map[string]bool{}
	p.Bundles = slices.DeleteFunc(p.Bundles, func(b Bundle) bool {
		repeated := seen[b.Name]
		if repeated {
			warnings = append(warnings, fmt.Sprintf("bundle %s of %s is defined twice; the first in file-name order is used", b.Name, p.Name))
		}
		seen[b.Name] = true
		return repeated
	})
	return warnings
}

func (p *Package) danglingEntries() (warnings []string) {
	for _, channel := range p.Channels {
		for _, entry := range channel.Entries {
			if !slices.ContainsFunc(p.Bundles, func(b Bundle) bool { return b.Name == entry.Name }) {
				warnings = append(warnings, fmt.Sprintf("channel %s of %s lists %q, which is not among its bundles", channel.Name, p.Name, entry.Name))
			}
		}
	}
	return warnings
}

func (p *Package) deprecate(entry blobEntry) {
	target := entry.Reference
	message := cmp.Or(strings.TrimSpace(entry.Message), cmp.Or(target.Name, p.Name)+" is deprecated")
	switch target.Schema {
	case schemaPackage:
		p.Deprecation = message
	case schemaChannel:
		if at := slices.IndexFunc(p.Channels, func(c Channel) bool { return c.Name == target.Name }); at >= 0 {
			p.Channels[at].Deprecation = message
		}
	case schemaBundle:
		if at := slices.IndexFunc(p.Bundles, func(b Bundle) bool { return b.Name == target.Name }); at >= 0 {
			p.Bundles[at].Deprecation = message
		}
	}
}
