package deps

import (
	"slices"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

func TestADependencyGetsARangeThatHoldsEachHop(t *testing.T) {
	for want, versions := range map[string][]string{
		"2.5.0":                {"2.4.0", "2.5.0"},
		">=2.4.0 <=2.5.0":      {"2.4.0", "2.4.1", "2.5.0"},
		">=2.4.0-op.1 <=2.5.0": {"2.4.0", "2.4.0-op.1", "2.5.0"},
		">=2.4.0-0 <=2.5.0":    {"2.4.0", "2.5.0-rc.1", "2.5.0"},
		">=2.3.0 <=2.5.0":      {"2.4.0", "2.3.0", "2.5.0"},
	} {
		live := &v1.ClusterExtension{}
		live.Spec.Source.Catalog = &v1.CatalogFilter{PackageName: "demo", Version: "2.4.0"}
		live.Status.Install = &v1.InstallStatus{Bundle: v1.BundleMetadata{Version: "2.4.0"}}
		stamp := revision.Stamp{Bundle: revision.Bundle{Package: "demo", Name: "2.4.0", Version: "2.4.0"}}
		live.Annotations = map[string]string{v1.InstalledBundleAnnotation: stamp.String()}
		got, err := upgraded(live, "2.5.0", []catalog.Listed{chain(t, versions)})
		if err != nil {
			t.Errorf("%v: %v", versions, err)
		} else if got.Spec.Source.Catalog.Version != want {
			t.Errorf("%v: got %q, want %q", versions, got.Spec.Source.Catalog.Version, want)
		}
	}
}

// chain is a catalog in which each version of "demo" replaces the one before.
func chain(t *testing.T, versions []string) catalog.Listed {
	pkg, previous := &catalog.Package{Name: "demo", Channels: []catalog.Channel{{Name: "stable"}}}, ""
	for _, text := range versions {
		version, err := catalog.ParseVersion(text)
		if err != nil {
			t.Fatal(err)
		}
		pkg.Bundles = append(pkg.Bundles, catalog.Bundle{Name: text, Version: version, Image: "demo:" + text})
		pkg.Channels[0].Entries = append(pkg.Channels[0].Entries, catalog.Entry{Name: text, Replaces: previous})
		previous = text
	}
	slices.SortFunc(pkg.Bundles, func(a, b catalog.Bundle) int { return b.Version.Compare(a.Version.Version) })
	return catalog.Listed{ClusterCatalog: &v1.ClusterCatalog{}, Index: &catalog.Index{Packages: map[string]*catalog.Package{"demo": pkg}}}
}
