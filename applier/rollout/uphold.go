package rollout

import (
	"context"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// stuckAfter is how long a rollout may be on its way to an object before that is repaired without it.
const stuckAfter = 3 * time.Second

// uphold repairs what a stuck rollout has not replaced. Each object keeps the manifest that it last got:
// this revision's, or else the installed one's. reached is the items that this pass has dealt with.
func (f *enforcer) uphold(ctx context.Context, p *plan, installed *v1.ClusterExtensionRevision, reached map[objectID]bool, report *Report) {
	if !report.Failed && time.Since(p.begun) < stuckAfter {
		report.Retry = true
		return
	}
	written := func(it *item) bool {
		object := f.inventory.get(it.id)
		return it.existed || object != nil && object.digest == it.digest
	}
	ahead := slices.DeleteFunc(p.inOrder(), func(it *item) bool { return reached[it.id] || !written(it) })
	behind := slices.DeleteFunc(f.installed.inOrder(), func(it *item) bool { return p.items[it.id] != nil && written(p.items[it.id]) })

	for rev, items := range map[*v1.ClusterExtensionRevision][]*item{f.revision: ahead, installed: behind} {
		repairer := *f
		repairer.revision, repairer.repairOnly = rev, true
		for i, result := range repairer.syncAll(ctx, items) {
			if result.repaired {
				report.Repaired = append(report.Repaired, items[i].identity)
			}
			if result.err != nil && !reached[items[i].id] {
				report.Warnings = append(report.Warnings, items[i].identity.String()+" cannot be repaired: "+explain(items[i].identity, result.err))
			}
			report.Retry = report.Retry || result.err != nil
		}
	}
	slices.Sort(report.Warnings)
}
