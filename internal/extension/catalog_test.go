package extension

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

// listed is a catalog in which each version of "demo" replaces the one before. With no version, it has not loaded.
func listed(t *testing.T, name string, priority int32, versions ...string) catalog.Listed {
	result := catalog.Listed{ClusterCatalog: &v1.ClusterCatalog{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ClusterCatalogSpec{Priority: priority}}}
	if len(versions) == 0 {
		result.Problem = errors.New("it is being loaded")
		return result
	}
	pkg, previous := &catalog.Package{Name: "demo", Channels: []catalog.Channel{{Name: "stable"}}}, ""
	for _, text := range versions {
		version, err := catalog.ParseVersion(text)
		if err != nil {
			t.Fatal(err)
		}
		pkg.Bundles = append([]catalog.Bundle{{Name: "demo.v" + text, Version: version, Image: "demo:" + text}}, pkg.Bundles...)
		pkg.Channels[0].Entries = append(pkg.Channels[0].Entries, catalog.Entry{Name: "demo.v" + text, Replaces: previous})
		previous = "demo.v" + text
	}
	result.Index = &catalog.Index{Packages: map[string]*catalog.Package{"demo": pkg}}
	return result
}

// history has run these versions from the catalog "main", newest first, and is rolling out another if one is given.
func history(rollingOut string, ran ...string) (known known) {
	from := func(version string) revision.Bundle {
		return revision.Bundle{Package: "demo", Name: "demo.v" + version, Version: version, Catalog: "main", Reference: "demo:" + version}
	}
	for _, version := range ran {
		known.ran = append(known.ran, from(version))
	}
	known.installed, known.latest = &known.ran[0], &known.ran[0]
	if rollingOut != "" {
		known.latest = new(from(rollingOut))
	}
	return known
}

func TestChoose(t *testing.T) {
	type catalogs = []catalog.Listed
	main, other := listed(t, "main", 5, "1.0.0", "1.1.0", "1.2.0"), listed(t, "other", 0, "0.9.0", "1.0.0", "2.0.0")
	off := listed(t, "main", 5, "1.0.0")
	off.Spec.AvailabilityMode = v1.AvailabilityModeUnavailable
	renamed := history("", "1.0.0")
	renamed.installed.Name = "its-own-name"
	// The catalog led from 2.4.0 to 2.4.0-op.1. In an earlier state of it, 2.4.0 is the head, and skips all lower ones.
	patched, earlier := listed(t, "main", 5, "2.4.0", "2.4.0-op.1"), listed(t, "main", 5, "2.4.0")
	earlier.Index.Packages["demo"].Channels[0].Entries[0].SkipRange = ">=2.0.0 <2.4.0"
	lagging := listed(t, "lagging", 9)
	lagging.Index, lagging.Problem = earlier.Index, nil
	descended := knownOf(&Installed{Stamp: revision.Stamp{Bundle: history("", "2.4.0-op.1").ran[0]}}, &v1.ClusterExtension{},
		revision.History{{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			v1.BundleVersionAnnotation: "2.4.0-op.1",
			v1.IntentAnnotation:        revision.Intent{Place: revision.Place{After: "2.4.0", Upgrades: 1}}.String(),
		}}}})
	descended.latest = descended.installed
	selfCertified := v1.CatalogFilter{UpgradeConstraintPolicy: v1.UpgradeConstraintPolicySelfCertified}
	named := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{v1.CatalogNameLabel: name}}
	}
	for name, test := range map[string]struct {
		filter   v1.CatalogFilter
		catalogs catalogs
		known    known
		want     string
	}{
		"a first install":          {catalogs: catalogs{main, other}, want: "main 1.2.0"},
		"a selector":               {filter: v1.CatalogFilter{Selector: named("other")}, catalogs: catalogs{main, other}, want: "other 2.0.0"},
		"a selector for nothing":   {filter: v1.CatalogFilter{Selector: named("none")}, catalogs: catalogs{main}, want: "error: no available ClusterCatalog matches"},
		"named otherwise inside":   {catalogs: catalogs{main}, known: renamed, want: "main 1.1.0"},
		"a hop waits for the last": {catalogs: catalogs{main}, known: history("1.1.0", "1.0.0"), want: "main 1.1.0"},

		"its catalog is loading":        {catalogs: catalogs{listed(t, "main", 5), other}, known: history("", "1.0.0"), want: `error: waiting for catalog "main"`},
		"a rival is loading":            {catalogs: catalogs{main, listed(t, "new", 5)}, want: `error: waiting for catalog "new"`},
		"an outranked one is loading":   {catalogs: catalogs{main, listed(t, "new", 4)}, want: "main 1.2.0"},
		"its catalog is gone":           {catalogs: catalogs{other}, known: history("", "1.0.0"), want: `main 1.0.0 [demo gets no updates: its catalog "main" is gone`},
		"its catalog is off":            {catalogs: catalogs{off, other}, known: history("", "1.0.0"), want: `main 1.0.0 [demo gets no updates: its catalog "main" is unavailable`},
		"gone during an upgrade":        {known: history("1.1.0", "1.0.0"), want: "main 1.1.0 ["},
		"gone, and self-certified":      {filter: v1.CatalogFilter{Version: "<2", UpgradeConstraintPolicy: v1.UpgradeConstraintPolicySelfCertified}, catalogs: catalogs{other}, known: history("", "1.2.0"), want: "main 1.2.0 ["},
		"gone, and a range called off":  {filter: v1.CatalogFilter{Version: "1.0.x"}, known: history("1.1.0", "1.0.0"), want: "main 1.0.0 ["},
		"gone, and a new range":         {filter: v1.CatalogFilter{Version: "2.x"}, catalogs: catalogs{other}, known: history("", "1.0.0"), want: `error: cannot look for version "2.x": its catalog "main" is gone`},
		"gone, and another is named":    {filter: v1.CatalogFilter{Selector: named("other")}, catalogs: catalogs{other}, known: history("", "1.0.0"), want: "other 2.0.0"},
		"the catalog dropped the exact": {filter: v1.CatalogFilter{Version: "0.5.0"}, catalogs: catalogs{main}, known: history("", "0.5.0"), want: "main 0.5.0 [demo stays"},

		"the head is withdrawn": {catalogs: catalogs{main}, known: history("", "1.3.0"), want: "main 1.3.0 [demo stays"},
		"withdrawn, and self-certified": {
			filter:   v1.CatalogFilter{UpgradeConstraintPolicy: v1.UpgradeConstraintPolicySelfCertified},
			catalogs: catalogs{main}, known: history("", "1.3.0"), want: "main 1.3.0 [demo stays",
		},
		"withdrawn, with no way on": {catalogs: catalogs{main}, known: history("", "1.0.5"), want: `error: catalog "main": demo has no upgrade`},

		"a lower head is withdrawn":    {catalogs: catalogs{earlier}, known: descended, want: "main 2.4.0-op.1 [demo stays"},
		"the same, self-certified":     {filter: selfCertified, catalogs: catalogs{earlier}, known: descended, want: "main 2.4.0-op.1 [demo stays"},
		"a rival lacks a lower head":   {catalogs: catalogs{lagging, patched}, known: descended, want: "main 2.4.0-op.1 []"},
		"a prerelease that came first": {catalogs: catalogs{earlier}, known: history("", "2.4.0-rc.1"), want: "main 2.4.0 []"},

		"back to what ran":         {filter: v1.CatalogFilter{Version: "1.0.0"}, catalogs: catalogs{main}, known: history("", "1.1.0", "1.0.0"), want: "main 1.0.0 [] rollback"},
		"back with no catalog":     {filter: v1.CatalogFilter{Version: "1.0.0"}, known: history("", "1.1.0", "1.0.0"), want: "main 1.0.0 [] rollback"},
		"back from a stuck one":    {filter: v1.CatalogFilter{Version: "1.0.0"}, known: history("1.1.0", "1.0.0"), want: "main 1.0.0 [] rollback"},
		"back to what never ran":   {filter: v1.CatalogFilter{Version: "1.0.0"}, catalogs: catalogs{main}, known: history("", "1.1.0"), want: "error: catalog \"main\": demo 1.0.0 is older"},
		"a range is not a request": {filter: v1.CatalogFilter{Version: "1.0.x"}, catalogs: catalogs{main}, known: history("", "1.1.0", "1.0.0"), want: "error: catalog \"main\": demo 1.0.0 is older"},
	} {
		test.filter.PackageName = "demo"
		d, err := choose(&test.filter, test.catalogs, test.known)
		got := fmt.Sprint(d.Bundle.Catalog, " ", d.Bundle.Version, " ", d.Warnings)
		if d.Rollback {
			got += " rollback"
		}
		if err != nil {
			got = "error: " + err.Error()
		}
		if !strings.HasPrefix(got, test.want) || len(d.Conditions) != 5 {
			t.Errorf("%s:\n got %s, with %d conditions\nwant %s", name, got, len(d.Conditions), test.want)
		}
	}
}
