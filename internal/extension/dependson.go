package extension

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

// A Link is one entry of a spec.dependsOn, with the extension at its other end.
type Link struct {
	// Name is the other extension's, and Range is the entry's.
	Name, Range string
	// The rest is set only for a dependency. Version is what it has installed, or "".
	Version string
	State   LinkState
}

// LinkState is how a dependency is doing.
type LinkState string

// The states read as the end of a sentence.
const (
	LinkReady    LinkState = "is ready"
	LinkChanging LinkState = "is rolling out"
	LinkUnready  LinkState = "is not ready"
	LinkDeleted  LinkState = "is being uninstalled"
	LinkAbsent   LinkState = "does not exist"
)

func (l Link) holds(version string) bool {
	allowed, rangeErr := catalog.ParseRange(l.Range)
	parsed, err := catalog.ParseVersion(version)
	return version != "" && (l.Range == "" || rangeErr == nil && err == nil && allowed.Holds(parsed))
}

// isMet reports whether a dependency is installed at a version that will do.
func (l Link) isMet() bool { return l.State != LinkDeleted && l.holds(l.Version) }

func (l Link) String() string { return strings.TrimSpace(l.Name + " " + l.Range) }

// lack says why a dependency is not met.
func (l Link) lack() string {
	if l.State == LinkAbsent || l.State == LinkDeleted || l.Version == "" {
		return fmt.Sprintf("%s, which %s", l, l.State)
	}
	return fmt.Sprintf("%s, which runs %s", l, l.Version)
}

// followsLinks reports whether spec.dependsOn orders the way to a goal. Going back waits for nothing.
func (f Facts) followsLinks(goal revision.Content) bool {
	return !f.hasBegun(goal.BundleDigest) && !revision.IsRollback(goal.BundleDigest, f.Next.Version, f.History)
}

// dependsOn holds a bundle until its dependencies run versions that will do, and for as long as it would take from a
// dependent the version that this needs. It comes before the approval, since the templates must see the dependencies.
func dependsOn(facts Facts, goal revision.Content) *Hold {
	if !facts.followsLinks(goal) {
		return nil
	}
	blocked := func(reason, format string, args ...any) *Hold {
		return &Hold{Gate: v1.GateDependsOn, Blocks: true, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	if len(facts.Cycle) > 0 {
		return blocked(v1.ReasonBlocked, "spec.dependsOn goes in a circle: %s; remove one of those entries",
			strings.Join(facts.Cycle, " → "))
	}
	var awaited *Hold
	for _, on := range facts.Dependencies {
		switch _, err := catalog.ParseRange(on.Range); {
		case err != nil:
			return blocked(v1.ReasonBlocked, "spec.dependsOn: the version of %s: %v", on.Name, err)
		case on.isMet():
		case on.State == LinkChanging:
			awaited = awaiting(on)
		default:
			return blocked(v1.ReasonRetrying, "waiting for the extension %s; install or upgrade that, or edit spec.dependsOn",
				on.lack())
		}
	}
	for _, dependent := range facts.Dependents {
		isLost := facts.Installed != nil && dependent.holds(facts.Installed.Version) &&
			!dependent.holds(facts.Next.Version) && !dependent.holds(facts.Next.destination())
		if isLost {
			return blocked(v1.ReasonRetrying, "%s waits, since the extension %s needs %s %s; widen that in its spec.dependsOn",
				facts.Next.Version, dependent.Name, facts.Extension.Name, dependent.Range)
		}
	}
	return awaited
}

// dependenciesReady lets every dependency finish first. It comes after the approval, which a restart of a dependency's
// pod must not undo.
func dependenciesReady(facts Facts, goal revision.Content) *Hold {
	at := slices.IndexFunc(facts.Dependencies, func(on Link) bool { return on.State != LinkReady })
	if at < 0 || !facts.followsLinks(goal) {
		return nil
	}
	return awaiting(facts.Dependencies[at])
}

func awaiting(on Link) *Hold {
	hold := &Hold{
		Gate: v1.GateDependsOn, Reason: v1.ReasonRollingOut,
		Message: fmt.Sprintf("waiting for the extension %s, which %s", on, on.State),
	}
	if on.State != LinkChanging {
		hold.Reason = v1.ReasonRetrying
		hold.Message += fmt.Sprintf(`; see "revisor status %s"`, on.Name)
	}
	return hold
}
