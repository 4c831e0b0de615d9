package catalog

import (
	"fmt"
	"strings"
	"testing"
)

func memberOf(t *testing.T, pkg, version string, properties ...string) Member {
	return Member{pkg, &catalogOf(t, "main", 0, bundleBlob(pkg, version, properties...)).Index.Packages[pkg].Bundles[0]}
}

func clusterWith(members ...Member) Cluster {
	return Cluster{Installed: members, Serves: func(api API) bool { return api.Kind == "Served" }}
}

func constraint(operator string, packages ...string) string {
	return fmt.Sprintf("{type: olm.constraint, value: {%s: {constraints: [{package: {packageName: %s}}]}}}", operator, strings.Join(packages, "}}, {package: {packageName: "))
}

func TestMissing(t *testing.T) {
	cluster := clusterWith(memberOf(t, "db", "1.5.0"))
	for property, want := range map[string]string{
		needsPackage("db", ">=1.0.0 <2.0.0"):      "",
		needsPackage("db", "2.0.0"):               "package db 2.0.0 (1.5.0 is installed)",
		needsPackage("dns", ""):                   "package dns",
		apiProperty("olm.gvk.required", "Served"): "",
		apiProperty("olm.gvk.required", "Own"):    "",
		apiProperty("olm.gvk.required", "Queue"):  "API Queue (example.com/v1)",
		constraint("any", "dns", "db"):            "",
		constraint("all", "dns", "db"):            "all of (package dns, package db)",
		constraint("not", "dns"):                  "",
		constraint("not", "dns", "db"):            "none of (package dns, package db)",
		"{type: olm.constraint, value: {failureMessage: needs a certified one, cel: {rule: x}}}": `the CEL rule "x", which Revisor cannot check (an Image source installs the bundle regardless) (needs a certified one)`,
	} {
		if got := strings.Join(cluster.Missing(memberOf(t, "app", "1.0.0", property, property, apiProperty("olm.gvk", "Own"))), "; "); got != want {
			t.Errorf("%s: got %q, want %q", property, got, want)
		}
	}
}

func TestOnlyAClosedRingIsDeadlocked(t *testing.T) {
	a := memberOf(t, "a", "1.0.0", needsPackage("b", "1.0.0"), apiProperty("olm.gvk", "A"))
	b := memberOf(t, "b", "1.0.0", apiProperty("olm.gvk.required", "A"))
	needyB := memberOf(t, "b", "1.0.0", needsPackage("a", ""), needsPackage("c", ""))
	c, outsider := memberOf(t, "c", "1.0.0"), memberOf(t, "d", "1.0.0", needsPackage("a", ""))
	for name, test := range map[string]struct {
		member  Member
		waiting []Member
		want    bool
	}{
		"a ring":                  {a, []Member{b, outsider}, true},
		"waiting for a ring":      {outsider, []Member{a, b}, false},
		"alone":                   {a, nil, false},
		"a ring that lacks more":  {a, []Member{needyB}, false},
		"a ring behind another":   {a, []Member{needyB, c}, false},
		"a dependency on its way": {a, []Member{memberOf(t, "b", "1.0.0")}, false},
	} {
		if got := clusterWith().Deadlocked(test.member, test.waiting); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestPlan(t *testing.T) {
	catalogs := []Catalog{catalogOf(t, "main", 0,
		bundleBlobs("db", "1.0.0", "1.5.0", "2.0.0"),
		bundleBlob("cache", "1.0.0", needsPackage("db", "<2.0.0")),
		bundleBlob("queue", "1.0.0", apiProperty("olm.gvk", "Queue")), bundleBlob("queue", "2.0.0"),
		bundleBlob("ring", "1.0.0", needsPackage("app", ""), needsPackage("ring2", "")), bundleBlob("ring2", "1.0.0", needsPackage("ring", "")),
		bundleBlob("one", "1.0.0", apiProperty("olm.gvk", "Shared")), bundleBlob("two", "1.0.0", apiProperty("olm.gvk", "Shared")),
		bundleBlob("shy", "1.0.0"),
	)}
	// The image of "shy" states a requirement that the catalog leaves out.
	complete := func(choice Choice) *Bundle {
		if choice.Package.Name == "shy" {
			return memberOf(t, "shy", "1.0.0", needsPackage("db", "1.0.0")).Bundle
		}
		return choice.Bundle
	}
	for _, test := range []struct {
		needs     []string
		installed []Member
		want      string
	}{
		{needs: []string{needsPackage("cache", "")}, want: "db 1.5.0 [<2.0.0], cache 1.0.0 []"},
		{needs: []string{needsPackage("db", ">=1.0.0"), needsPackage("cache", "1.0.0")}, want: "db 1.5.0 [>=1.0.0 <2.0.0], cache 1.0.0 [1.0.0]"},
		{needs: []string{needsPackage("db", "!2.0.0")}, want: "db 1.5.0 [1.5.0]"},
		{needs: []string{needsPackage("cache", "")}, installed: []Member{memberOf(t, "db", "1.0.0")}, want: "cache 1.0.0 []"},
		{needs: []string{apiProperty("olm.gvk.required", "Queue"), apiProperty("olm.gvk.required", "Served")}, want: "queue 1.0.0 [1.0.0]"},
		{needs: []string{needsPackage("ring", "")}, want: "ring2 1.0.0 [], ring 1.0.0 []"},
		{needs: []string{needsPackage("shy", "")}, want: "db 1.0.0 [1.0.0], shy 1.0.0 []"},
		{needs: []string{constraint("any", "absent", "queue")}, want: "queue 2.0.0 []"},
		{needs: []string{needsPackage("db", "2.0.0"), needsPackage("cache", "")}, want: `app needs package db 2.0.0 and cache needs package db <2.0.0: catalog "main": no version of db fits; it has 2.0.0, 1.5.0, 1.0.0`},
		{needs: []string{needsPackage("cache", "")}, installed: []Member{memberOf(t, "db", "2.0.0")}, want: "cache needs package db <2.0.0 (2.0.0 is installed); change the version of that extension first"},
		{needs: []string{apiProperty("olm.gvk.required", "Shared")}, want: `app needs API Shared (example.com/v1): "one" and "two" provide it; install the one that you want first`},
		{needs: []string{apiProperty("olm.gvk.required", "Unknown")}, want: "app needs API Unknown (example.com/v1): no package in the catalogs provides it"},
	} {
		plan, err := Planner{Catalogs: Selection{Loaded: catalogs}, Cluster: clusterWith(test.installed...), Complete: complete}.Plan(memberOf(t, "app", "1.0.0", test.needs...))
		var steps []string
		for _, d := range plan {
			steps = append(steps, fmt.Sprintf("%s %s [%s]", d.Package.Name, d.Bundle.Version, d.Range))
		}
		got := strings.Join(steps, ", ")
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%v:\n got %s\nwant %s", test.needs, got, test.want)
		}
	}
}
