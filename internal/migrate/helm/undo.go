package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/revision"
)

// present is what has become of a release under Revisor.
type present struct {
	// extension is nil if it has been deleted.
	extension *v1.ClusterExtension
	history   revision.History
	// visible are the versions that Helm sees, and hidden those that it does not.
	visible, hidden []version
	// dependents are the extensions that name this one in spec.dependsOn.
	dependents []string
}

func (m *Mover) readPresent(ctx context.Context, r *Record) (now present, err error) {
	var extensions v1.ClusterExtensionList
	var revisions v1.ClusterExtensionRevisionList
	var visibleErr, hiddenErr error
	now.visible, visibleErr = listVersions(ctx, m.Client, r.Key(), ownedByHelm)
	now.hidden, hiddenErr = listVersions(ctx, m.Client, r.Key(), hidden)
	err = cmp.Or(visibleErr, hiddenErr, m.Client.List(ctx, &extensions),
		m.Client.List(ctx, &revisions, client.MatchingLabels(v1.OwnerLabels(r.Extension.Name))))
	for i, other := range extensions.Items {
		if other.Name == r.Extension.Name {
			now.extension = &extensions.Items[i]
		}
		if slices.ContainsFunc(other.Spec.DependsOn, func(on v1.Dependency) bool { return on.Name == r.Extension.Name }) {
			now.dependents = append(now.dependents, other.Name)
		}
	}
	now.history = revision.NewHistory(revisions.Items)
	return now, err
}

// changed returns the running revision if that has other objects than the release had when it moved, and else nil.
func (now present) changed(r *Record) *v1.ClusterExtensionRevision {
	running, moved := now.history.Running(), extension.InstalledOf(r.Extension)
	if !revision.HasKey(running) || revision.ContentOf(running) == moved.Content() &&
		running.Spec.Source.Output == moved.Output && running.Spec.Key.ProxyHash == "" {
		return nil
	}
	return running
}

// obstacles says why a release that has left Helm cannot go back now.
func (now present) obstacles(r *Record) (found []move.Obstacle) {
	name, moved := r.Extension.Name, extension.InstalledOf(r.Extension)
	add := func(code v1.FindingCode, cure, cause string, args ...any) {
		found = append(found, obstacle(code, cure, cause, args...))
	}
	if len(now.dependents) > 0 {
		add(codeDependent, "take it out of their spec.dependsOn", "%s depends on it", move.FirstOf(now.dependents, 3, ", "))
	}
	if r.Stage == move.Moved && len(now.visible) > 0 {
		found = append(found, releaseIsBack(now.visible))
	}
	changed, isRecorded := now.changed(r), revision.HasKey(now.history.Running())
	switch {
	case len(now.hidden)+len(now.visible) == 0:
		add(codeExtensionChanged, "restore them from a backup", "the release's Secrets or ConfigMaps have been deleted")
	case !isRecorded && now.extension != nil && !hasContent(extension.InstalledOf(now.extension), moved.Content()):
		add(codeExtensionChanged, "wait until it has one again", "it has changed since the move, and has no revision")
	case changed == nil:
	case changed.Spec.Source.MediaType != v1.MediaTypeHelm:
		add(codeExtensionChanged, "give it a chart as its source again", "it no longer runs a chart")
	case !revision.HasSucceeded(changed) && changed.Spec.Source.Output != moved.Output:
		add(codeExtensionChanged, fmt.Sprintf(`wait for that, or go back with "revisor rollback %s"`, name),
			"it has begun to run %s, and has not finished", extension.Describe(changed))
	}
	return found
}

func hasContent(stamp *revision.Stamp, content revision.Content) bool {
	return stamp != nil && stamp.Content() == content
}

// PlanUndo says what an undo would do, and what stands in its way. It writes nothing.
func (m *Mover) PlanUndo(ctx context.Context, r *Record) (said move.Notes, _ []move.Obstacle, _ error) {
	if r.Stage != move.Leaving && r.Stage != move.Moved {
		return nil, nil, nil
	}
	now, err := m.readPresent(ctx, r)
	if found := now.obstacles(r); err != nil || len(found) > 0 {
		return nil, found, err
	}
	said.Add("the extension %s is deleted, and its objects stay; if a tool applies it from Git, take it out there "+
		"first, without pruning", r.Extension.Name)
	changed := now.changed(r)
	if changed == nil || len(now.visible) > 0 {
		return said, nil, nil
	}
	next, err := m.nextVersion(ctx, r, now.hidden, changed)
	if found, isObstacle := errors.AsType[move.Obstacle](err); isObstacle {
		return nil, []move.Obstacle{found}, nil
	} else if err != nil {
		return nil, nil, err
	}
	said.Add("it has changed since the move, so Helm gets what runs now, %s with its values, as revision %d",
		revision.Version(changed), next.number())
	said.Add("the next helm upgrade drops whatever Revisor has added and the values do not give: " +
		"the proxy, the trusted CA, mirrors, deploymentConfig and patches")
	return said, nil, nil
}

// Undo gives a release back to Helm, from any stage. It writes only the metadata of the release's objects.
func (m *Mover) Undo(ctx context.Context, r *Record) error {
	if r.Stage == move.Leaving || r.Stage == move.Moved {
		if err := m.save(ctx, r, move.Returning); err != nil {
			return err
		}
	}
	if r.Stage == move.Returning {
		if err := m.noteWhatRuns(ctx, r); err != nil {
			return err
		}
	}
	if r.Stage != move.Returned {
		if err := m.deleteExtension(ctx, r); err != nil {
			return err
		}
		m.Did("deleted the extension, and left its objects")
	}
	if r.Stage == move.Restoring {
		if err := m.giveBack(ctx, r); err != nil {
			return err
		}
	}
	if err := m.show(ctx, r); err != nil {
		return err
	}
	if r.ValuesSecret != "" { // The guard keeps it if someone has changed it.
		if err := m.Remove(ctx, r.valuesSecret(), func(live *object) bool { return r.isOf(live) }); err != nil {
			return err
		}
	}
	return guard.RemoveRecord(ctx, m.Client, &r.secret)
}

// noteWhatRuns stops the extension, and saves what would go with it.
func (m *Mover) noteWhatRuns(ctx context.Context, r *Record) error {
	if err := m.setOwners(ctx, r, nil); err != nil {
		return err
	}
	if err := m.Pause(ctx, move.IdentityOf(r.Extension)); err != nil {
		return err
	}
	now, err := m.readPresent(ctx, r)
	if err != nil {
		return err
	}
	others := slices.Concat(r.Objects, r.Others)
	if changed := now.changed(r); changed != nil && len(now.visible) == 0 {
		if err := m.addVersion(ctx, r, now.hidden, changed); err != nil {
			return err
		}
	}
	// What an upgrade has kept for its data has Revisor's marks too, and so has what a hook has left.
	for _, rev := range now.history {
		for _, entry := range revision.EntriesAndHooks(rev) {
			id, _, _ := revision.Describe(entry) // The checks have read it.
			others = append(others, id)
		}
	}
	others = slices.Compact(slices.SortedFunc(slices.Values(others), revision.CompareObjects))
	r.Others = slices.DeleteFunc(others, func(id v1.ObjectIdentity) bool { return slices.Contains(r.Objects, id) })
	return m.save(ctx, r, move.Restoring)
}

func (m *Mover) deleteExtension(ctx context.Context, r *Record) error {
	id := move.IdentityOf(r.Extension)
	live, err := move.Get(ctx, m.Client, id)
	if err != nil || live != nil && r.Stage == move.Begun && !r.isOf(live) {
		return err
	}
	if err := m.Orphan(ctx, id); err != nil {
		return err
	}
	// The controller empties the store only of an extension that it has seen.
	gone := r.Extension.DeepCopy()
	gone.DeletionTimestamp = new(metav1.Now())
	_, err = m.store().Sweep(ctx, gone, nil)
	return err
}

func (m *Mover) giveBack(ctx context.Context, r *Record) error {
	for i, id := range slices.Concat(r.Objects, r.Others) {
		change := func(live *object) { r.giveBack(live, i < len(r.Objects)) }
		if err := m.Edit(ctx, id, change, client.FieldOwner(r.Managers[0])); err != nil {
			return err
		}
	}
	m.Did("gave the objects Helm's marks")
	return m.save(ctx, r, move.Returned)
}

// show takes the newest version first, so that Helm never mistakes an older one for what runs.
func (m *Mover) show(ctx context.Context, r *Record) error {
	versions, err := listVersions(ctx, m.Client, r.Key(), hidden)
	if err != nil {
		return err
	}
	for _, v := range slices.Backward(versions) {
		err := m.Edit(ctx, move.IdentityOf(v), func(live *object) { setLabel(live, ownerLabel, ownedByHelm) })
		if err != nil {
			return err
		}
	}
	return nil
}

// IsGone reports whether the record has been deleted, so that Helm has the release.
func (m *Mover) IsGone(ctx context.Context, r *Record) bool {
	found, err := FindRecord(ctx, m.Client, m.Namespace, r.Key())
	return found == nil && err == nil
}
