package extension

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

func TestARestoredExtensionWaitsForTheRestOfItsBackup(t *testing.T) {
	restored := func(f *Facts) {
		stamp := revision.Stamp{Bundle: offerOf("1").Bundle, ConfigHash: "a", Created: 1, NotedFor: "earlier"}
		f.Extension.Annotations = map[string]string{v1.InstalledBundleAnnotation: stamp.String()}
		f.Extension.UID, f.Extension.Generation, f.Extension.CreationTimestamp.Time = "new", 1, f.Now
	}
	upgrade := func(change func(*Facts)) Facts {
		return factsOf(automatic, "2/a", "1/a good").with(restored).with(change)
	}
	fromGit := func(asked string, sameWorkloads bool) Facts {
		return factsOf(automatic, asked).with(foundRunning).with(restored).with(func(f *Facts) {
			f.Extension.Annotations, f.Installed.Created, f.Installed.OtherWorkloads = nil, 1, !sameWorkloads
		})
	}
	for name, c := range map[string]struct {
		facts Facts
		// permitted is what may be written under the hold, or "open" if there is none.
		permitted string
	}{
		"an upgrade":                 {upgrade(func(*Facts) {}), "[1/a]"},
		"no revision yet":            {factsOf(automatic, "1/a").with(foundRunning).with(restored), "[1/a]"},
		"no proxy yet":               {factsOf(automatic, "1/a", "1/a good old-proxy").with(restored), "[1/a]"},
		"in the middle of one":       {factsOf(automatic, "2/a", "1/a", "2/a").with(foundRunning).with(restored), "[]"},
		"older than what runs":       {factsOf(automatic, "0/a", "0/a").with(foundRunning).with(restored), "[]"},
		"at rest":                    {factsOf(automatic, "1/a", "1/a good").with(restored), "open"},
		"a minute later":             {upgrade(func(f *Facts) { f.Now = f.Now.Add(restorePeriod) }), "open"},
		"after an edit":              {upgrade(func(f *Facts) { f.Extension.Generation++ }), "open"},
		"with a note of its own":     {upgrade(func(f *Facts) { f.Extension.UID = "earlier" }), "open"},
		"from Git, as it runs":       {fromGit("1/a", true), "open"},
		"from Git, before its proxy": {fromGit("1/a", false), "[1/a]"},
		"from Git, with an upgrade":  {fromGit("2/a", true), "[1/a]"},
		"from Git, with a config":    {fromGit("1/b", true), "[1/a]"},
	} {
		got, decision := "open", Plan(c.facts)
		if decision.Hold(v1.GateRestore) != nil && decision.Withholds() {
			got = fmt.Sprint(decision.Permit.Contents)
		}
		if got != c.permitted {
			t.Errorf("%s: got %s, want %s", name, got, c.permitted)
		}
		if note := Note(c.facts, c.facts.History); got != "open" && note != c.facts.Extension.Annotations[v1.InstalledBundleAnnotation] {
			t.Errorf("%s: the note has become %s", name, note)
		}
	}
}

// Extensions in users' clusters and backups hold this text, so every later version must read it.
func TestInstalledBundleAnnotationFormat1(t *testing.T) {
	const stored = `{"format":1,"reference":"r/w:1","image":"r/w@sha256:a","package":"w","name":"w.v1.0.0","version":"1.0.0","catalog":"c"}`
	want := revision.Bundle{Reference: "r/w:1", Image: "r/w@sha256:a", Package: "w", Name: "w.v1.0.0", Version: "1.0.0", Catalog: "c"}
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.InstalledBundleAnnotation: stored}}}

	if read := InstalledOf(extension); read == nil || read.Bundle != want || (Facts{Installed: &Installed{Stamp: *read}}).imageOf("r/w:1") != want.Image {
		t.Errorf("read %+v", read)
	}
	if got := (revision.Stamp{Bundle: want}).String(); got != stored {
		t.Errorf("wrote %s", got)
	}
}

func TestWhatIsInstalledWithoutARevision(t *testing.T) {
	bundle := func(version string) revision.Bundle {
		return revision.Bundle{Package: "demo", Version: version, Reference: "r.example/widgets:" + version, Image: "r.example/widgets@sha256:" + strings.Repeat(version[:1], 64)}
	}
	theirs := func(version string, succeeded bool) *v1.ClusterExtensionRevision {
		return &v1.ClusterExtensionRevision{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			v1.PackageNameAnnotation: "demo", v1.BundleVersionAnnotation: version, v1.BundleReferenceAnnotation: "r.example/widgets:" + version,
			v1.SucceededAnnotation: strconv.FormatBool(succeeded),
		}}, Spec: v1.ClusterExtensionRevisionSpec{Source: v1.RevisionSource{Image: "r.example/widgets@sha256:" + strings.Repeat(version[:1], 64)}}}
	}
	own, _ := applier.Config{}.Hash()
	stamp := func(version string, created int64, config string) string {
		return revision.Stamp{Bundle: bundle(version), Created: created, ConfigHash: config}.String()
	}
	for name, test := range map[string]struct {
		versions, note string
		history        revision.History
		stamps         []string
		runs           bool
		want           string
	}{
		"a new extension":                  {want: "nothing"},
		"what an uninstall has kept":       {stamps: []string{stamp("1.0.0", 1, own)}, want: "nothing"},
		"objects of an earlier release":    {runs: true, want: "unidentified"},
		"the objects alone":                {runs: true, stamps: []string{stamp("2.0.0", 2, own), stamp("1.0.0", 1, own)}, want: "2.0.0"},
		"a stamp from another repository":  {runs: true, stamps: []string{strings.ReplaceAll(stamp("1.0.0", 1, own), "widgets", "forged")}, want: "unidentified"},
		"a note alone":                     {note: stamp("1.0.0", 1, own), want: "1.0.0"},
		"an upgrade that had begun":        {note: stamp("1.0.0", 1, own), runs: true, stamps: []string{stamp("2.0.0", 2, own)}, want: "2.0.0"},
		"an upgrade that wrote nothing":    {note: stamp("2.0.0", 2, own), runs: true, stamps: []string{stamp("1.0.0", 1, own)}, want: "2.0.0"},
		"a config that is lost":            {runs: true, stamps: []string{stamp("1.0.0", 1, "other")}, want: "1.0.0 without its config"},
		"another installer's":              {versions: "2.x", history: revision.History{theirs("1.0.0", true)}, want: "1.0.0"},
		"its upgrade was under way":        {history: revision.History{theirs("1.0.0", true), theirs("2.0.0", false)}, want: "2.0.0"},
		"and the spec has called that off": {versions: "1.x", history: revision.History{theirs("1.0.0", true), theirs("2.0.0", false)}, want: "1.0.0"},
	} {
		g := &gatherer{Facts: Facts{Extension: &v1.ClusterExtension{}, History: test.history, Config: &applier.Config{}, ConfigHash: own}}
		g.Extension.Annotations = map[string]string{v1.InstalledBundleAnnotation: test.note}
		g.Extension.Spec.Source.Catalog = &v1.CatalogFilter{PackageName: "demo", Version: test.versions}
		g.Catalogs = func(context.Context) ([]catalog.Listed, error) {
			main := listed(t, "main", 0, "2.0.0")
			main.Index.Packages["demo"].Bundles[0].Image = "r.example/widgets:2.0.0"
			return []catalog.Listed{main}, nil
		}
		g.Workloads = func(context.Context, *v1.ClusterExtension) (digests map[v1.ObjectIdentity]string, _ []string, _ error) {
			if test.runs {
				digests = map[v1.ObjectIdentity]string{{Kind: "Deployment"}: "digest"}
			}
			return digests, test.stamps, nil
		}
		got, err := "nothing", g.findInstalled(t.Context())
		switch {
		case g.Unidentified:
			got = "unidentified"
		case g.Installed != nil && g.Installed.Inputs == nil:
			got = g.Installed.Version + " without its config"
		case g.Installed != nil:
			got = g.Installed.Version
		}
		if got != test.want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, test.want)
		}
	}
}
