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
	runs     []*run
	others   []*blob
	warnings []string
}

// A run is bundles of one package that follow each other in a file.
type run struct {
	Package
	newest Version
	// properties are the newest bundle's. Most of a catalog's bytes are in those, so About is decoded only at the end.
	properties []document.Document
}

func (f *fragment) endRun() {
	if len(f.runs) > 0 {
		last := f.runs[len(f.runs)-1]
		last.About, last.properties = aboutOf(last.properties), nil
	}
}

func readFragment(name string, text io.Reader) (*fragment, *document.Problem) {
	f := &fragment{}
	defer f.endRun()
	return f, document.Stream(text, func(doc document.Document) *document.Problem {
		for _, repeated := range doc.Repeated {
			f.warnings = append(f.warnings, repeated.In(name)+"; the last value is used")
		}
		switch b, err := blobOf(doc); {
		case err != nil:
			return &document.Problem{Line: doc.Line(), Message: err.Error()}
		case b == nil && strings.HasPrefix(strings.ToLower(doc.Field("schema").Text()), "olm."):
			unknown := document.Problem{Line: doc.Line(), Message: "passed over an unknown olm schema; check its spelling"}
			f.warnings = append(f.warnings, unknown.In(name))
		case b == nil:
		case b.Schema == schemaBundle:
			f.addBundle(b, doc.Field("properties").Items())
		default:
			f.others = append(f.others, b)
		}
		return nil
	})
}

// addBundle only warns of a bad bundle. Catalogs have hundreds of authors, and one must not cost the others updates.
func (f *fragment) addBundle(b *blob, properties []document.Document) {
	bundle, err := bundleOf(b, properties)
	if err != nil {
		f.warnings = append(f.warnings, fmt.Sprintf("bundle %s of %s is left out: %v", b.Name, b.Package, err))
		return
	}
	if len(f.runs) == 0 || f.runs[len(f.runs)-1].Name != b.Package {
		f.endRun()
		f.runs = append(f.runs, &run{Package: Package{Name: b.Package}})
	}
	last := f.runs[len(f.runs)-1]
	if len(last.Bundles) == 0 || bundle.Version.compare(last.newest) > 0 {
		last.newest, last.properties = bundle.Version, properties
	}
	last.Bundles = append(last.Bundles, bundle)
}

func bundleOf(b *blob, properties []document.Document) (Bundle, error) {
	bundle := Bundle{Name: b.Name, Image: b.Image}
	if b.Image == "" {
		return Bundle{}, errors.New("it has no image")
	}
	versions := 0
	for _, p := range properties {
		var err error
		kind, value := p.Field("type").Text(), p.Field("value")
		switch kind {
		case "olm.package":
			versions++
			bundle.Version, err = versionOf(value)
		case "olm.maxOpenShiftVersion":
			bundle.MaxOpenShiftVersion = value.Text()
		case "olm.gvk":
			var api API
			err = value.Decode(&api)
			bundle.Provides = append(bundle.Provides, api)
		default:
			bundle.Requires, err = appendRequirement(bundle.Requires, kind, value)
		}
		if err != nil {
			return Bundle{}, fmt.Errorf("property %s: %w", kind, err)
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
		for _, r := range f.runs {
			pkg := cmp.Or(index.Packages[r.Name], &Package{Name: r.Name})
			if len(pkg.Bundles) == 0 || r.newest.compare(newest[r.Name]) > 0 {
				newest[r.Name], pkg.About = r.newest, r.About
			}
			pkg.Bundles = append(pkg.Bundles, r.Bundles...)
			index.Packages[r.Name] = pkg
		}
	}
	deprecations := map[string][]blobEntry{}
	for _, b := range others {
		pkg := index.Packages[b.Package]
		switch {
		case pkg == nil:
			index.Warnings = append(index.Warnings,
				fmt.Sprintf("an %s is left out: its package %q has no bundle", b.Schema, b.Package))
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
	if p.channel(b.Name) == nil {
		p.Channels = append(p.Channels, Channel{Name: b.Name})
	}
	channel := p.channel(b.Name)
	for _, e := range b.Entries {
		channel.Entries = append(channel.Entries, e.Entry)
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
			if p.Bundle(entry.Name) == nil {
				warnings = append(warnings, fmt.Sprintf("channel %s of %s lists %q, which is not among its bundles",
					channel.Name, p.Name, entry.Name))
			}
		}
	}
	return warnings
}

func (p *Package) deprecate(entry blobEntry) {
	target := entry.Reference
	message := cmp.Or(strings.TrimSpace(entry.Message), cmp.Or(target.Name, p.Name)+" is deprecated")
	switch channel, bundle := p.channel(target.Name), p.Bundle(target.Name); {
	case target.Schema == schemaPackage:
		p.Deprecation = message
	case target.Schema == schemaChannel && channel != nil:
		channel.Deprecation = message
	case target.Schema == schemaBundle && bundle != nil:
		bundle.Deprecation = message
	}
}
