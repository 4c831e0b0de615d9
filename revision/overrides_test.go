package revision_test

import (
	"encoding/json"
	"fmt"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func TestWhereAnUpgradeMeetsAPatch(t *testing.T) {
	type fields = map[string]string
	const image, container = "Deployment ops/a: containers[manager].image", "Deployment ops/a: containers[manager]"
	patched := func(inputs string, overrides fields) *rev {
		r := newRevision(1, key(inputs))
		encoded, _ := json.Marshal(overrides)
		r.Annotations[v1.OverridesAnnotation] = string(encoded)
		r.Spec.Phases = []v1.Phase{{Objects: []v1.PhaseObject{{Ref: &v1.ObjectRef{Target: v1.ObjectIdentity{Kind: "Deployment", Namespace: "ops", Name: "a"}}}}}}
		return r
	}
	hotfix := patched("1/c/p", fields{image: "one"})
	for name, test := range map[string]struct {
		from, to             *rev
		hidden, lapsed, lost []string
	}{
		"a first install":                  {from: nil, to: patched("1/c/p", fields{image: "one", container: ""})},
		"the bundle's value stays":         {from: hotfix, to: patched("2/c/p", fields{image: "one"})},
		"the bundle's value changes":       {from: hotfix, to: patched("2/c/p", fields{image: "two"}), hidden: []string{image}},
		"a new patch comes with it":        {from: patched("1/c/p", nil), to: patched("2/d/p", fields{image: "two"})},
		"the proxy changes under a patch":  {from: hotfix, to: patched("1/c/q", fields{image: "two"})},
		"the bundle has the patch's value": {from: hotfix, to: patched("2/c/p", nil), lapsed: []string{image}},
		"the patch is removed":             {from: hotfix, to: patched("2/d/p", nil)},
		"an object's name is generated":    {from: patched("1/c/p", fields{"ClusterRole a.v1: rules": "x"}), to: patched("2/c/p", fields{"ClusterRole a.v2: rules": "x"})},
		"the container is renamed":         {from: hotfix, to: patched("2/c/p", fields{container: ""}), lapsed: []string{image}, lost: []string{container}},
		"a sidecar stays a sidecar":        {from: patched("1/c/p", fields{container: ""}), to: patched("2/c/p", fields{container: ""})},
	} {
		got := fmt.Sprint(revision.HiddenByPatches(test.from, test.to), revision.LapsedPatches(test.from, test.to), revision.LostByPatches(test.from, test.to))
		if want := fmt.Sprint(test.hidden, test.lapsed, test.lost); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
