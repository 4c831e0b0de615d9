package policy

import (
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Releases reports whether an edit of a policy ends a hold that it has on an extension now.
func Releases(before, after Policy, extension *v1.ClusterExtension, now time.Time) bool {
	holds := func(p Policy, hold v1.Hold) bool {
		switch open, _ := p.Window(now); {
		case !p.Selects(extension):
			return false
		case hold.Gate == v1.GateFreeze:
			return p.Freeze(extension.Name, now) != nil
		case hold.Gate == v1.GateWindow:
			return !open
		case hold.Gate == v1.GateMinAge && hold.Until != nil:
			return hold.Until.Add(p.MinAge-before.MinAge).After(now) && p.MinAge > 0
		}
		return hold.Gate == v1.GateTurn || hold.Gate == v1.GateProxyTurn
	}
	for _, hold := range extension.Status.Holds {
		if holds(before, hold) && !holds(after, hold) {
			return true
		}
	}
	return false
}
