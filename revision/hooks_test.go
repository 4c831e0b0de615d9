package revision_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// chartRevision reads "bundle/config/proxy" and states. A config's first letter stands for its values.
func chartRevision(text string) *rev {
	r := historyOf(text)[0]
	r.Spec.Source.Image = "chart@" + r.Spec.Key.BundleDigest
	r.Spec.Source.Values.Digest = r.Spec.Key.ConfigHash[:1]
	return r
}

func TestHookChange(t *testing.T) {
	last := func(action v1.HookAction, target string, stage v1.HookStage) *v1.HookProgress {
		return &v1.HookProgress{
			Action: action, Target: revision.StampOf(chartRevision(target)).HookTarget(), Stage: stage, Begun: true,
		}
	}
	installedOne, upgrading := last(v1.HookInstall, "1/a/p", v1.StageDone), last(v1.HookUpgrade, "2/a/p", v1.StageObjects)
	unbegun, interrupted := *upgrading, *upgrading
	unbegun.Begun, interrupted.Interrupted = false, true
	for _, c := range []struct {
		name string
		// installed has a revision, and found has only been noted on the extension.
		installed, found, next string
		last                   *v1.HookProgress
		pinned                 bool
		want                   string
	}{
		{name: "a first install", next: "1/a/p", want: "install PreHooks"},
		{
			name: "other values after a failed install", next: "1/b/p", last: last(v1.HookInstall, "1/a/p", v1.StagePostHooks),
			want: "install PreHooks",
		},
		{name: "another chart", installed: "1/a/p", next: "2/a/p", last: installedOne, want: "upgrade PreHooks"},
		{name: "other values", installed: "1/a/p", next: "1/b/p", last: installedOne, want: "upgrade PreHooks"},
		{name: "a downgrade to what never ran", installed: "2/a/p", next: "1/a/p", want: "upgrade PreHooks"},
		{name: "a patch", installed: "1/a/p", next: "1/a2/p", last: installedOne, want: "install Done"},
		{name: "a proxy", installed: "1/a/p", next: "1/a/q", last: installedOne, want: "install Done"},
		{name: "a proxy after a takeover", installed: "1/a/p", next: "1/a/q"},
		{name: "a repair", installed: "2/a/p", next: "2/a/p good", last: upgrading},
		{name: "a restore or a takeover", found: "1/a/p", next: "1/a/p"},
		{name: "a restored rollback", found: "1/a/p", next: "1/a/p rollback=true", pinned: true},
		{name: "an upgrade of what was found", found: "1/a/p", next: "2/a/p", want: "upgrade PreHooks"},
		{name: "a history lost in an upgrade", found: "1/a/p", next: "1/a/p", last: upgrading},
		{name: "a proxy in an upgrade", installed: "1/a/p", next: "2/a/q", last: upgrading, want: "upgrade Objects"},
		{name: "a proxy that overtakes one", installed: "1/a/p", next: `1/a/q intent={"proxyFirst":true}`, last: upgrading},
		{name: "the upgrade after that", installed: "1/a/q", next: "2/a/q", last: &interrupted, want: "upgrade Objects"},
		{name: "a proxy after one was interrupted", installed: "1/a/q", next: "1/a/r", last: &interrupted},
		{name: "an upgrade that is given up", installed: "1/a/p", next: "1/a/p", last: upgrading, want: "rollback PreHooks"},
		{name: "one that had written nothing", installed: "1/a/p", next: "1/a/q", last: &unbegun},
		{name: "an earlier chart", installed: "2/a/p", next: "1/a/p rollback=true", want: "rollback PreHooks"},
		{name: "a pin to earlier values", installed: "1/b/p", next: "1/a/p", pinned: true, want: "rollback PreHooks"},
		{name: "an automatic rollback", installed: "1/b/p", next: "1/a/p rolled-back-from=1/b", want: "rollback PreHooks"},
		{
			name: "other values after a rollback", installed: "1/a/p rollback=true rolled-back-from=2/a",
			next: "1/b/p rollback=true rolled-back-from=2/a", want: "upgrade PreHooks",
		},
		{
			name: "a retry after a rollback", installed: "1/a/p", next: "2/a/p",
			last: last(v1.HookRollback, "1/a/p", v1.StageDone), want: "upgrade PreHooks",
		},
	} {
		extension := &v1.ClusterExtension{Status: v1.ClusterExtensionStatus{Hooks: c.last}}
		var installed *rev
		if c.installed != "" {
			installed = chartRevision(c.installed)
		}
		if c.found != "" {
			stamp := revision.StampOf(chartRevision(c.found))
			extension.Annotations = map[string]string{v1.InstalledBundleAnnotation: stamp.String()}
		}
		if c.pinned {
			extension.Spec.Rollout.PinnedRevision = 1
		}
		var got string
		change := revision.HookChange(extension, chartRevision(c.next), revision.BaselineOf(extension, installed))
		if change != nil {
			got = fmt.Sprint(change.Action, " ", change.Stage)
		}
		if got != c.want || change != nil && change.Interrupted {
			t.Errorf("%s: got %+v, want %q", c.name, change, c.want)
		}
	}
}

// withHooks reads "Kind name weight content". Each is a hook of pre-upgrade.
func withHooks(t *testing.T, hooks ...string) *rev {
	t.Helper()
	r := &rev{}
	for _, text := range hooks {
		var kind, name, content string
		hook := v1.Hook{HookRule: v1.HookRule{Events: []v1.HookEvent{v1.HookPreUpgrade}}}
		if _, err := fmt.Sscan(text, &kind, &name, &hook.Weight, &content); err != nil {
			t.Fatal(err)
		}
		version := map[bool]string{true: "batch/v1", false: "v1"}[kind == "Job"]
		hook.Manifest.Object = &runtime.RawExtension{Raw: fmt.Appendf(nil,
			`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":%q}`, version, kind, name, content)}
		r.Spec.Hooks = append(r.Spec.Hooks, hook)
	}
	return r
}

func describeHooks(hooks []revision.Hook) string {
	var names []string
	for _, hook := range hooks {
		names = append(names, hook.Identity.Kind+"/"+hook.Identity.Name)
	}
	return strings.Join(names, " ")
}

func TestHooksRunByWeightThenNameThenTheChartsOrder(t *testing.T) {
	r := withHooks(t, "ServiceAccount b 0 x", "Job b 0 x", "Job z -5 x", "Job a 10 x", "Job c 2 x", "Pod a 0 x", "Job z -5 y")
	const want = "Job/z Pod/a ServiceAccount/b Job/b Job/c Job/a"
	if got := describeHooks(revision.HooksOf(r, v1.HookPreUpgrade, v1.HookPostUpgrade)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNextHookAttempt(t *testing.T) {
	const account, first, second = "ServiceAccount account 0 x", "Job first 1 x", "Job second 2 x"
	const again, waits = "ServiceAccount/account Job/second", "Job/second"
	same, proxied := []string{account, first, second}, []string{account, "Job first 1 y", "Job second 2 y"}
	for _, c := range []struct {
		name    string
		state   v1.HookState
		hooks   []string
		retried bool
		moves   bool
		due     string
	}{
		{"a failure stays", v1.HookStateFailed, same, false, false, waits},
		{"a retry", v1.HookStateFailed, same, true, true, again},
		{"a proxy after a failure", v1.HookStateFailed, proxied, false, true, again},
		{"a proxy for a pod that is stuck", v1.HookStateStuck, proxied, false, true, again},
		{"a proxy for one that runs", v1.HookStateRunning, proxied, false, false, waits},
		{"a retry of one that runs", v1.HookStateRunning, same, true, false, waits},
		{"a new CA", v1.HookStateFailed, append([]string{"ConfigMap ca -9 x"}, same...), false, true, "ConfigMap/ca " + again},
		{"a later hook changes", v1.HookStateFailed, append([]string{"Job third 3 x"}, same...), false, false, waits + " Job/third"},
		{"it is skipped", v1.HookStateRunning, same[:2], false, true, "ServiceAccount/account"},
	} {
		change := &v1.HookProgress{Action: v1.HookUpgrade, Stage: v1.StagePreHooks}
		for _, hook := range revision.HooksOf(withHooks(t, same...), v1.HookPreUpgrade) {
			change.Runs = append(change.Runs, v1.HookRun{
				ObjectIdentity: hook.Identity, Event: hook.Event, Digest: hook.Digest, State: v1.HookStateSucceeded,
			})
		}
		change.Runs[2].State = c.state
		r, attempt := withHooks(t, c.hooks...), revision.HookAttempt(change)
		retry := map[bool]string{true: attempt, false: "an earlier one"}[c.retried]
		moved := revision.NextHookAttempt(change, revision.HooksOf(r, v1.HookPreUpgrade), retry)
		due := describeHooks(revision.DueHooks(change, r))
		if moved != c.moves || moved == (revision.HookAttempt(change) == attempt) || due != c.due {
			t.Errorf("%s: got %t with %q due, want %t with %q", c.name, moved, due, c.moves, c.due)
		}
	}
}
