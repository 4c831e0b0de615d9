package catalog

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

type file struct{ name, content string }

func readFiles(files ...file) (*Index, error) {
	return Read(func(visit func(string, io.Reader) error) error {
		for _, f := range files {
			if err := visit(f.name, strings.NewReader(f.content)); err != nil {
				return err
			}
		}
		return nil
	})
}

func catalogOf(t testing.TB, name string, priority int32, blobs ...string) Catalog {
	t.Helper()
	index, err := readFiles(file{"catalog.yaml", strings.Join(blobs, "")})
	if err != nil {
		t.Fatal(err)
	}
	if len(index.Warnings) > 0 {
		t.Fatal(index.Warnings)
	}
	return Catalog{Name: name, Priority: priority, Index: index}
}

func bundleBlob(pkg, version string, properties ...string) string {
	properties = append(properties, fmt.Sprintf("{type: olm.package, value: {packageName: %s, version: %s}}", pkg, version))
	return fmt.Sprintf("---\nschema: olm.bundle\npackage: %[1]s\nname: %[1]s.v%[2]s\nimage: registry.example/%[1]s:%[2]s\nproperties: [%[3]s]\n",
		pkg, version, strings.Join(properties, ", "))
}

func bundleBlobs(pkg string, versions ...string) string {
	var blobs string
	for _, version := range versions {
		blobs += bundleBlob(pkg, version)
	}
	return blobs
}

func channelBlob(pkg, name string, entries ...string) string {
	return fmt.Sprintf("---\nschema: olm.channel\npackage: %s\nname: %s\nentries: [{%s}]\n", pkg, name, strings.Join(entries, "}, {"))
}

func deprecationsBlob(pkg string, entries ...string) string {
	return fmt.Sprintf("---\nschema: olm.deprecations\npackage: %s\nentries: [{%s}]\n", pkg, strings.Join(entries, "}, {"))
}

func needsPackage(name, versions string) string {
	return fmt.Sprintf("{type: olm.package.required, value: {packageName: %s, versionRange: %q}}", name, versions)
}

func apiProperty(propertyType, kind string) string {
	return fmt.Sprintf("{type: %s, value: {group: example.com, version: v1, kind: %s}}", propertyType, kind)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func installed(pkg, version string) *Bundle {
	if version == "" {
		return nil
	}
	return &Bundle{Name: pkg + ".v" + version, Version: must(ParseVersion(version))}
}

// upgradePath resolves again and again, as the controller does after each rollout.
func upgradePath(catalogs []Catalog, query Query) (versions []string, err error) {
	for {
		choice, err := Resolve(catalogs, query)
		if err != nil || query.Installed != nil && choice.Bundle.Name == query.Installed.Name {
			return versions, err
		}
		versions = append(versions, choice.Bundle.Version.String())
		query.Installed = choice.Bundle
	}
}
