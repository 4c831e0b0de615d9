package inventory

import (
	"testing"

	"github.com/revisor-k8s/revisor/internal/kube"
)

func deploymentAt(resourceVersion string) *Object {
	return &Object{ID: ID{kube.Deployment, "ops", "x"}, UID: "u", Owner: "demo", ResourceVersion: resourceVersion}
}

func TestInventoryKeepsTheNewestOfRepliesAndWatchEvents(t *testing.T) {
	for name, test := range map[string]struct {
		events func(*store)
		want   string
	}{
		"a watch that lags a reply": {func(v *store) { v.Learn(deploymentAt("10")); v.changed(deploymentAt("9")) }, "10"},
		"a reply that lags a watch": {func(v *store) { v.changed(deploymentAt("11")); v.Learn(deploymentAt("10")) }, "11"},
		"a reply after the end":     {func(v *store) { v.deleted(deploymentAt("11")); v.Learn(deploymentAt("10")) }, ""},
		"an end before a new start": {func(v *store) { v.Learn(deploymentAt("12")); v.deleted(deploymentAt("11")) }, "12"},
		"an older list":             {func(v *store) { v.Learn(deploymentAt("12")); v.listed(kube.Deployment, nil, "11") }, "12"},
		"a newer list":              {func(v *store) { v.Learn(deploymentAt("12")); v.listed(kube.Deployment, nil, "13") }, ""},
	} {
		v := newStore(func(string) {})
		test.events(v)
		var got string
		for _, object := range v.OwnedBy("demo") {
			got += object.ResourceVersion
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAServiceOverlapsOnlyWithOthersPodsThatHaveAllItsLabels(t *testing.T) {
	type pairs = map[string]string
	both := pairs{"app": "a", "role": "manager"}
	for name, test := range map[string]struct {
		owner, namespace       string
		selector, before, pods pairs
		want                   bool
	}{
		"another's pods":     {"other", "ops", pairs{"role": "manager"}, nil, both, true},
		"with every label":   {"other", "ops", both, nil, both, true},
		"with one of two":    {"other", "ops", both, nil, pairs{"app": "b", "role": "manager"}, false},
		"since relabelled":   {"other", "ops", both, both, pairs{"app": "b"}, false},
		"its own":            {"demo", "ops", both, nil, both, false},
		"in another place":   {"other", "far", both, nil, both, false},
		"without a selector": {"other", "ops", nil, nil, both, false},
	} {
		var woken bool
		v := newStore(func(extension string) { woken = woken || extension == "demo" })
		service := &Object{ID: ID{kube.Service, "ops", "s"}, Owner: "demo", Selector: test.selector}
		v.put(nil, service)
		old := &Object{ID: ID{kube.Deployment, test.namespace, "d"}, Owner: test.owner, PodLabels: test.before}
		v.put(nil, old)
		v.put(old, &Object{ID: old.ID, Owner: test.owner, PodLabels: test.pods})
		if got := len(v.ForeignTargets(service)) > 0; got != test.want || woken != (test.want || test.before != nil) {
			t.Errorf("%s: overlaps %t, woken %t", name, got, woken)
		}
	}
}
