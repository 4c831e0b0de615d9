package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

type planKey struct {
	uid    types.UID
	number int64
}

// plan is a revision's phases, read once, since they never change.
type plan struct {
	phases []phase
	items  map[objectID]*item
	// faults are what is wrong with the revision itself, as may be with one made by hand.
	faults []string
	// kept is why each CRD that the revision lacks was left in place.
	kept map[objectID]string
}

type phase struct {
	name  string
	items []*item
}

// item is one object of a revision.
type item struct {
	identity   v1.ObjectIdentity
	id         objectID
	digest     string
	protection v1.CollisionProtection
	entry      v1.PhaseObject

	// existed is true once the object has matched, so that a later write is a repair.
	existed bool
	// troubled is true after a failed attempt, so that the next one looks before it writes.
	troubled bool
	// borrowed is true for a Namespace that exists without being ours.
	borrowed bool
	// probed is the resource version at which a CRD was last found not to be established, and unestablished why.
	probed, unestablished string
	// unserved is the kind of a CRD that has replaced its placeholder, until discovery lists it.
	unserved schema.GroupVersionKind
	// repairs is when drift was last repaired, to tell a fight from a slip.
	repairs []time.Time
}

func (e *Engine) planFor(extension string, rev *v1.ClusterExtensionRevision) *plan {
	plans, key := e.plansOf(extension), planKey{rev.UID, rev.Spec.Revision}
	if plans[key] == nil {
		plans[key] = newPlan(rev)
	}
	return plans[key]
}

// dropPlansBefore frees the plans of the revisions that a complete one has replaced.
func (e *Engine) dropPlansBefore(extension string, number int64) {
	maps.DeleteFunc(e.plansOf(extension), func(key planKey, _ *plan) bool { return key.number < number })
}

func newPlan(rev *v1.ClusterExtensionRevision) *plan {
	p := &plan{items: map[objectID]*item{}, kept: map[objectID]string{}}
	for _, recorded := range rev.Spec.Phases {
		current := phase{name: recorded.Name}
		for _, entry := range recorded.Objects {
			identity, digest, err := revision.Describe(entry)
			id := idOf(identity)
			if err == nil && p.items[id] != nil {
				err = fmt.Errorf("%s appears twice", identity)
			}
			if err != nil {
				p.faults = append(p.faults, fmt.Sprintf("phase %s: %v", recorded.Name, err))
				continue
			}
			p.items[id] = &item{
				identity: identity, id: id, digest: digest, entry: entry,
				protection: cmp.Or(entry.CollisionProtection, rev.Spec.CollisionProtection, v1.CollisionProtectionPrevent),
			}
			current.items = append(current.items, p.items[id])
		}
		p.phases = append(p.phases, current)
	}
	return p
}

func (p *plan) inOrder() []*item {
	items := make([]*item, 0, len(p.items))
	for _, current := range p.phases {
		items = append(items, current.items...)
	}
	return items
}
