package extension

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// watching gives the installed revision a watch, which is awaited if the spec has verify.
func watching(state v1.VerificationState, before string) func(*Facts) {
	return func(f *Facts) {
		installed := f.History.Installed()
		installed.Status.Verification = &v1.Verification{
			State: state, Before: before, Awaited: f.Extension.Spec.Rollout.Verify != nil, Failure: "db is broken",
		}
		if state == v1.VerificationFailed {
			installed.Status.Conditions = condition.With(installed.Status.Conditions, 0,
				condition.True(v1.TypeStalled, v1.ReasonVerificationFailed, "db is broken"))
		}
		f.Failures = f.currentFailures()
	}
}

func TestWhatFollowsFromAWatch(t *testing.T) {
	verifies := v1.RolloutConfig{Verify: &v1.VerifyConfig{}}
	approves := v1.RolloutConfig{Verify: &v1.VerifyConfig{}, ApprovedVersion: "3.0.0"}
	pins := v1.RolloutConfig{Verify: &v1.VerifyConfig{}, PinnedRevision: 1}
	open, failed := watching(v1.VerificationWatching, "1/a"), watching(v1.VerificationFailed, "1/a")
	upgraded := func(rollout v1.RolloutConfig, asked, states string) Facts {
		return factsOf(rollout, asked, "1/a good archived", "2/a good "+states)
	}
	// Each wants the first target, the reason of Ready, the versions that have failed, and the state of the upgrade.
	for name, c := range map[string]struct {
		facts Facts
		want  string
	}{
		"the plain watch delays nothing": {upgraded(automatic, "3/a", "").with(open), "3/a Succeeded [] RollingOut"},
		"a hop waits":                    {upgraded(verifies, "3/a", "").with(open), "2/a Verifying [] Resolving"},
		"an approved hop waits":          {upgraded(approves, "3/a", "").with(open), "2/a Verifying [] Resolving"},
		"a later wave waits":             {upgraded(verifies, "2/a", "tries-upgrade").with(open), "2/a Verifying [] RollingOut"},
		"an edit goes":                   {upgraded(verifies, "3/a", "edited").with(open), "3/a Succeeded [] Held"},
		"a rollback goes":                {upgraded(pins, "2/a", "").with(open), "1/a Succeeded [] "},
		"and is remembered if it leaves harm": {
			upgraded(pins, "2/a", "").with(open).with(func(f *Facts) {
				f.History.Installed().Status.Verification.Regressed = 1
				f.Failures = f.currentFailures()
			}), "1/a Succeeded [2.0.0] ",
		},
		"a first install is ready": {
			factsOf(verifies, "1/a", "1/a good").with(watching(v1.VerificationWatching, "")), "1/a Succeeded [] ",
		},
		"a failure halts":     {upgraded(verifies, "3/a", "tries-upgrade").with(failed), "2/a VerificationFailed [2.0.0] Failed"},
		"an approval goes on": {upgraded(approves, "3/a", "").with(failed), "3/a VerificationFailed [2.0.0] Held"},
		"it is rolled back":   {upgraded(rollsBack, "2/a", "").with(failed), "1/a VerificationFailed [2.0.0] "},
		"a config is to blame": {
			factsOf(rollsBack, "1/b", "1/a good archived", "1/b good").with(failed), "1/a VerificationFailed [] ",
		},
		"a proxy change blames no bundle": {
			upgraded(rollsBack, "2/a", "").with(watching(v1.VerificationFailed, "")), "2/a VerificationFailed [] ",
		},
	} {
		decision := Plan(c.facts)
		status := Status(c.facts, decision, applier.Result{History: c.facts.History})
		var versions []string
		for _, bundle := range status.FailedBundles {
			versions = append(versions, bundle.Version)
		}
		ready := condition.Of(status.Conditions, v1.TypeReady).Reason
		if decision.Targets[0].Content() != c.facts.running() && ready == v1.ReasonVerifying {
			ready = v1.ReasonSucceeded // The new revision's story follows.
		}
		got := fmt.Sprint(decision.Targets[0].Content(), " ", ready, " ", versions, " ", status.Change(v1.ChangeUpgrade).State)
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAFailedVerificationIsNoWayBackAndNoExemption(t *testing.T) {
	f := factsOf(automatic, "3/a", "1/a good archived", "2/a good archived", "2/a good archived", "3/a good from=2/a")
	// The watch over the upgrade to 2 went on under a proxy change, and failed there.
	f.History[1].Status.Verification = &v1.Verification{State: v1.VerificationWatching, Before: "1/a"}
	f.History[2].Status.Verification = &v1.Verification{State: v1.VerificationFailed, Before: "1/a"}
	if back := f.History.RollbackTarget(); revision.ContentOf(back) != content("1/a") {
		t.Errorf("a rollback goes to %s", revision.ContentOf(back))
	}
	if HasRun(f.Extension, f.History, "widgets@2") || !HasRun(f.Extension, f.History, "widgets@1") {
		t.Error("only 1 is exempt from the signature policy")
	}
}

func TestAWatchThatWasCutShortIsNoWayBack(t *testing.T) {
	f := factsOf(automatic, "3/a", "1/a good archived", "2/a good archived", "3/a good from=2/a")
	f.History[1].Status.Verification = &v1.Verification{State: v1.VerificationWatching, Awaited: true, Before: "1/a"}
	if back := f.History.RollbackTarget(); revision.ContentOf(back) != content("1/a") {
		t.Errorf("a rollback goes to %s", revision.ContentOf(back))
	}
}

func TestAReleaseIsNotVerified(t *testing.T) {
	hold := Plan(factsOf(v1.RolloutConfig{Verify: &v1.VerifyConfig{}}, "1/a").with(underHelm)).Hold(v1.GateHelmLimits)
	if hold == nil || !strings.Contains(hold.Message, "spec.rollout.verify") {
		t.Errorf("got %v", hold)
	}
}
