package preview

import (
	"testing"

	"github.com/revisor-k8s/revisor/internal/diff"
)

func TestTwoManifestsThatAddOneObjectCollide(t *testing.T) {
	for _, test := range []struct {
		action           diff.Action
		kind             string
		faults, warnings int
	}{
		{diff.Added, "CustomResourceDefinition", 1, 0},
		{diff.Added, "ClusterRole", 0, 1},
		{diff.Added, "Namespace", 0, 0},
		{diff.Added, "ValidatingWebhookConfiguration", 0, 0},
		{diff.Changed, "ConfigMap", 0, 0},
	} {
		report := diff.Report{Objects: []diff.ObjectChange{{Action: test.action, Kind: test.kind, Name: "x"}}}
		first, second := &Item{Name: "a", Result: &Result{Report: report}}, &Item{Name: "b", Result: &Result{Report: report}}
		findCollisions([]*Item{first, {Kind: clusterProxyKind}, second})
		if len(first.Faults) > 0 || len(second.Faults) != test.faults || len(second.Warnings) != test.warnings {
			t.Errorf("%s %s: got %q and %q", test.action, test.kind, second.Faults, second.Warnings)
		}
	}
}
