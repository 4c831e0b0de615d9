package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// stuckAfter is how long a rollout may be on its way to an object before that is repaired without it.
const stuckAfter = 3 * time.Second

// repairInstalled repairs what a stuck rollout has not replaced.
// Each object keeps the manifest that it last got: this revision's, or else the installed one's.
func (p *pass) repairInstalled(ctx context.Context, installed *v1.ClusterExtensionRevision) {
	if p.report.State < Retrying && time.Since(p.wanted.begun) < stuckAfter {
		p.report.Retry = true
		return
	}
	isWritten := func(it *item) bool { return it.existed || it.replacing || p.applied(it) != nil }
	obsolete := p.retireObsolete(ctx)
	p.repair(ctx, p.revision, filter(p.wanted.items, func(it *item) bool { return !p.reached[it.id] && isWritten(it) }))
	p.repair(ctx, installed, filter(p.installed.items, func(it *item) bool {
		// A write in the background may take several steps, and a repair would take the first of them for drift.
		next := p.wanted.byID[it.id]
		return !obsolete[it.id] && (next == nil || !isWritten(next) && !next.isBeingWritten())
	}))
	for _, it := range p.wanted.ofKind(kube.Deployment) {
		p.noteFailedRepair(it.identity, p.restoreStandIn(ctx, it))
	}
	slices.Sort(p.report.Warnings)
}

func (p *pass) repair(ctx context.Context, rev *v1.ClusterExtensionRevision, items []*item) {
	repairer := *p
	repairer.revision, repairer.mode = rev, repairing
	items = slices.DeleteFunc(items, p.yieldsToHook)
	for i, result := range repairer.syncAll(ctx, items) {
		p.noteRepair(items[i], result)
		if !p.reached[items[i].id] { // Else its phase has said what is wrong.
			p.noteFailedRepair(items[i].identity, result.err)
		}
		p.report.Retry = p.report.Retry || result.err != nil
	}
}

func (p *pass) noteFailedRepair(object v1.ObjectIdentity, err error) {
	if err != nil {
		p.warn("%s cannot be repaired: %s", object, explain(object, err))
		p.report.Retry = true
	}
}

// retireObsolete deletes what the revision lacks, and what would do harm until the rollout is complete.
// It returns all that no repair may bring back.
func (p *pass) retireObsolete(ctx context.Context) map[inventory.ID]bool {
	live, dropped := p.dropped(), sets.New[inventory.ID]()
	for _, object := range live {
		dropped.Insert(object.ID)
	}
	for _, it := range filter(p.installed.items, func(it *item) bool { return p.wanted.byID[it.id] == nil }) {
		dropped.Insert(it.id)
	}
	obsolete := map[inventory.ID]bool{}
	for id := range dropped {
		obsolete[id] = webhook.IsConfiguration(id.Kind) && p.outlivesServers(ctx, id)
	}
	p.prune(ctx, filter(live, func(object *inventory.Object) bool {
		if object.Kind == kube.ReplicaSet {
			return p.stageOfAll(replacedBy(object)) == transition.Settled && !p.waitsOut(p.wanted.switchedAt)
		}
		return obsolete[object.ID]
	}))
	for id := range dropped {
		obsolete[id] = obsolete[id] || p.isSuperseded(ctx, id)
	}
	return obsolete
}

// isSuperseded reports whether the rollout itself may have removed an object that it drops: a Secret or a Certificate
// in a handover, or a Deployment beside which the new one must not run.
func (p *pass) isSuperseded(ctx context.Context, id inventory.ID) bool {
	switch id.Kind {
	case kube.Deployment:
		return p.inventory.Get(id) == nil && slices.ContainsFunc(p.wanted.ofKind(id.Kind), func(it *item) bool {
			return (it.replacing || p.withNewPods(it) != nil && p.installed.byID[it.id] == nil) && p.isExclusive(ctx, it)
		})
	case kube.Secret, kube.Certificate:
		return slices.ContainsFunc(p.wanted.ofKind(kube.Service, kube.Certificate), func(it *item) bool {
			manifest, err := p.options.Manifest(ctx, it.entry) // Its own turn has said what is wrong.
			return err == nil && p.reached[it.id] && it.id.Namespace == id.Namespace &&
				webhook.RequestOf(manifest).Secret == id.Name
		})
	}
	return false
}

// outlivesServers reports whether the calls to a dropped webhook reach no pod that knows it. In doubt they do.
func (p *pass) outlivesServers(ctx context.Context, id inventory.ID) bool {
	services := webhook.ServicesOf(p.liveOrInstalled(ctx, id))
	if len(services) == 0 {
		return false
	}
	selector := selectorOf(p.liveOrInstalled(ctx, serviceID(services[0])))
	var servers []transition.Server
	awaitsSuccessor := false
	for _, workload := range p.inventory.OwnedBy(p.extension.Name) {
		if workload.Kind == kube.Job || !inventory.Selects(selector, workload.PodLabels) {
			continue
		}
		it := p.wanted.byID[workload.ID]
		isNew := it != nil && p.withNewPods(it) != nil && (!p.installed.has(it) || p.installed.byID[id] == nil)
		switch {
		case isNew && workload.Replicas.HasNewPod():
			servers = append(servers, transition.ServerNew)
		case isServing(workload), !isNew && workload.IsWorkload():
			servers = append(servers, transition.ServerOld)
		default:
			servers = append(servers, transition.ServerDown)
		}
		awaitsSuccessor = awaitsSuccessor || slices.ContainsFunc(p.wanted.items, func(next *item) bool {
			isAbsent := webhook.IsConfiguration(next.id.Kind) && p.inventory.Get(next.id) == nil
			return isAbsent && (next.servers == nil || slices.Contains(next.servers, workload.ID))
		})
	}
	return len(selector) > 0 && transition.OutlivesServers(servers, awaitsSuccessor)
}

// liveOrInstalled returns an object's body, or else the installed revision's manifest, or else an empty object.
func (p *pass) liveOrInstalled(ctx context.Context, id inventory.ID) *unstructured.Unstructured {
	var body *unstructured.Unstructured
	if object := p.inventory.Get(id); object != nil {
		body, _ = p.inventory.Body(ctx, object) // The next pass asks again.
	}
	if it := p.installed.byID[id]; it != nil && body == nil {
		body, _ = p.options.Manifest(ctx, it.entry)
	}
	return cmp.Or(body, &unstructured.Unstructured{})
}
