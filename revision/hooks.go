package revision

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Hook is one of a revision's hooks, at one of its events.
type Hook struct {
	v1.Hook
	Event    v1.HookEvent
	Identity v1.ObjectIdentity
	// Digest covers its manifest. A task's also covers the hooks before it, such as its account and the trusted CA.
	Digest string
}

// IsTask reports whether a hook is waited for until it ends. Any other has done its part once it is written.
func IsTask(hook v1.ObjectIdentity) bool {
	kind := hook.GroupKind().String()
	return kind == "Job.batch" || kind == "Pod"
}

// Deletes reports whether the hook has a delete policy.
func (h Hook) Deletes(policy v1.HookDeletePolicy) bool {
	return slices.Contains(h.DeletePolicies, policy) || len(h.DeletePolicies) == 0 && policy == v1.HookBeforeCreation
}

// HooksOf returns the hooks that a revision, which may be nil, has for some events. They are in the order in which
// Helm runs them: by event, by weight, and then by name. Of two that are the same object, only the later one counts.
func HooksOf(rev *v1.ClusterExtensionRevision, events ...v1.HookEvent) (all []Hook) {
	if rev == nil {
		return nil
	}
	for _, event := range events {
		var hooks []Hook
		for _, hook := range rev.Spec.Hooks {
			if slices.Contains(hook.Events, event) {
				identity, digest, _ := Describe(hook.Manifest) // The checks report an entry that cannot be read.
				hooks = slices.DeleteFunc(hooks, func(earlier Hook) bool { return earlier.Identity == identity })
				hooks = append(hooks, Hook{Hook: hook, Event: event, Identity: identity, Digest: shortDigest(digest)})
			}
		}
		slices.SortStableFunc(hooks, func(a, b Hook) int {
			return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Identity.Name, b.Identity.Name))
		})
		var soFar string
		for i, hook := range hooks {
			soFar = shortDigest(soFar + hook.Digest)
			if IsTask(hook.Identity) {
				hooks[i].Digest = soFar
			}
		}
		all = append(all, hooks...)
	}
	return all
}

// DistinctEntries is EntriesAndHooks, without the hooks that have the identity of an earlier entry.
func DistinctEntries(rev *v1.ClusterExtensionRevision) []v1.PhaseObject {
	if rev == nil || len(rev.Spec.Hooks) == 0 {
		return Entries(rev)
	}
	seen := map[v1.ObjectIdentity]bool{}
	return slices.DeleteFunc(EntriesAndHooks(rev), func(entry v1.PhaseObject) bool {
		identity, _, _ := Describe(entry) // Loading reports an entry that cannot be read.
		repeated := seen[identity]
		seen[identity] = true
		return repeated
	})
}

func shortDigest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// HookTarget identifies all that a chart's templates see. Hooks run only when that changes.
func (s Stamp) HookTarget() string { return shortDigest(s.Digest() + "/" + s.Values.Digest) }

// Baseline is what has last rolled out.
type Baseline struct {
	Stamp
	// Recorded is false if it has no revision, and was only found running.
	Recorded bool
}

// BaselineOf goes by the installed revision, or if that is nil by the extension's note. It is nil if nothing is installed.
func BaselineOf(extension *v1.ClusterExtension, installed *v1.ClusterExtensionRevision) *Baseline {
	if installed != nil {
		return &Baseline{StampOf(installed), true}
	}
	if noted := ParseStamp(extension.Annotations[v1.InstalledBundleAnnotation]); noted != nil {
		return &Baseline{Stamp: *noted}
	}
	return nil
}

// HookChange returns the change that a revision begins or goes on with, or nil if it runs no hook.
// installed is nil if nothing is. The result is a copy.
func HookChange(
	extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, installed *Baseline,
) *v1.HookProgress {
	last, target, annotations := extension.Status.Hooks, StampOf(rev).HookTarget(), AnnotationsOf(rev)
	change := &v1.HookProgress{
		Action: v1.HookRollback, Target: target, Revision: rev.Spec.Revision, Stage: v1.StagePreHooks,
	}
	switch {
	case HasSucceeded(rev):
		return nil
	case last != nil && last.Target == target:
		change = last.DeepCopy()
		change.Interrupted = false
	case installed == nil:
		change.Action, change.Runs = v1.HookInstall, doneAtInstall(last, rev)
	case installed.HookTarget() == target:
		// This goes back only if a change has left the installed chart and values, and is given up.
		if last == nil || !last.Begun || last.Interrupted || annotations.ProxyFirst || !installed.Recorded {
			return nil
		}
	case extension.Spec.Rollout.PinnedRevision != 0,
		annotations.Rollback && installed.Digest() != rev.Spec.Key.BundleDigest,
		annotations.IsAutoRollback() && installed.RolledBackFrom != annotations.RolledBackFrom.String():
	default:
		change.Action = v1.HookUpgrade
	}
	return change
}

// doneAtInstall returns the hooks that another attempt at a first install does not repeat. Once the objects of an
// earlier one exist, they may use what those made, such as a key. Helm too would now run only those for an upgrade.
func doneAtInstall(last *v1.HookProgress, rev *v1.ClusterExtensionRevision) (runs []v1.HookRun) {
	if last == nil || last.Action != v1.HookInstall || last.Stage == v1.StagePreHooks {
		return nil
	}
	for _, hook := range HooksOf(rev, v1.HookPreInstall) {
		if run := hook.RunIn(last); run != nil && !slices.Contains(hook.Events, v1.HookPreUpgrade) {
			runs = append(runs, *run)
			runs[len(runs)-1].Digest = hook.Digest
		}
	}
	return runs
}

// DueHooks returns those of a revision's hooks that a change, which may be nil, has yet to run or to finish.
func DueHooks(change *v1.HookProgress, rev *v1.ClusterExtensionRevision) []Hook {
	if change == nil || change.Stage == v1.StageDone {
		return nil
	}
	events := []v1.HookEvent{change.Action.Pre(), change.Action.Post()}
	if change.Stage != v1.StagePreHooks {
		events = events[1:]
	}
	return slices.DeleteFunc(HooksOf(rev, events...), func(hook Hook) bool { return hook.IsDone(change) })
}

// RunIn returns a change's entry for the hook, or nil. It is no copy.
func (h Hook) RunIn(change *v1.HookProgress) *v1.HookRun {
	if at := slices.IndexFunc(change.Runs, h.Is); at >= 0 {
		return &change.Runs[at]
	}
	return nil
}

// Is reports whether a run is this hook's.
func (h Hook) Is(run v1.HookRun) bool {
	return run.Event == h.Event && run.ObjectIdentity == h.Identity
}

// IsDone is true for good once a task has succeeded. Any other hook is written again if its manifest changes, since
// a later task may need it, as it does a new CA.
func (h Hook) IsDone(change *v1.HookProgress) bool {
	run := h.RunIn(change)
	return run != nil && run.State == v1.HookStateSucceeded && (IsTask(h.Identity) || run.Digest == h.Digest)
}

// UnfinishedRun returns the hook of a change, which may be nil, that runs or has failed. There is at most one.
func UnfinishedRun(change *v1.HookProgress) *v1.HookRun {
	if change != nil {
		for i, run := range change.Runs {
			if run.State != v1.HookStateSucceeded {
				return &change.Runs[i]
			}
		}
	}
	return nil
}

// FailedRun returns the hook of a change, which may be nil, that waits for a retry.
func FailedRun(change *v1.HookProgress) *v1.HookRun {
	if run := UnfinishedRun(change); run != nil && run.State == v1.HookStateFailed && !change.Interrupted {
		return run
	}
	return nil
}

// HookAttempt names the current attempt of a change. No other has the same name.
func HookAttempt(change *v1.HookProgress) string {
	return fmt.Sprintf("%s-%d-%s-%d", change.Action, change.Revision, change.Target, change.Attempt)
}

// NextHookAttempt gives up a change's unfinished hook, and reports that, if it is no longer among the hooks, has failed
// and is asked for again, or has come to grief with another manifest than it has now. retry is the value of
// v1.RetryHookAnnotation.
//
// Tasks that have succeeded stay done. The other hooks of the event are due again, since the failure may have
// deleted them.
func NextHookAttempt(change *v1.HookProgress, hooks []Hook, retry string) bool {
	unfinished := UnfinishedRun(change)
	if unfinished == nil {
		return false
	}
	run := *unfinished
	if at := slices.IndexFunc(hooks, func(hook Hook) bool { return hook.Is(run) }); at >= 0 {
		isRetried := run.State == v1.HookStateFailed && retry == HookAttempt(change)
		isMended := run.State != v1.HookStateRunning && run.Digest != hooks[at].Digest
		if !isRetried && !isMended {
			return false
		}
	}
	change.Attempt++
	change.Runs = slices.DeleteFunc(change.Runs, func(other v1.HookRun) bool {
		return other.Event == run.Event && (other.State != v1.HookStateSucceeded || !IsTask(other.ObjectIdentity))
	})
	return true
}

// Departing returns the revision whose delete hooks an uninstall runs: the newest that has come as far as its
// objects, which the hooks may need. It is nil if there is none.
func Departing(extension *v1.ClusterExtension, history History) *v1.ClusterExtensionRevision {
	change, running := extension.Status.Hooks, history.Running()
	if change != nil && change.Action == v1.HookDelete {
		return history.Number(change.Revision)
	}
	if running != nil && change != nil && change.Target == StampOf(running).HookTarget() &&
		change.Stage != v1.StagePreHooks {
		return running
	}
	if noted := BaselineOf(extension, nil); noted != nil && history.Installed() == nil {
		return history.Live().With(noted.Content()) // A restore has lost the status.
	}
	return history.Installed()
}
