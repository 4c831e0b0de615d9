package extension

import (
	"fmt"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// A restore creates objects one by one, as does an apply from Git, and nothing says when it is done. Until an extension's
// revisions, its proxy and its policies are back, it would look as if they had been deleted.

// restorePeriod is how long the rest of a backup gets to arrive. Velero creates kinds in the order of their names.
const restorePeriod = time.Minute

// isBeingRestored reports whether the extension is new and unedited, and follows an earlier one: it came with that one's
// note, or finds its operator running.
func (f Facts) isBeingRestored() bool {
	if f.Extension.Generation != 1 || !f.Now.Before(f.restoreEnds()) {
		return false
	}
	if noted := InstalledOf(f.Extension); noted != nil {
		return noted.CameWithRestore(f.Extension)
	}
	return len(f.History) == 0 && f.Installed != nil && f.Installed.Created != 0
}

func (f Facts) restoreEnds() time.Time { return f.Extension.CreationTimestamp.Add(restorePeriod) }

// restore keeps every new revision from a restored extension, unless that would change nothing.
func restore(facts Facts, d Decision) *Hold {
	if !facts.isBeingRestored() {
		return nil
	}
	isAnother := func(target revision.Target) bool { return target.Content() != facts.running() }
	changes := slices.ContainsFunc(d.Targets, isAnother)
	cause := "it has been restored, and its revisions, the proxy and the policies may be on their way"
	if InstalledOf(facts.Extension) == nil {
		changes = changes || d.Goal != facts.running() || facts.Installed.OtherWorkloads
		cause = "its operator runs already and would change, and the proxy and the policies may be on their way"
	} else {
		changes = changes || facts.History.Running() == nil || len(facts.History.Candidates())+len(facts.OtherProxy) > 0
	}
	if !changes {
		return nil
	}
	return &Hold{Gate: v1.GateRestore, Reason: v1.ReasonRollingOut, Until: facts.restoreEnds(), Message: fmt.Sprintf(
		"%s; nothing changes until %s, or until its spec is edited", cause, policy.Clock(facts.restoreEnds()))}
}

// restoredContents returns what may be written during a restore: what is installed, unless a revision has other content.
// That may have begun to replace it, or the backup may be older than what runs.
func (f Facts) restoredContents() []revision.Content {
	if f.Installed == nil {
		return nil
	}
	installed := f.Installed.Content()
	mustWait := func(rev *v1.ClusterExtensionRevision) bool {
		// Without its objects it is installed anew, and they may be on their way too.
		runsHooks := f.Installed.Absent && len(revision.HooksOf(rev, v1.HookPreInstall, v1.HookPostInstall)) > 0
		return revision.ContentOf(rev) != installed || runsHooks
	}
	if slices.ContainsFunc(f.History.Only(revision.IsActive), mustWait) {
		return nil
	}
	return []revision.Content{installed}
}
