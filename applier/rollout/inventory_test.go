package rollout

import "testing"

func deploymentAt(resourceVersion string) *live {
	return &live{id: objectID{kind: deploymentKind, namespace: "ops", name: "x"}, uid: "u", owner: "demo", resourceVersion: resourceVersion}
}

func TestInventoryKeepsTheNewestOfRepliesAndWatchEvents(t *testing.T) {
	for name, test := range map[string]struct {
		events func(*inventory)
		want   string
	}{
		"a watch that lags a reply": {func(v *inventory) { v.learn(deploymentAt("10")); v.changed(deploymentAt("9")) }, "10"},
		"a reply that lags a watch": {func(v *inventory) { v.changed(deploymentAt("11")); v.learn(deploymentAt("10")) }, "11"},
		"a reply after the end":     {func(v *inventory) { v.deleted(deploymentAt("11")); v.learn(deploymentAt("10")) }, ""},
		"an end before a new start": {func(v *inventory) { v.learn(deploymentAt("12")); v.deleted(deploymentAt("11")) }, "12"},
		"an older list":             {func(v *inventory) { v.learn(deploymentAt("12")); v.listed(deploymentKind, nil, "11") }, "12"},
		"a newer list":              {func(v *inventory) { v.learn(deploymentAt("12")); v.listed(deploymentKind, nil, "13") }, ""},
	} {
		v := newInventory(func(string) {})
		test.events(v)
		var got string
		for _, object := range v.ownedBy("demo") {
			got += object.resourceVersion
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
		v := newInventory(func(extension string) { woken = woken || extension == "demo" })
		service := &live{id: objectID{serviceKind, "ops", "s"}, owner: "demo", selector: test.selector}
		v.put(nil, service)
		old := &live{id: objectID{deploymentKind, test.namespace, "d"}, owner: test.owner, podLabels: test.before}
		v.put(nil, old)
		v.put(old, &live{id: old.id, owner: test.owner, podLabels: test.pods})
		if got := len(v.selectedBy(service)) > 0; got != test.want || woken != (test.want || test.before != nil) {
			t.Errorf("%s: overlaps %t, woken %t", name, got, woken)
		}
	}
}
