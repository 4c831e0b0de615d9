package extension

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestDependsOn(t *testing.T) {
	on := func(allowed, version string, state LinkState) func(*Facts) {
		return func(f *Facts) {
			f.Dependencies = append(f.Dependencies, Link{Name: "stores", Range: allowed, Version: version, State: state})
		}
	}
	neededAt := func(allowed string) func(*Facts) {
		return func(f *Facts) { f.Dependents = []Link{{Name: "shops", Range: allowed}} }
	}
	first, upgrade := factsOf(automatic, "1/a"), factsOf(automatic, "2/a", "1/a good")
	for name, test := range map[string]struct {
		facts Facts
		// want is "" if the gate is open. Otherwise it is "waits" or "blocks", and a part of the message.
		want string
	}{
		"ready":                       {first.with(on("1.x", "1.2.0", LinkReady)), ""},
		"any version":                 {first.with(on("", "0.1.0-rc.1", LinkReady)), ""},
		"absent":                      {first.with(on("", "", LinkAbsent)), "blocks does not exist"},
		"being installed":             {first.with(on("", "", LinkChanging)), "waits is rolling out"},
		"its install is stuck":        {first.with(on("", "", LinkUnready)), "blocks is not ready"},
		"being uninstalled":           {first.with(on("", "1.0.0", LinkDeleted)), "blocks being uninstalled"},
		"at rest out of range":        {upgrade.with(on("2.x", "1.2.0", LinkReady)), "blocks which runs 1.2.0"},
		"on its way into range":       {upgrade.with(on("2.x", "1.2.0", LinkChanging)), "waits is rolling out"},
		"in range and unwell":         {upgrade.with(on("1.x", "1.2.0", LinkUnready)), "waits revisor status stores"},
		"a fault outranks a wait":     {first.with(on("", "", LinkChanging)).with(on("", "", LinkAbsent)), "blocks does not exist"},
		"a range that is none":        {first.with(on("new", "1.2.0", LinkReady)), "blocks is not a version"},
		"a circle":                    {first.with(func(f *Facts) { f.Cycle = []string{"a", "b", "a"} }), "blocks a → b → a"},
		"a config goes on":            {factsOf(automatic, "1/b", "1/a good").with(on("", "", LinkAbsent)), ""},
		"so does going back":          {factsOf(automatic, "1/a", "1/a good archived", "2/a good edited").with(neededAt("2.x")), ""},
		"an offer is shown meanwhile": {factsOf(manual, "2/a", "1/a good").with(on("", "1.0.0", LinkUnready)), ""},

		"within a dependent's range": {upgrade.with(neededAt("<3")), ""},
		"out of it":                  {upgrade.with(neededAt("1.x")), "blocks shops needs widgets 1.x"},
		"on the way into it":         {upgrade.with(neededAt("3.x")), ""},
		"out of it and in again":     {upgrade.with(toThree).with(neededAt("1.x || 3.x")), ""},
	} {
		t.Run(name, func(t *testing.T) {
			decision := Plan(test.facts)
			hold := decision.Hold(v1.GateDependsOn)
			kind, part, _ := strings.Cut(test.want, " ")
			if (hold == nil) != (kind == "") || hold != nil && (hold.Blocks != (kind == "blocks") || !strings.Contains(hold.Message, part)) {
				t.Fatalf("got %+v, want %q", hold, test.want)
			}
			for _, content := range decision.Permit.Contents {
				if hold != nil && content == decision.Goal {
					t.Errorf("%s may begin under the hold", content)
				}
			}
		})
	}
}

// linked implements Links. It has what each extension depends on, and all of them have begun to run.
type linked map[string][]string

func (l linked) Extension(_ context.Context, name string) (*v1.ClusterExtension, error) {
	extension := &v1.ClusterExtension{Status: v1.ClusterExtensionStatus{LatestRevision: 1}}
	extension.Name = name
	for _, on := range l[name] {
		extension.Spec.DependsOn = append(extension.Spec.DependsOn, v1.Dependency{Name: on})
	}
	return extension, nil
}

func (l linked) Dependents(ctx context.Context, name string) (dependents []v1.ClusterExtension, _ error) {
	for _, other := range slices.Sorted(maps.Keys(l)) {
		if extension, _ := l.Extension(ctx, other); slices.Contains(l[other], name) {
			dependents = append(dependents, *extension)
		}
	}
	return dependents, nil
}

func TestAnUninstallWaitsForItsDependentsOutsideACircle(t *testing.T) {
	for want, links := range map[string]linked{
		"":    {"a": {"a", "b"}, "b": {"c"}, "c": {"a"}},
		"b c": {"b": {"a"}, "c": {"a", "b"}, "d": {"c"}},
		"d":   {"a": {"b"}, "b": {"a", "c"}, "c": {"b"}, "d": {"a"}},
	} {
		first, _ := links.Extension(t.Context(), "a")
		waits, err := UninstallWaits(t.Context(), links, first)
		var got []string
		for _, wait := range waits {
			got = append(got, wait.Name)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%v: got %v, %v, want %q", links, got, err, want)
		}
	}
}
