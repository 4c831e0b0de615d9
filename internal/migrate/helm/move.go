package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// Mover carries out plans. Each of its steps writes nothing if it has been taken before.
type Mover struct {
	move.Mover
	// Charts tells a chart of the cluster's version.
	Charts chart.Cluster
}

func (m *Mover) store() *applier.Store { return applier.NewStore(m.Client, m.Namespace) }

// Move takes a release from Helm, or goes on doing so. The release is hidden before the extension's first write,
// so that the two never manage it at once.
func (m *Mover) Move(ctx context.Context, plan *Plan) error {
	r := plan.Record
	if r.Stage != move.Leaving {
		if err := m.begin(ctx, plan); err != nil {
			return err
		}
	}
	if err := m.hide(ctx, r); err != nil {
		return err
	}
	m.Did("hid the release from Helm")
	for _, id := range slices.Concat(r.Objects, r.Others) {
		if err := m.Edit(ctx, id, func(live *object) { renameManagers(live, r.Managers) }); err != nil {
			return err
		}
	}
	if err := m.RollOut(ctx, r.Extension.Name); err != nil {
		return err
	}
	return m.finish(ctx, r)
}

// begin creates the extension, paused, with all that it is made from. If the controller cannot render that, the move
// is undone.
func (m *Mover) begin(ctx context.Context, plan *Plan) error {
	r := plan.Record
	if err := m.save(ctx, r, move.Begun); err != nil {
		return err
	}
	if err := m.storeValues(ctx, plan); err != nil {
		return err
	}
	if err := m.store().PutAll(ctx, r.Extension, plan.contents); err != nil {
		return err
	}
	m.Did("stored the release's values and manifest")
	if err := m.createExtension(ctx, r); err != nil {
		return err
	}
	err := m.AwaitRehearsal(ctx, func() (string, string, error) { return m.Rehearse(ctx, r.Extension.Name) })
	if err != nil && ctx.Err() == nil {
		return errors.Join(err, m.Undo(ctx, r))
	} else if err != nil {
		return err
	}
	m.Did("the controller can read the chart")
	return m.save(ctx, r, move.Leaving)
}

func (m *Mover) storeValues(ctx context.Context, plan *Plan) error {
	if plan.secretValues == nil {
		return nil
	}
	live := plan.secretValues.DeepCopy()
	return m.put(ctx, plan.Record, live, func() { live.Data = plan.secretValues.Data })
}

func (m *Mover) createExtension(ctx context.Context, r *Record) error {
	paused := r.Extension.DeepCopy()
	paused.Spec.Rollout.Paused = true
	live := paused.DeepCopy()
	return m.put(ctx, r, live, func() {
		live.Spec, live.Annotations = *paused.Spec.DeepCopy(), labels.Merge(live.Annotations, paused.Annotations)
	})
}

// put creates an object. If an earlier run has done so, it is read again, and update brings it in line with this plan.
func (m *Mover) put(ctx context.Context, r *Record, wanted client.Object, update func()) error {
	id := move.IdentityOf(wanted)
	created, _ := wanted.DeepCopyObject().(client.Object)
	if err := m.Ensure(ctx, created); err != nil || created.GetUID() != "" {
		return err
	}
	return retry.RetryOnConflict(move.Conflicts, func() error {
		if err := m.Client.Get(ctx, client.ObjectKeyFromObject(wanted), wanted); err != nil {
			return err
		} else if !r.isOf(wanted) {
			return fmt.Errorf("someone else has created %s meanwhile; use --undo, and then move it anew", id)
		}
		return kube.Edit(ctx, m.Client, wanted, update)
	})
}

// hide takes the newest version last, so that until then Helm has the release as it runs.
func (m *Mover) hide(ctx context.Context, r *Record) error {
	for {
		visible, err := listVersions(ctx, m.Client, r.Key(), ownedByHelm)
		if err != nil {
			return err
		}
		all, err := listVersions(ctx, m.Client, r.Key(), hidden)
		if err != nil {
			return err
		}
		all = append(all, visible...)
		if len(all) == 0 || all[len(all)-1].GetUID() != r.Release.UID || all[len(all)-1].status() != deployed {
			return errors.New("the release has changed since the move began; use --undo, and then move it anew")
		}
		if len(visible) == 0 {
			return nil
		}
		for _, v := range visible {
			if err := m.Edit(ctx, move.IdentityOf(v), func(live *object) { setLabel(live, ownerLabel, hidden) }); err != nil {
				return err
			}
		}
	}
}

// finish lets the release's versions and the record go with the extension.
func (m *Mover) finish(ctx context.Context, r *Record) error {
	var extension v1.ClusterExtension
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(r.Extension), &extension); err != nil {
		return err
	}
	owners := kube.OwnedBy(&extension)
	if err := m.setOwners(ctx, r, owners); err != nil {
		return err
	}
	return m.save(ctx, r, move.Moved, owners...)
}

// setOwners is for the hidden versions, which had none under Helm.
func (m *Mover) setOwners(ctx context.Context, r *Record, owners []metav1.OwnerReference) error {
	versions, err := listVersions(ctx, m.Client, r.Key(), hidden)
	for _, v := range versions {
		err = errors.Join(err, m.Edit(ctx, move.IdentityOf(v), func(live *object) { live.SetOwnerReferences(owners) }))
	}
	return err
}
