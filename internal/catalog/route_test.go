package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"pgregory.net/rapid"

	"github.com/revisor-k8s/revisor/test/seeded"
)

// graphOf reads entries such as "1.1.0 replaces=1.0.0 skips=0.9.0 range=>=0.5.0 deprecated".
func graphOf(entries ...string) []Catalog {
	pkg := &Package{Name: "demo", Channels: []Channel{{Name: "stable"}}}
	for _, text := range entries {
		words := strings.Fields(text)
		b := *installed("demo", words[0])
		entry := Entry{Name: b.Name}
		for _, word := range words[1:] {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "replaces":
				entry.Replaces = "demo.v" + value
			case "skips":
				entry.Skips = append(entry.Skips, "demo.v"+value)
			case "range":
				entry.SkipRange = value
			default:
				b.Deprecation = key
			}
		}
		pkg.Bundles, pkg.Channels[0].Entries = append(pkg.Bundles, b), append(pkg.Channels[0].Entries, entry)
	}
	slices.SortFunc(pkg.Bundles, func(a, b Bundle) int { return b.Version.compare(a.Version) })
	return []Catalog{{Name: "main", Index: &Index{Packages: map[string]*Package{"demo": pkg}}}}
}

func TestRoutes(t *testing.T) {
	open := "3.0.1 range=>=2.0.0"
	patched := []string{"2.4.0 range=<2.4.0", "2.4.0-op.1 replaces=2.4.0", "2.5.0 replaces=2.4.0-op.1"}
	for name, test := range map[string]struct {
		entries []string
		ask     ask
		want    string
	}{
		"a range, from a deprecated version": {[]string{open, "3.1.0 replaces=3.0.1 deprecated"}, ask{installed: "3.1.0"}, ""},
		"a range, from a withdrawn version":  {[]string{open}, ask{installed: "3.1.0"}, "error: 3.0.1 is older"},
		"a range, from a later respin":       {[]string{"3.0.1+1 range=>=2.0.0"}, ask{installed: "3.0.1+2"}, "error: is older"},
		"a range, to a later respin":         {[]string{"3.0.1+2 range=>=2.0.0"}, ask{installed: "3.0.1+1"}, "3.0.1+2"},
		"self-certified, deprecated": {
			[]string{open, "3.1.0 deprecated"}, ask{installed: "3.1.0", selfCertified: true}, "",
		},
		"self-certified, withdrawn": {
			[]string{open}, ask{installed: "3.1.0", selfCertified: true}, `error: set version to "3.0.1" to downgrade`,
		},
		"self-certified, and asked": {[]string{open}, ask{installed: "3.1.0", versions: "3.0.1", selfCertified: true}, "3.0.1"},

		"through a lower version":     {patched, ask{installed: "2.4.0"}, "2.4.0-op.1 2.5.0"},
		"to a lower head":             {patched[:2], ask{installed: "2.4.0"}, "2.4.0-op.1"},
		"a first install of that":     {patched[:2], ask{}, "2.4.0-op.1"},
		"an exact version stays":      {patched, ask{installed: "2.4.0", versions: "2.4.0"}, ""},
		"an exact version beyond it":  {patched, ask{installed: "2.4.0", versions: "2.5.0"}, `error: ">=2.4.0-op.1 <=2.5.0"`},
		"the range that this advises": {patched, ask{installed: "2.4.0", versions: ">=2.4.0-op.1 <=2.5.0"}, "2.4.0-op.1 2.5.0"},

		"self-certified, at a lower head": {patched[:2], ask{installed: "2.4.0-op.1", selfCertified: true}, ""},
		"and asked to go back":            {patched[:2], ask{installed: "2.4.0-op.1", versions: "2.4.0", selfCertified: true}, "2.4.0"},

		"deprecated, on the only way": {
			[]string{"1.0.0", "1.1.0 replaces=1.0.0 deprecated", "1.2.0 replaces=1.1.0"}, ask{installed: "1.0.0"}, "1.1.0 1.2.0",
		},
		"deprecated, with a way round": {
			[]string{"1.1.0 replaces=1.0.0", "1.2.0 skips=1.0.0 deprecated", "1.3.0 replaces=1.2.0 skips=1.1.0"},
			ask{installed: "1.0.0"}, "1.1.0 1.3.0",
		},
		"past a dead end": {
			[]string{"1.1.0 replaces=1.0.0", "1.2.0 replaces=1.0.0", "2.0.0 replaces=1.1.0"}, ask{installed: "1.0.0"}, "1.1.0 2.0.0",
		},
	} {
		path, err := upgradePath(graphOf(test.entries...), test.ask.query())
		if cause, fails := strings.CutPrefix(test.want, "error: "); fails != (err != nil) ||
			fails && !strings.Contains(err.Error(), cause) || !fails && strings.Join(path, " ") != test.want {
			t.Errorf("%s: got %v, %v; want %q", name, path, err, test.want)
		}
	}
}

func TestAnEditMayLeadASelfCertifiedExtensionDown(t *testing.T) {
	query := ask{installed: "3.1.0", selfCertified: true}.query()
	query.Edited = true
	for entry, want := range map[string]string{"1.0.0": "3.0.1", "3.1.0 deprecated": "3.1.0"} {
		if got := must(Resolve(graphOf("3.0.1", entry), query)).Bundle.Version.String(); got != want {
			t.Errorf("beside %s: got %s, want %s", entry, got, want)
		}
	}
}

// ascending is in order, so the oracle compares two versions by their positions.
var ascending = []string{
	"1.0.0", "1.1.0-rc.1", "1.1.0", "1.1.0+2", "1.1.0+10", "2.0.0-op.1", "2.0.0", "2.1.0", "3.0.0-rc.1", "3.0.0",
}

// A history is what a publisher did. The oracle knows only this, and shares no code with the resolver.
type history struct {
	// released has positions in ascending, in the order of release. The last is the head.
	released              []int
	named, ranged         [10][10]bool
	deprecated, withdrawn [10]bool
	entries               []string
}

// drawHistory has each release replace the one before. In a tangled history, an edge may name any bundle.
func drawHistory(t *rapid.T, tangled bool) (h history) {
	sometimes := func(what string) bool { return rapid.IntRange(0, 4).Draw(t, what) == 4 }
	h.released = rapid.SliceOfNDistinct(rapid.IntRange(0, 9), 2, 10, rapid.ID).Draw(t, "releases")
	for i, to := range h.released {
		entry, before := ascending[to], h.released[:i]
		name := func(key string, from int) {
			entry, h.named[from][to] = entry+" "+key+"="+ascending[from], from != to
		}
		if i > 0 && (!tangled || !sometimes("gap")) {
			name("replaces", before[i-1])
		}
		if tangled {
			before = h.released
		}
		for len(before) > 0 && sometimes("skips") {
			name("skips", rapid.SampledFrom(before).Draw(t, "skipped"))
		}
		if rapid.Bool().Draw(t, "has a range") {
			text := rapid.SampledFrom([]string{">=0.0.0", ">=1.1.0", ">2.0.0", "<2.0.0", "<3.0.0"}).Draw(t, "range")
			entry += " range=" + text
			for from, version := range ascending {
				h.ranged[from][to] = from < to && semver.MustParseRange(text)(semver.MustParse(version))
			}
		}
		if h.deprecated[to] = sometimes("deprecated"); h.deprecated[to] {
			entry += " deprecated"
		}
		if h.withdrawn[to] = i > 0 && sometimes("withdrawn"); !h.withdrawn[to] {
			h.entries = append(h.entries, entry)
		}
	}
	return h
}

// closure returns which versions lead to which, through bundles that are in the catalog.
func (h history) closure(withRanges bool) (leads [10][10]bool) {
	for _, from := range h.released {
		for _, to := range h.released {
			leads[from][to] = !h.withdrawn[to] && (h.named[from][to] || withRanges && h.ranged[from][to])
		}
	}
	for via := range leads {
		for from := range leads {
			for to := range leads {
				leads[from][to] = leads[from][to] || leads[from][via] && leads[via][to]
			}
		}
	}
	return leads
}

func TestAnyUpgradeGraph(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for range 10 {
			tangled := rapid.Bool().Draw(t, "tangled")
			h := drawHistory(t, tangled)
			for _, start := range h.released {
				if fault := h.judge(start, tangled); fault != "" {
					t.Fatalf("from %s, %s, in:\n%s", ascending[start], fault, strings.Join(h.entries, "\n"))
				}
			}
		}
	})
}

// judge resolves again and again, as the controller does, and returns what went wrong.
func (h history) judge(start int, tangled bool) string {
	catalogs, query := graphOf(h.entries...), ask{installed: ascending[start]}.query()
	pkg := catalogs[0].Index.Packages["demo"]
	announced := versionsOf(pkg.Path(query.Installed, query))
	at, taken := start, []string(nil)
	choice, err := Resolve(catalogs, query)
	for ; err == nil && choice.Bundle.Name != query.Installed.Name; choice, err = Resolve(catalogs, query) {
		version := choice.Bundle.Version.String()
		next := slices.Index(ascending, version)
		if next == start || slices.Contains(taken, version) {
			return fmt.Sprintf("it loops: %v, %s", taken, version)
		}
		if !h.named[at][next] && !h.ranged[at][next] {
			return fmt.Sprintf("it goes from %s to %s with no edge, or down by a range", ascending[at], version)
		}
		at, taken, query.Installed = next, append(taken, version), choice.Bundle
	}
	byName, byAnyEdge, head := h.closure(false), h.closure(true), h.released[len(h.released)-1]
	switch {
	case !slices.Equal(taken, announced):
		return fmt.Sprintf("it announced %v, and took %v", announced, taken)
	case err != nil && (!h.withdrawn[at] || !strings.Contains(err.Error(), "the installed "+ascending[at])):
		return "it fails with: " + err.Error()
	case h.deprecated[at] && !h.withdrawn[start] && !h.deprecated[start]:
		return "it ends at the deprecated " + ascending[at]
	case !tangled && !h.deprecated[head] && (byName[start][head] || start == head) && at != head && h.leadsTo(head, at):
		return fmt.Sprintf("it ends at %s, and not at the head", ascending[at])
	}
	// It must name the highest version on offer that it neither reaches nor has left behind.
	held, _, why := pkg.Beyond(query.Installed, query)
	for _, other := range h.released {
		isOffered := !h.withdrawn[other] && !h.deprecated[other] && other != at
		switch {
		case !isOffered:
		case byName[at][other] && !byAnyEdge[other][at]:
			return fmt.Sprintf("it rests at %s, from which named edges lead to %s", ascending[at], ascending[other])
		case other > at && !byAnyEdge[other][at] && (held == nil || !strings.Contains(why, "from "+ascending[at])):
			return fmt.Sprintf("it rests at %s, and says nothing of %s", ascending[at], ascending[other])
		}
	}
	if held != nil && byName[slices.Index(ascending, held.Version.String())][at] {
		return fmt.Sprintf("it rests at %s, and offers %s, which came before", ascending[at], held.Version)
	}
	return ""
}

// leadsTo reports whether the head is the only one for a bundle. A withdrawal cuts a channel in two, each with a head.
func (h history) leadsTo(head, from int) bool { return h.closure(false)[from][head] }

func TestASelfCertifiedExtensionIsToldOfALaterBundleWithALowerNumber(t *testing.T) {
	catalogs := graphOf("2.4.0", "2.4.0-op.1 replaces=2.4.0")
	pkg, asked := catalogs[0].Index.Packages["demo"], ask{installed: "2.4.0", selfCertified: true}
	query := asked.query()
	later, _, why := pkg.Beyond(query.Installed, query)
	if later == nil || !strings.Contains(why, `set version to "2.4.0-op.1"`) {
		t.Fatalf("got %v, since %q", later, why)
	}
	asked.versions = "2.4.0-op.1"
	if choice, err := Resolve(catalogs, asked.query()); err != nil || choice.Bundle != later {
		t.Errorf("the cure leads to %v: %v", choice.Bundle, err)
	}
	if later, _, why = pkg.Beyond(later, query); later != nil {
		t.Errorf("at the head it names %s, since %q", later.Version, why)
	}
}
