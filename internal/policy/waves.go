package policy

import (
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// sameUpdate is how far apart two extensions may come to see what is one update of a catalog.
const sameUpdate = 10 * time.Minute

// hasEarlierWave reports whether a member must wait for one in a lower wave.
func (g *group) hasEarlierWave(m *member, kind v1.ChangeKind) bool {
	return slices.ContainsFunc(g.progress[kind].unfinished, func(lower *member) bool {
		return lower.wave < m.wave && !g.mayOvertake(m, lower, kind)
	})
}

// mayOvertake reports whether a member need not wait for the unfinished change of a lower one.
func (g *group) mayOvertake(m, lower *member, kind v1.ChangeKind) bool {
	own, other := m.Status.Change(kind), lower.Status.Change(kind)
	switch other.State {
	case v1.ChangeAwaitingTurn:
		// It will leave out a bundle that has failed as soon as nothing halts it, so a turn that went back to it would
		// return at once, again and again.
		hasFailed := func(failed v1.FailedBundle) bool { return failed.Digest == other.ID }
		return own.State == v1.ChangeFailed && slices.ContainsFunc(g.failedBundles(), hasFailed)
	case v1.ChangeFrozen:
		// An exception would be of no use if it had to wait for those that are frozen.
		return g.Freeze(lower.Name, g.now) != nil && g.Freeze(m.Name, g.now) == nil
	case v1.ChangeAwaitingAge:
		// A busy package always has some release that is too young, which must not starve the later waves.
		isCanary := len(own.Path) > 0 && slices.Contains(other.Path, own.Path[0])
		return !isCanary && other.Until != nil && other.Until.Sub(g.now) > sameUpdate
	}
	return false
}

// soakEnds returns when the soak before a wave ends. It is zero if there is none.
func (g *group) soakEnds(wave int32, kind v1.ChangeKind) (end time.Time) {
	if g.Soak == 0 {
		return end
	}
	for _, m := range g.members {
		if finished := m.Status.Change(kind).Finished; m.wave < wave && finished != nil && finished.Add(g.Soak).After(end) {
			end = finished.Add(g.Soak)
		}
	}
	return end
}

// IsSoaking reports whether a time falls in the soak that follows an extension's last change of a kind, or in the one
// that follows its wave. A failure at that time halts the change.
func (p Policy) IsSoaking(extension *v1.ClusterExtension, kind v1.ChangeKind, at time.Time) bool {
	finished := extension.Status.Change(kind).Finished
	if p.Soak == 0 || finished == nil {
		return false
	}
	wave, _ := WaveOf(extension)
	soak := p.Status.Change(kind).Soak
	afterWave := soak != nil && wave < soak.Wave && !at.After(soak.Until.Time) && !at.Before(soak.Until.Add(-p.Soak))
	return afterWave || !at.After(finished.Add(p.Soak))
}
