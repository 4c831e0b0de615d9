package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

type rule string

const (
	wantedPair  rule = "what runs is a bundle and a config that were asked for, or offered, together"
	pauseHolds  rule = "a pause holds"
	approvalOn  rule = "an approval is waited for"
	windowHolds rule = "a window holds until the first write"
	wavesHold   rule = "a wave waits for the one before"
	noRepeat    rule = "a bundle that failed does not run again unasked"
	trueStatus  rule = "status names what runs, and what is held back"
	truePreview rule = "a preview says what happens"
	settles     rule = "the reconcilers come to rest, with a bounded history"
	progresses  rule = "an upgrade that nothing holds goes"
)

type fault struct {
	rule   rule
	detail string
}

func (w *world) breaks(broken rule, format string, args ...any) {
	if w.fault == nil {
		w.fault = &fault{broken, fmt.Sprintf(format, args...)}
	}
}

// The milestones show that the sequences get to where the rules matter.
const (
	sawUnaskedUpgrade = "an unasked upgrade in the second wave"
	sawCombinedEdit   = "a config that arrives with its bundle"
	sawSkip           = "an approved skip of a failed version"
	sawRollback       = "an automatic rollback"
	sawRetry          = "a retry"
	sawLostHistory    = "a lost history"
)

var milestones = []string{
	sawUnaskedUpgrade, sawCombinedEdit, sawSkip, sawRollback, sawRetry, sawLostHistory, sawFrozenRollback, sawAged, sawSoaked,
	sawInWindow, sawVerdictAwaited, sawHarmUndone,
}

func (w *world) see(milestone string) { w.seen = append(w.seen, milestone) }

// ledger is what the people around an extension know. It is kept from the events, and never from Revisor's records.
type ledger struct {
	// config is the spec's. It may run only with the release configFrom or a later one.
	config, configFrom int
	// edited is true from an edit of the source until the extension has come to rest where that leads.
	edited bool
	// versions is what the source has asked for before.
	versions []string
	// found is what the objects had when the history was last lost.
	pinned, found pair
	// skipped is the release in skipVersions, and retried the last that was retried. Release 0 is never either.
	skipped, retried int
	// left is the highest release that a rollback has left. Clearing the pin asks for it again.
	left int
	// interrupted is the release whose rollout a new proxy has last overtaken.
	interrupted      int
	approved, failed map[int]bool
	// orphanedFailure is true once an uninstall has dropped a failure, of which the objects may still tell.
	orphanedFailure bool
	// begun is what has made a first write since the last event.
	begun []pair
	// rolledOut is when its last rollout ended.
	rolledOut time.Time
	watched   watched
	// takenBack is the release that has been left since the last rest for failing its verification, or 0.
	takenBack int
}

func newLedger() ledger { return ledger{approved: map[int]bool{}, failed: map[int]bool{}} }

func (l *ledger) noteSourceEdit()           { l.edited, l.configFrom = true, 0 }
func (l *ledger) noteCombinedEdit(from int) { l.configFrom = from }
func (l *ledger) noteRetry(number int)      { l.retried, l.failed[number] = number, false }

// noteConfigEdit keeps a config from what runs for as long as an earlier one waits for another bundle.
func (m *member) noteConfigEdit(number int) {
	m.config, m.configFrom = number, min(m.configFrom, m.pods.release+1)
	if m.written.release != m.pods.release || m.pods.release >= m.configFrom {
		m.configFrom = 0
	}
}

func (m *member) noteFailure(content pair) {
	if content.release != m.pods.release && !m.isPinned() && m.history.Installed() != nil {
		m.failed[content.release] = true
	}
}

func (m *member) noteSuccess(content pair) {
	m.failed[content.release] = false
	if content.release >= m.configFrom {
		m.configFrom = 0
	}
}

func (m *member) allows(number int) bool {
	allowed, _ := catalog.ParseRange(*version(&m.ext.Spec))
	parsed, _ := catalog.ParseVersion(versionOf(number))
	return allowed.Holds(parsed)
}

// destination is the release at which the spec's source ends, hop by hop.
func (w *world) destination(m *member) int {
	end := m.pods.release
	for next := end + 1; next < len(w.releases) && (w.mayPass(m, next) || next == m.skipped); next++ {
		if next != m.skipped {
			end = next
		}
	}
	return end
}

// judgeFirstWrite is called just before a revision changes anything.
func (w *world) judgeFirstWrite(m *member, next pair, proxy string) {
	m.begun = append(m.begun, next)
	w.judgeFreeze(m, next)
	name, rollout := m.ext.Name, m.ext.Spec.Rollout
	if rollout.Paused {
		w.breaks(pauseHolds, "%s begins %s", name, next)
	}
	if next == m.pods && next != m.written && rollout.OnFailure == v1.FailurePolicyRollback {
		w.see(sawRollback)
	}
	wasUnpinned := next != m.written && m.left == m.written.release && !m.isPinned() // The pin's revision has the proxy.
	if next == m.pods && m.podsProxy != proxy && (w.releases[m.written.release] == stuck || wasUnpinned) {
		m.interrupted = m.written.release
		m.failed[m.written.release] = false // A new proxy only interrupts a rollout that is stuck before the pods.
	}
	if next == m.written || next == m.pods || next == m.found && m.history.Installed() == nil || m.isPinned() && next == m.pinned {
		return // A new proxy, a repair, or a rollback.
	}
	if w.isTakenBack(m, next) {
		w.see(sawHarmUndone)
		m.noteTakenBack()
		return
	}
	ownConfig := next.config == m.config && next.release >= m.configFrom
	carriedConfig := next.config == m.written.config && next.release != m.written.release
	if m.isPinned() || !ownConfig && !carriedConfig || next.release != m.written.release && next.release != m.pods.release && !w.mayPass(m, next.release) {
		w.breaks(wantedPair, "%s begins %s after %s; the spec's config is for %s on", name, next, m.written, versionOf(m.configFrom))
	}
	if ownConfig && m.configFrom > m.pods.release {
		w.see(sawCombinedEdit)
	}
	if next.release != m.written.release && next.release != m.pods.release {
		w.judgeUpgrade(m, next.release)
	}
}

func (w *world) judgeUpgrade(m *member, next int) {
	name, mode := m.ext.Name, m.ext.Spec.Rollout.Approval
	if m.failed[next] {
		w.breaks(noRepeat, "%s begins %s again", name, versionOf(next))
	}
	var skips bool
	for between := max(m.pods.release, m.written.release) + 1; between < next; between++ {
		skips = skips || between != m.skipped
	}
	if m.approved[next] {
		if skips || m.failed[next-1] {
			w.see(sawSkip)
		}
		if mode == v1.ApprovalManual {
			m.reviewed = next
		}
		if m.isLeftToPolicy(next) && m.ext.Spec.Rollout.ApprovedVersion != versionOf(next) {
			if w.see(sawInWindow); !w.isWindowOpen() {
				w.breaks(windowHolds, "%s begins %s", name, versionOf(next))
			}
			w.judgeWaits(m, next)
		}
		return
	}
	if skips || mode == v1.ApprovalManual || mode == v1.ApprovalIfRisky && w.releases[next] == risky {
		w.breaks(approvalOn, "%s begins %s", name, versionOf(next))
	}
	if m.edited || next <= m.left || m.retried == next || !m.allows(m.pods.release) {
		return
	}
	w.judgeWait(m, next)
	if !w.isWindowOpen() {
		w.breaks(windowHolds, "%s begins %s", name, versionOf(next))
	}
	w.judgeWaits(m, next)
	if canary := w.members[0]; m != canary && m.interrupted != next {
		w.see(sawUnaskedUpgrade)
		if canary.failed[next] && !slices.ContainsFunc(canary.begun, func(p pair) bool { return p.release == next }) &&
			!canary.ext.Spec.Rollout.Paused {
			w.breaks(noRepeat, "%s begins %s, which has failed on %s", name, versionOf(next), canary.ext.Name)
		}
		// What follows a failure of its own may be the cure, and needs no turn.
		if m.written == m.pods && w.isFree(canary) && !w.isFrozen(canary) && canary.pods.release < next {
			w.breaks(wavesHold, "%s begins %s while %s runs %s", name, versionOf(next), canary.ext.Name, canary.pods)
		}
	}
}

// isFree reports whether an extension is well, and follows the catalog with nothing of its own to hold it.
func (w *world) isFree(m *member) bool {
	rollout := m.ext.Spec.Rollout
	for _, failed := range m.failed {
		if failed {
			return false
		}
	}
	if w.releases[m.pods.release].failsLater() || m.takenBack != 0 || m.left > m.pods.release && w.releases[m.left].failsLater() {
		return false
	}
	return !rollout.Paused && !m.isPinned() && (rollout.Approval == "" || rollout.Approval == v1.ApprovalAutomatic) && !m.edited &&
		*version(&m.ext.Spec) == "" && m.skipped == 0 && m.written == m.pods && m.config == m.pods.config &&
		m.history.Last(revision.IsPending) == nil && len(m.approved) == 0 && m.retried == 0
}

// preview is what a command shows of an edit.
type preview struct {
	known, held, waitsForPerson bool
	next                        pair
}

func (w *world) judgePreview(m *member, shown preview) {
	if !shown.known {
		return
	}
	began := slices.Contains(m.begun, shown.next)
	switch {
	case !shown.held && !began && m.written != shown.next && w.releases[shown.next.release] != blocked && len(m.begun) == 0:
		w.breaks(truePreview, "%s was to begin %s, and runs %s", m.ext.Name, shown.next, m.written)
	case shown.waitsForPerson && began && m.begun[0] == shown.next && shown.next.release != m.pods.release && !m.approved[shown.next.release] && m.ext.Spec.Rollout.Approval != "":
		w.breaks(truePreview, "%s was to wait, and began %s", m.ext.Name, shown.next)
	}
}

// judgeRest is called once the reconcilers have nothing left to do.
func (w *world) judgeRest(m *member) {
	name, status := m.ext.Name, m.ext.Status
	w.judgeRecord(m)
	isUnlisted := m.isChart() && m.lagging // An edit is open until the repository has said where it leads.
	if m.edited && !isUnlisted && !m.isPinned() && !m.ext.Spec.Rollout.Paused && m.written == m.pods && m.allows(m.pods.release) && w.destination(m) == m.pods.release &&
		m.history.Last(revision.IsPending) == nil {
		m.edited, m.configFrom = false, 0
	}
	if len(m.history) > 16 {
		w.breaks(settles, "%s has %d revisions", name, len(m.history))
	}
	if status.Install != nil && status.Install.Bundle.Version != versionOf(m.pods.release) {
		w.breaks(trueStatus, "%s runs %s, and reports %s", name, m.pods, status.Install.Bundle.Version)
	}
	ready := condition.Of(status.Conditions, v1.TypeReady)
	if ready.Status == metav1.ConditionTrue && (m.written != m.pods || !m.isPinned() && m.pods.config != m.config ||
		!strings.HasPrefix(ready.Message, "runs "+versionOf(m.pods.release))) {
		w.breaks(trueStatus, "%s runs %s on objects of %s, and reports Ready: %s", name, m.pods, m.written, ready.Message)
	}
	newest := len(w.releases) - 1
	offer := condition.Of(status.Conditions, v1.TypeUpgradeAvailable)
	if offer.Reason == v1.ReasonUpToDate && status.Install != nil && newest > m.pods.release && newest != m.skipped && m.written == m.pods {
		w.breaks(trueStatus, "%s runs %s, and reports UpToDate", name, m.pods)
	}
	// Only the first wave is judged: the second may rightly wait for it.
	other := w.members[1]
	if m != other && status.Hold(v1.GateVerification) == nil &&
		w.isFree(m) && w.isFree(other) && !m.lagging && !m.orphanedFailure && w.isWindowOpen() && w.boardAllows(m) && newest > m.pods.release && w.releases[m.pods.release+1] == good &&
		other.pods.release <= m.pods.release && !slices.Contains(w.releases, blocked) {
		w.breaks(progresses, "%s stays at %s: %s", name, m.pods, condition.Of(status.Conditions, v1.TypeProgressing).Message)
	}
}
