package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Kinds are the kinds of change, in the order in which they get free places.
var Kinds = []v1.ChangeKind{v1.ChangeProxy, v1.ChangeUpgrade}

// member is an extension that takes part in its policies.
type member struct {
	*v1.ClusterExtension
	wave   int32
	groups []*group
}

// group is a policy and its members, the lowest wave first.
type group struct {
	Policy
	now      time.Time
	selected int32
	members  []*member
	// frozen names the selected extensions that a freeze holds, whether or not they are installed.
	frozen []string
	// busy is the members that hold a place, and admitted the ids of the changes that may go ahead.
	busy     map[string]bool
	admitted map[v1.ChangeKind]map[string]string
	// progress is what the members' status says of each kind.
	progress map[v1.ChangeKind]progress
}

type progress struct {
	// unfinished is the members that a later wave waits for, and failed those that halt the rest.
	unfinished, failed []*member
	// observed is, for each state of a feed that a member has seen, the lowest wave that has.
	observed map[sighting]int32
}

// A sighting is a digest of what brings a change to several members: the proxy, the catalogs, or one chart's versions.
type sighting struct{ feed, digest string }

// NotPolled is what an extension has observed of a chart if it names one version, so that it is offered no other.
const NotPolled = "none"

// sighting has no feed for a member that nothing brings a change along with others. Each polled tag has its own time.
func (m *member) sighting(kind v1.ChangeKind) sighting {
	seen := sighting{digest: m.Status.Change(kind).Observed}
	switch source := m.Spec.Source; {
	case kind == v1.ChangeProxy, source.Catalog != nil:
		seen.feed = "cluster"
	case source.Chart != nil && seen.digest != NotPolled:
		seen.feed = strings.TrimRight(source.Chart.Repository, "/") + "/" + source.Chart.Name
	}
	return seen
}

// Admit returns the next status of each policy.
func Admit(policies []Policy, extensions []v1.ClusterExtension, now time.Time) []v1.ClusterRolloutPolicyStatus {
	groups, members := form(policies, extensions, now)
	for _, kind := range Kinds {
		for _, g := range groups {
			g.progress[kind], g.admitted[kind] = g.survey(kind), map[string]string{}
		}
		for _, m := range members {
			m.keepPlace(kind)
		}
	}
	for _, kind := range Kinds {
		for _, m := range members {
			change := m.Status.Change(kind)
			if change.State == v1.ChangeAwaitingTurn &&
				!slices.ContainsFunc(m.groups, func(g *group) bool { return !g.lets(m, change) }) {
				m.admit(change)
			}
		}
	}
	statuses := make([]v1.ClusterRolloutPolicyStatus, len(groups))
	for i, g := range groups {
		statuses[i] = g.status()
	}
	return statuses
}

func form(policies []Policy, extensions []v1.ClusterExtension, now time.Time) (groups []*group, members []*member) {
	for _, p := range policies {
		groups = append(groups, &group{
			Policy: p, now: now, busy: map[string]bool{}, admitted: map[v1.ChangeKind]map[string]string{},
			progress: map[v1.ChangeKind]progress{},
		})
	}
	for i := range extensions {
		wave, _ := WaveOf(&extensions[i]) // Its own status tells of a bad label.
		members = append(members, &member{ClusterExtension: &extensions[i], wave: wave})
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Or(cmp.Compare(a.wave, b.wave), cmp.Compare(a.Name, b.Name)) })
	for _, m := range members {
		for _, g := range groups {
			if !g.Selects(m.ClusterExtension) {
				continue
			}
			g.selected++
			if m.Status.Hold(v1.GateFreeze) != nil && g.Freeze(m.Name, now) != nil {
				g.frozen = append(g.frozen, m.Name)
			}
			if m.DeletionTimestamp == nil && !m.Spec.Rollout.Paused && isInstalled(m.ClusterExtension) {
				g.members, m.groups = append(g.members, m), append(m.groups, g)
			}
		}
	}
	return groups, members
}

func (g *group) survey(kind v1.ChangeKind) progress {
	p := progress{observed: map[sighting]int32{}}
	for _, m := range slices.Backward(g.members) {
		if seen := m.sighting(kind); seen.feed != "" {
			p.observed[seen] = m.wave
		}
	}
	for _, m := range g.members {
		switch m.Status.Change(kind).State {
		case v1.ChangeDone, v1.ChangeHeld, "":
		case v1.ChangeFailed:
			p.failed = append(p.failed, m)
			fallthrough
		default:
			p.unfinished = append(p.unfinished, m)
		}
	}
	return p
}

// keepPlace counts a member that has begun, or that may have since its status was written.
func (m *member) keepPlace(kind v1.ChangeKind) {
	change := m.Status.Change(kind)
	wasAdmitted := !slices.ContainsFunc(m.groups, func(g *group) bool { return !g.Admits(m.Name, kind, change.ID) })
	// An upgrade that has not begun gives its turn back if an earlier wave has one to make after all.
	if kind == v1.ChangeUpgrade && slices.ContainsFunc(m.groups, func(g *group) bool { return g.hasEarlierWave(m, kind) }) {
		wasAdmitted = false
	}
	halted := slices.ContainsFunc(m.groups, func(g *group) bool { return len(g.progress[kind].failed) > 0 })
	switch {
	case wasAdmitted && change.State == v1.ChangeAwaitingTurn && !halted, wasAdmitted &&
		change.State == v1.ChangeRollingOut:
		m.admit(change)
	case wasAdmitted && change.State == v1.ChangeFailed:
		for _, g := range m.groups { // It goes on trying, and keeps no other kind of change waiting.
			g.admitted[kind][m.Name] = change.ID
		}
	case change.State == v1.ChangeRollingOut:
		for _, g := range m.groups {
			g.busy[m.Name] = true
		}
	}
}

func (m *member) admit(change v1.ChangeStatus) {
	for _, g := range m.groups {
		g.busy[m.Name], g.admitted[change.Kind][m.Name] = true, change.ID
	}
}

func (g *group) lets(m *member, change v1.ChangeStatus) bool {
	p := g.progress[change.Kind]
	own := m.sighting(change.Kind)
	for seen, wave := range p.observed {
		if wave < m.wave && own.digest != "" && seen.feed == own.feed && seen.digest != own.digest {
			return false // A lower wave has yet to say whether the change concerns it.
		}
	}
	full := g.Spec.MaxConcurrent > 0 && len(g.busy) >= int(g.Spec.MaxConcurrent) && !g.busy[m.Name]
	soaks := g.now.Before(g.soakEnds(m.wave, change.Kind))
	return g.Invalid == nil && !full && len(p.failed) == 0 && !soaks && !g.hasEarlierWave(m, change.Kind)
}
