package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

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
	faults []v1.Finding
	// kept is why each object that the revision lacks was left in place.
	kept map[objectID]string
	// begun is when the plan was read.
	begun time.Time
	// servingSince is when the Services began to lead to ready workloads, and switchedAt when calls last took another way.
	servingSince, switchedAt time.Time
	// trusted holds, for each Service in a handover, since when its callers trust both certificates.
	trusted sync.Map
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
	// alias is the name to use if its own is taken, or "". The plan has the item under both.
	alias string

	// replacing is true once the object has been deleted to make way for this manifest.
	replacing bool
	// successor is how the attempts to create it after that have gone.
	successor refusedCreates
	// existed is true once the object has matched, so that a later write is a repair.
	existed bool
	// troubled is true after a failed attempt, so that the next one looks before it writes.
	troubled bool
	// borrowed is true for a Namespace that exists without being ours.
	borrowed bool
	// postponedOver is the resource version of a CRD that is known to wait for the workloads.
	postponedOver string
	// widenedAt is the resource version of a held object that is known to do the work of this manifest.
	widenedAt string
	// unestablished spares a CRD from being read again before it has changed.
	unestablished verdictAt
	// flight is a write that goes on in the background, and refusal how the last one ended.
	flight  *flight
	refusal outcome
}

func (e *Engine) planFor(extension string, rev *v1.ClusterExtensionRevision) *plan {
	if rev == nil {
		return &plan{}
	}
	plans, key := e.plansOf(extension), planKey{rev.UID, rev.Spec.Revision}
	if plans[key] == nil {
		plans[key] = newPlan(rev)
	}
	return plans[key]
}

// keepPlans frees an extension's other plans, and stops their writes.
func (e *Engine) keepPlans(extension string, keep ...*plan) {
	maps.DeleteFunc(e.plansOf(extension), func(_ planKey, p *plan) bool {
		if slices.Contains(keep, p) {
			return false
		}
		p.ground()
		return true
	})
}

func (p *plan) ground() {
	for _, it := range p.items {
		if it.flight != nil {
			it.flight.stop()
		}
	}
}

// has reports whether the plan holds the same manifest.
func (p *plan) has(it *item) bool { return p.items[it.id] != nil && p.items[it.id].digest == it.digest }

func newPlan(rev *v1.ClusterExtensionRevision) *plan {
	p := &plan{items: map[objectID]*item{}, kept: map[objectID]string{}, begun: time.Now()}
	if rev == nil {
		return p
	}
	for _, recorded := range rev.Spec.Phases {
		current := phase{name: recorded.Name}
		for _, entry := range recorded.Objects {
			identity, digest, err := revision.Describe(entry)
			id := idOf(identity)
			if err == nil && p.items[id] != nil {
				err = fmt.Errorf("%s appears twice", identity)
			}
			if err != nil {
				cause := fmt.Sprintf("phase %s: %v", recorded.Name, err)
				p.faults = append(p.faults, v1.Finding{Code: CodeInvalidRevision, Cause: cause})
				continue
			}
			p.items[id] = &item{
				identity: identity, id: id, digest: digest, entry: entry, alias: aliasOf(id, rev.Labels[v1.OwnerNameLabel]),
				protection: cmp.Or(entry.CollisionProtection, rev.Spec.CollisionProtection, v1.CollisionProtectionPrevent),
			}
			if it := p.items[id]; it.alias != "" {
				p.items[it.aliasID()] = it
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
