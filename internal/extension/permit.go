package extension

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// A Permit lists the contents that every gate lets through. Having a revision is no permission: one that has not
// written yet may begin only under a permit, which holds for one state of the extension and of its policies.
type Permit struct {
	Extension  types.UID
	Generation int64
	// Policies changes with anything in the extension's policies that could close a gate.
	Policies string
	Contents []revision.Content
	// Begun is the number of the revision that was taken to have begun, so that no gate was asked about it.
	Begun int64
	// Until is when a window closes for the first of the contents, or zero.
	Until time.Time
	// Expires is when a freeze begins, or zero. Every gate must then be asked again.
	Expires time.Time
}

// Allows reports whether a revision of an extension may make its first write.
func (p Permit) Allows(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, now time.Time) bool {
	at := slices.Index(p.Contents, revision.ContentOf(rev))
	expired := at == 0 && !p.Until.IsZero() && !now.Before(p.Until) || !p.Expires.IsZero() && !now.Before(p.Expires)
	return p.Extension == extension.UID && p.Generation == extension.Generation && at >= 0 && !expired &&
		p.Begun != rev.Spec.Revision
}

func (f Facts) permit(d Decision) Permit {
	permit := Permit{Extension: f.Extension.UID, Generation: f.Extension.Generation}
	if running := f.History.Running(); running != nil {
		permit.Begun = running.Spec.Revision
	}
	for _, p := range f.Policies {
		permit.Policies += fmt.Sprintln(p.UID, p.Generation, f.haltedByOthers(p))
		permit.Expires = policy.Earliest(permit.Expires, p.NextFreeze(f.Extension.Name, f.Now))
	}
	if d.Hold(v1.GatePause) != nil {
		return permit
	}
	if d.Hold(v1.GateRestore) != nil {
		permit.Contents = f.restoredContents()
		return permit
	}
	for _, target := range d.Targets {
		if !target.Pending {
			permit.Contents = append(permit.Contents, target.Content())
		}
	}
	if len(permit.Contents) == 0 || permit.Contents[0] != d.Goal || !f.isPaced(d.Goal) {
		return permit
	}
	for _, p := range f.Policies {
		if _, closes := p.Window(f.Now); !closes.IsZero() && (permit.Until.IsZero() || closes.Before(permit.Until)) {
			permit.Until = closes
		}
	}
	return permit
}

// NextEvent returns when the clock alone may next change a decision, or zero.
func (d Decision) NextEvent() time.Time {
	next := policy.Earliest(d.Permit.Until, d.Permit.Expires)
	for _, hold := range d.Holds {
		next = policy.Earliest(next, hold.Until)
	}
	return next
}
