package catalog

import (
	"cmp"
	"strings"
	"testing"
)

func demoCatalog(t *testing.T, extra ...string) Catalog {
	return catalogOf(t, "main", 0, append(extra,
		bundleBlobs("demo", "1.0.0", "1.0.1", "1.1.0", "1.2.0", "1.10.0", "2.0.0", "2.1.0-rc.1"),
		bundleBlobs("limitador-operator", "1.0.0", "1.0.0+2", "1.0.0+10"),
		bundleBlobs("dns-operator", "1.0.0"),
		channelBlob("demo", "stable",
			"name: demo.v1.0.0",
			"name: demo.v1.0.1, replaces: demo.v1.0.0, skipRange: nonsense",
			"name: demo.v1.1.0, replaces: demo.v1.0.1, skips: [demo.v1.0.0, demo.v0.9.0]",
			"name: demo.v1.2.0, replaces: demo.v1.1.0",
			"name: demo.v1.10.0, replaces: demo.v1.2.0"),
		channelBlob("demo", "fast",
			"name: demo.v2.0.0, skipRange: '>=1.2.0 <2.0.0'",
			"name: demo.v2.1.0-rc.1, replaces: demo.v2.0.0"),
	)...)
}

type ask struct {
	pkg, versions, channels, installed string
	selfCertified                      bool
}

func (a ask) query() Query {
	pkg := cmp.Or(a.pkg, "demo")
	return Query{Package: pkg, Range: must(ParseRange(a.versions)), Channels: strings.Fields(a.channels), Installed: installed(pkg, a.installed), SelfCertified: a.selfCertified}
}

func TestUpgradesFollowTheGraph(t *testing.T) {
	catalogs := []Catalog{demoCatalog(t)}
	for question, want := range map[ask]string{
		{}:                                       "2.1.0-rc.1",
		{versions: "*"}:                          "2.0.0",
		{versions: ">=2.1.0-0"}:                  "2.1.0-rc.1",
		{versions: "1.x"}:                        "1.10.0",
		{versions: "~1.0"}:                       "1.0.1",
		{versions: "v1.1.0"}:                     "1.1.0",
		{versions: "<1.1 || >=3"}:                "1.0.1",
		{versions: ">=1, <2, !=1.10.0"}:          "1.2.0",
		{channels: "stable"}:                     "1.10.0",
		{channels: "stable absent"}:              "1.10.0",
		{installed: "1.0.0"}:                     "1.1.0 1.2.0 2.0.0 2.1.0-rc.1",
		{installed: "1.0.0", channels: "stable"}: "1.1.0 1.2.0 1.10.0",
		{installed: "1.0.0", versions: "1.0.x"}:  "1.0.1",
		{installed: "0.9.0", versions: "<1.2"}:   "1.1.0",
		{installed: "1.5.0", versions: "2.0.0"}:  "2.0.0",
		{installed: "1.10.0", versions: "1.x"}:   "",
		{installed: "2.0.0", versions: "1.0.0", selfCertified: true}: "1.0.0",
		{pkg: "limitador-operator"}:                                  "1.0.0+10",
		{pkg: "limitador-operator", installed: "1.0.0+2"}:            "",
	} {
		got, err := upgradePath(catalogs, question.query())
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, %v; want %s", question, got, err, want)
		}
	}
}

func TestARefusalSaysWhatExists(t *testing.T) {
	catalogs := []Catalog{demoCatalog(t)}
	for question, want := range map[ask]string{
		{pkg: "limitador"}:                      `no package "limitador" in catalog "main"; did you mean "limitador-operator"?`,
		{pkg: "dsn-operator"}:                   `did you mean "dns-operator"?`,
		{pkg: "postgres-operator"}:              `no package "postgres-operator" in catalog "main"; "revisor search" lists the packages`,
		{channels: "stabel"}:                    `catalog "main": demo has no bundle in channel "stabel"; its channels are "fast", "stable"`,
		{versions: "3.x"}:                       `no version of demo matches "3.x"; it has 2.1.0-rc.1, 2.0.0, 1.10.0, 1.2.0, 1.1.0, 1.0.1, 1.0.0`,
		{versions: "1.x", channels: "fast"}:     `no version of demo in channel "fast" matches "1.x"; it has 2.1.0-rc.1, 2.0.0; 1.10.0 is in channel "stable"`,
		{installed: "1.0.0", versions: "2.0.0"}: `demo 2.0.0 is not a direct upgrade from the installed 1.0.0; the way is 1.0.0 → 1.1.0 → 1.2.0 → 2.0.0; set version to ">=1.0.0 <=2.0.0"`,
		{installed: "1.2.0", versions: "1.0.x"}: `demo 1.0.1 is older than the installed 1.2.0`,
		{installed: "0.9.0", versions: "1.0.1"}: `no upgrade of demo leads from the installed 0.9.0 to 1.0.1; it can reach 2.1.0-rc.1, 2.0.0, 1.10.0, 1.2.0, 1.1.0; choose`,
		{installed: "1.0.0", channels: "fast"}:  `demo in channel "fast" has no upgrade from the installed 1.0.0; set upgradeConstraintPolicy: SelfCertified`,
	} {
		if _, err := Resolve(catalogs, question.query()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v:\n got %v\nwant %s", question, err, want)
		}
	}
}

func TestChoosingBetweenCatalogs(t *testing.T) {
	older, newer := bundleBlob("demo", "1.0.0"), bundleBlob("demo", "2.0.0")
	deprecated := deprecationsBlob("demo", "reference: {schema: olm.bundle, name: demo.v2.0.0}, message: broken")
	for want, catalogs := range map[string][]Catalog{
		"high 1.0.0":  {catalogOf(t, "low", -5, newer), catalogOf(t, "high", 0, older)},
		"low 1.0.0":   {catalogOf(t, "high", 9, newer, deprecated), catalogOf(t, "low", 0, older)},
		"mixed 1.0.0": {catalogOf(t, "mixed", 0, older, newer, deprecated)},
		"only 2.0.0":  {catalogOf(t, "other", 9, bundleBlob("other", "1.0.0")), catalogOf(t, "only", 0, newer, deprecated)},
		`catalogs "a" (2.0.0) and "b" (1.0.0) offer demo at the same priority, 3;`: {catalogOf(t, "b", 3, older), catalogOf(t, "c", 0, older), catalogOf(t, "a", 3, newer)},
		"no catalog is available": nil,
	} {
		var got string
		if choice, err := Resolve(catalogs, ask{}.query()); err != nil {
			got = err.Error()
		} else {
			got = choice.Catalog + " " + choice.Bundle.Version.String()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBeyond(t *testing.T) {
	pkg := demoCatalog(t, deprecationsBlob("demo", "reference: {schema: olm.bundle, name: demo.v2.1.0-rc.1}")).Index.Packages["demo"]
	for question, want := range map[ask]string{
		{installed: "1.0.0"}:                                                           "",
		{installed: "1.0.0", versions: "1.0.0"}:                                        "2.0.0 outside",
		{installed: "1.0.0", versions: "1.0.0", channels: "stable"}:                    "1.10.0 outside",
		{installed: "1.0.0", versions: "1.x", channels: "stable"}:                      "",
		{installed: "2.0.0", versions: "2.0.0"}:                                        "",
		{installed: "1.0.0", versions: "1.0.0", channels: "fast"}:                      "2.0.0: no upgrade leads there from 1.0.0",
		{installed: "1.0.0", versions: "1.0.0", channels: "fast", selfCertified: true}: "2.0.0 outside",
	} {
		query, got := question.query(), ""
		if held, outside, why := pkg.Beyond(query.Installed, query); outside {
			got = held.Version.String() + " outside"
		} else if held != nil {
			got = held.Version.String() + ": " + why
		}
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%+v: got %q, want %q", question, got, want)
		}
	}
}

func TestSkip(t *testing.T) {
	chain := catalogOf(t, "main", 0, "---\nschema: olm.package\nname: demo\n", bundleBlobs("demo", "1.0.0", "1.1.0", "1.2.0", "1.3.0"),
		channelBlob("demo", "stable", "name: demo.v1.0.0", "name: demo.v1.1.0, replaces: demo.v1.0.0",
			"name: demo.v1.2.0, replaces: demo.v1.1.0", "name: demo.v1.3.0, replaces: demo.v1.2.0"))
	for _, test := range []struct{ installed, versions, skip, want string }{
		{"1.0.0", "", "", "1.1.0"},
		{"1.0.0", "", "1.1.0", "1.2.0"},
		{"1.0.0", "", "v1.1.0 1.2.0", "1.3.0"},
		{"1.0.0", "", "1.2.0", "1.1.0"},
		{"1.2.0", "", "1.3.0", "1.2.0"},
		{"1.1.0", "1.1.x", "1.1.0", "1.1.0; spec.source.catalog.version is"},
		{"", "", "1.3.0", "1.2.0"},
		{"1.0.0", "!=1.1.0", "", "1.0.0; the way there leads through 1.1.0, which spec.source.catalog.version excludes"},
		{"1.0.0", "!=1.1.0", "1.1.0", "1.2.0"},
		{"1.0.0", "1.1.0", "1.1.0", `catalog "main": demo 1.1.0 is in spec.source.catalog.skipVersions`},
	} {
		query := ask{installed: test.installed, versions: test.versions}.query()
		query.Skip = strings.Fields(test.skip)
		var got string
		if choice, err := Resolve([]Catalog{chain}, query); err != nil {
			got = err.Error()
		} else if held, _, why := choice.Package.Beyond(choice.Bundle, query); held != nil {
			got = choice.Bundle.Version.String() + "; " + why
		} else {
			got = choice.Bundle.Version.String()
		}
		if !strings.HasPrefix(got, test.want) || strings.Contains(got, "; ") && !strings.Contains(test.want, " ") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestDeprecations(t *testing.T) {
	pkg := demoCatalog(t,
		deprecationsBlob("demo",
			"reference: {schema: olm.package}, message: use demo2",
			"reference: {schema: olm.channel, name: fast}, message: too fast",
			"reference: {schema: olm.bundle, name: demo.v1.0.0}, message: leaks"),
		deprecationsBlob("demo", "reference: {schema: olm.channel, name: stable}, message: only the first list counts"),
	).Index.Packages["demo"]
	if got, want := pkg.Deprecations(nil, "demo.v1.0.0"), (Deprecations{"use demo2", "too fast", "leaks"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, want := pkg.Deprecations([]string{"stable"}, "demo.v1.1.0"), (Deprecations{Package: "use demo2"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestARangeNamesOnlyAnExactVersion(t *testing.T) {
	for text, want := range map[string]bool{"1.2.0": true, "= v1.2.0": true, "1.2.0+4": true, "1.2.0+5": false, "1.2": false, "<=1.2.0": false, "1.2.0 || 1.3.0": false, "": false} {
		if got := must(ParseRange(text)).Names(must(ParseVersion("1.2.0+4"))); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
