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
