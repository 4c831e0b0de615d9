package revision_test

import (
	"slices"
	"testing"

	"github.com/revisor-k8s/revisor/revision"
)

func TestCause(t *testing.T) {
	for want, pair := range map[string][2]string{
		"upgrade 1.0.0 → 2.0.0":                 {"1/a/p", "2/a/p"},
		"downgrade 2.0.0 → 1.0.0":               {"2/a/p", "1/a/p"},
		"rollback 2.0.0 → 1.0.0":                {"2/a/p", "1/a/p rollback=true"},
		"new image for 2.0.0":                   {"2/a/p", "2b/a/p"},
		"upgrade 1.0.0 → 2.0.0; config changed": {"1/a/p", "2/b/p"},
		"proxy changed: HTTPS_PROXY":            {"1/a/p proxy-parts=HTTPS_PROXY=1,NO_PROXY=2", "1/a/q proxy-parts=HTTPS_PROXY=3,NO_PROXY=2"},
		"proxy changed: HTTP_PROXY, trustedCA":  {"1/a/p proxy-parts=HTTP_PROXY=1,trustedCA=2", "1/a/"},
		"renderer changed: 1/cert-manager":      {"1/a/p renderer=1/builtin", "1/a/p renderer=1/cert-manager"},
	} {
		history := historyOf(pair[:]...)
		if _, got := revision.Change(history[0], history[1]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestIsRollback(t *testing.T) {
	history := historyOf("1/a/p good archived", "2/a/p failing archived", "4/a/p good archived", "3/a/p good")
	for bundle, want := range map[string]bool{"1": true, "2": false, "3": false, "4": false} {
		if got := revision.IsRollback(bundle, versionOf(bundle), history); got != want {
			t.Errorf("bundle %s: got %t", bundle, got)
		}
	}
}

func TestEachChangeHasItsKind(t *testing.T) {
	for want, change := range map[string][2]string{
		"upgrade": {"2/a/p", "3/a/q"}, "downgrade": {"2/a/p", "1/a/p"}, "rollback": {"2/a/p", "1/a/p rollback=true"}, "image": {"2/a/p", "2b/a/p"},
		"config": {"2/a/p", "2/b/q"}, "proxy": {"2/a/p", "2/a/q"}, "renderer": {"2/a/p", "2/a/p renderer=2/builtin"}, "other": {"2/a/p", "2/a/p"},
	} {
		history := historyOf(change[0], change[1])
		if got, cause := revision.Change(history[0], history[1]); got != want || !slices.Contains(revision.ChangeKinds, got) {
			t.Errorf("%q is of the kind %q, want %q", cause, got, want)
		}
	}
}
