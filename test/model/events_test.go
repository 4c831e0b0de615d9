package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// An event is something that a person, a vendor or the clock does.
type event struct {
	action, wave, first, second int
	// hurried is true if the next event comes before any revision has been checked.
	hurried bool
}

type action struct {
	name string
	// first and second are how many values each argument takes, and weight how often it happens.
	first, second, weight int
	// onMember is false for what happens to the whole cluster.
	onMember bool
	applies  func(*world, *member, event) bool
	do       func(*world, *member, event)
}

var (
	kinds     = []release{good, good, risky, blocked, stuck, broken, harmful, fragile}
	approvals = []v1.Approval{v1.ApprovalAutomatic, v1.ApprovalManual, v1.ApprovalIfRisky}
)

var actions = append([]action{
	{
		name: "publish", first: len(kinds), weight: 8,
		applies: func(w *world, _ *member, _ event) bool { return len(w.releases) < maxReleases },
		do: func(w *world, _ *member, e event) {
			w.published[len(w.releases)] = w.now
			w.releases = append(w.releases, kinds[e.first])
		},
	},
	{
		name: "remove what blocks or refuses a release", weight: 2,
		applies: func(w *world, _ *member, _ event) bool { return slices.ContainsFunc(w.releases, isMendable) },
		do:      func(w *world, _ *member, _ event) { w.releases[slices.IndexFunc(w.releases, isMendable)] = good },
	},
	{name: "twelve hours pass", weight: 5, do: func(w *world, _ *member, _ event) { w.now = w.now.Add(12 * time.Hour) }},
	{name: "change the proxy", weight: 1, do: func(w *world, _ *member, _ event) {
		w.proxy = fmt.Sprintf("http://proxy%d.example", len(w.proxy)%7+w.now.Day())
	}},

	{name: "edit the version", first: versionForms, weight: 3, onMember: true, applies: changesVersion, do: editVersion},
	{name: "edit the config", first: len(configs), weight: 3, onMember: true, do: func(w *world, m *member, e event) { m.editConfig(e.first) }},
	{
		name: "edit the version and the config", first: versionForms, second: len(configs), weight: 3, onMember: true, applies: changesVersion,
		do: func(w *world, m *member, e event) {
			// Going back to an earlier source may call an edit off, and the upgrade is then only on offer again.
			isNew := !slices.Contains(m.versions, m.versionFor(e))
			editVersion(w, m, e)
			if m.editConfig(e.second) && isNew && e.second != m.pods.config && e.second != m.written.config {
				m.noteCombinedEdit(w.destination(m))
			}
		},
	},
	{
		name: "skip the next version", weight: 1, onMember: true,
		do: func(_ *world, m *member, _ event) {
			*skipVersions(m.edit()) = []string{versionOf(m.pods.release + 1)}
			m.skipped, m.configFrom = m.pods.release+1, 0
		},
	},
	{
		name: "set the approval", first: len(approvals), weight: 2, onMember: true,
		do: func(_ *world, m *member, e event) { m.edit().Rollout.Approval = approvals[e.first] },
	},
	{
		name: "roll back on failure", weight: 2, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { return m.ext.Spec.Rollout.OnFailure == "" },
		do:      func(_ *world, m *member, _ event) { m.edit().Rollout.OnFailure = v1.FailurePolicyRollback },
	},
	{
		name: "verify its rollouts", weight: 3, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { return m.ext.Spec.Rollout.Verify == nil },
		do:      func(_ *world, m *member, _ event) { m.edit().Rollout.Verify = &v1.VerifyConfig{} },
	},
	{
		name: "approve, by revision or by version", first: 2, weight: 8, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { return m.history.Last(revision.IsPending) != nil },
		do: func(_ *world, m *member, e event) {
			pending := m.history.Last(revision.IsPending)
			m.approved[numberOf(pending.Spec.Key.BundleDigest)] = true
			if e.first == 0 {
				pending.Spec.LifecycleState = v1.LifecycleStateActive
			} else {
				m.edit().Rollout.ApprovedVersion = revision.Version(pending)
			}
		},
	},
	{
		name: "retry", weight: 4, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { _, ok := retry(m.ext.DeepCopy()); return ok },
		do: func(w *world, m *member, _ event) {
			number, _ := retry(m.ext)
			m.noteRetry(number)
			w.see(sawRetry)
		},
	},
	{
		name: "pause or resume", weight: 2, onMember: true,
		do: func(_ *world, m *member, _ event) { m.edit().Rollout.Paused = !m.ext.Spec.Rollout.Paused },
	},
	{
		name: "roll back or unpin", weight: 3, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { return m.isPinned() || rollbackTarget(m.history) != nil },
		do: func(_ *world, m *member, _ event) {
			if m.isPinned() {
				m.edit().Rollout.PinnedRevision = 0
				m.configFrom = 0
				return
			}
			target := rollbackTarget(m.history)
			m.left = max(m.left, m.written.release)
			m.edit().Rollout.PinnedRevision, m.pinned = target.Spec.Revision, pairOf(revision.ContentOf(target))
		},
	},
	{
		name: "its mirror lags or catches up", weight: 2, onMember: true,
		do: func(_ *world, m *member, _ event) { m.lagging = !m.lagging },
	},
	{name: "lose its revisions, their status, or all but its objects", first: 3, weight: 2, onMember: true, do: loseHistory},
}, controlActions...)

func isMendable(kind release) bool { return kind == blocked || kind == stuck }

const versionForms = 4

// versionFor returns any version, the next one, a range that ends two further on, or one without the next.
func (m *member) versionFor(e event) string {
	next := m.pods.release + 1
	return []string{"", versionOf(next), "<=" + versionOf(next+1), "!=" + versionOf(next)}[e.first]
}

func changesVersion(_ *world, m *member, e event) bool {
	return m.versionFor(e) != *version(&m.ext.Spec)
}

func editVersion(_ *world, m *member, e event) {
	m.versions = append(slices.Clip(m.versions), *version(&m.ext.Spec))
	*version(m.edit()) = m.versionFor(e)
	m.noteSourceEdit()
}

func (m *member) edit() *v1.ClusterExtensionSpec {
	m.ext.Generation++
	return &m.ext.Spec
}

func (m *member) editConfig(number int) (changed bool) {
	if number == m.config {
		return false
	}
	install := &m.edit().Install
	install.UserRoles, install.CreateNamespace = configs[number].UserRoles, configs[number].CreateNamespace
	m.noteConfigEdit(number)
	return true
}

func (m *member) isPinned() bool { return m.ext.Spec.Rollout.PinnedRevision != 0 }

func loseHistory(w *world, m *member, e event) {
	w.see(sawLostHistory)
	m.controller, m.found = controller{}, m.written
	if e.first > 0 {
		m.upgraded = time.Time{} // Only status has it.
	}
	m.watched = watched{}
	switch e.first {
	case 0:
		m.history = nil
	case 1: // A restore.
		for i, rev := range m.history {
			m.history[i] = rev.DeepCopy()
			m.history[i].Status = v1.ClusterExtensionRevisionStatus{}
		}
		m.ext.Status = v1.ClusterExtensionStatus{}
	case 2: // An uninstall that orphans, and the same manifest again.
		m.history, m.ext.Status, m.ext.Annotations = nil, v1.ClusterExtensionStatus{}, map[string]string{}
		m.orphanedFailure = m.orphanedFailure || slices.Contains(slices.Collect(maps.Values(m.failed)), true)
		clear(m.failed)
	}
}

var totalWeight = func() (total int) {
	for _, a := range actions {
		total += a.weight
	}
	return total
}()

func randomEvent(random *rand.Rand) (e event) {
	for left := random.IntN(totalWeight); left >= actions[e.action].weight; e.action++ {
		left -= actions[e.action].weight
	}
	a := actions[e.action]
	e.first, e.second, e.hurried = random.IntN(max(a.first, 1)), random.IntN(max(a.second, 1)), random.IntN(10) == 0
	if a.onMember && random.IntN(4) == 0 {
		e.wave = 1
	}
	return e
}

func (e event) appliesTo(w *world) bool {
	applies := actions[e.action].applies
	return applies == nil || applies(w, w.members[e.wave], e)
}

func (w *world) play(e event) {
	a, m := actions[e.action], w.members[e.wave]
	w.note("%s (%d, %d) on %s, hurried: %v", a.name, e.first, e.second, m.ext.Name, e.hurried)
	before := w.now
	if a.do(w, m, e); w.now.Equal(before) {
		w.touched = w.now
	}
	if m.ext.Spec.Rollout.Paused {
		m.watched = watched{}
	}
	w.note("    releases %q, window open: %v, version %q, config %d", w.releases, w.isWindowOpen(), *version(&m.ext.Spec), m.config)
	m.shown = nil
	for _, other := range w.members {
		other.stale, other.begun, other.reviewed = other.stale || other == m || !a.onMember, nil, 0
		if e.hurried && other.stale {
			w.record(other)
		}
	}
	if e.hurried {
		return
	}
	w.settle()
	if a.onMember && m.shown != nil {
		w.judgePreview(m, *m.shown)
	}
	for _, other := range w.members {
		w.judgeWatch(other)
		w.judgeRest(other)
	}
}
