package revision_test

import (
	"cmp"
	"testing"

	"github.com/revisor-k8s/revisor/revision"
)

func TestAnOrderFollowsTheUpgrades(t *testing.T) {
	versions := []string{"2.3.0", "2.4.0", "2.4.1", "2.4.0-op.1", "1.0.0", "2.4.0-op.2", "2.5.0"}
	order := revision.Order{}
	order.Follow("2.4.1", versions[3:5])
	order.Follow("1.0.0", versions[4:]) // A later pass begins with what runs.
	for i, a := range versions {
		for j, b := range versions {
			if got := order.Compare(a, b); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s: got %d", a, b, got)
			}
		}
	}
}
