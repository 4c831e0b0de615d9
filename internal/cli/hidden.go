package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here serve a user who may not read the store. Such a user sees a revision's inline objects, and digests of the rest.

// isHidden reports whether the store refuses the user what a history has in it.
func isHidden(ctx context.Context, store *applier.Store, history revision.History) bool {
	stored := history.Last(func(r *v1.ClusterExtensionRevision) bool { return r.Spec.Source.Bundle.Name != "" })
	if stored == nil {
		return false
	}
	_, err := store.Get(ctx, stored.Spec.Source.Bundle)
	return apierrors.IsForbidden(err)
}

// leavingOut returns a copy of a revision, which may be nil, without some of its objects.
func leavingOut(r *v1.ClusterExtensionRevision, drop func(v1.PhaseObject) bool) *v1.ClusterExtensionRevision {
	if r = r.DeepCopy(); r != nil {
		for i := range r.Spec.Phases {
			r.Spec.Phases[i].Objects = slices.DeleteFunc(r.Spec.Phases[i].Objects, drop)
		}
	}
	return r
}

func isStored(entry v1.PhaseObject) bool { return entry.Ref != nil }

// keyOf leaves out the version, at which an object is still the same one.
func keyOf(entry v1.PhaseObject) (key v1.ObjectIdentity, digest string) {
	key, digest, _ = revision.Describe(entry) // Loading reports an entry that cannot be read.
	key.APIVersion = key.GroupKind().Group
	return key, digest
}

// compareVisible compares by digest each object that either side has in the store, and names those that differ.
func compareVisible(
	ctx context.Context, name string, from, to *v1.ClusterExtensionRevision, census *check.Census,
) (change, error) {
	hidden, digests := map[v1.ObjectIdentity]bool{}, [2]map[v1.ObjectIdentity]string{{}, {}}
	for side, r := range []*v1.ClusterExtensionRevision{from, to} {
		for _, entry := range revision.Entries(r) {
			key, digest := keyOf(entry)
			if digests[side][key] = digest; isStored(entry) {
				hidden[key] = true
			}
		}
	}
	isHidden := func(entry v1.PhaseObject) bool { key, _ := keyOf(entry); return hidden[key] }
	result, err := compareObjects(ctx, nil, name, leavingOut(from, isHidden), leavingOut(to, isHidden), census)
	var names []string
	for _, key := range slices.SortedFunc(maps.Keys(hidden), func(a, b v1.ObjectIdentity) int { return strings.Compare(a.String(), b.String()) }) {
		object := diff.ObjectChange{Action: diff.Changed, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, Hidden: true}
		switch before, after := digests[0][key], digests[1][key]; {
		case before == after:
			result.Unchanged++
			continue
		case before == "":
			object.Action = diff.Added
		case after == "":
			object.Action = diff.Removed
		}
		result.Objects, names = append(result.Objects, object), append(names, key.String())
	}
	if len(names) > 0 {
		result.Changed = true
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"these are in Revisor's Secrets, which you may not read, so their fields, images and permissions are not shown: %s", strings.Join(names, ", ")))
	}
	return result, err
}

// redraft returns the revision that a goal leads to, and what runs in a form to compare that with. It renders both from the registry.
// A proxy with a password is then missing from both alike.
func redraft(ctx context.Context, facts extension.Facts, former *v1.ClusterExtension, wanted *revision.Content) (from, to *v1.ClusterExtensionRevision, _ error) {
	running := facts.History.Running()
	if wanted == nil {
		return running, running, nil
	}
	sameRenderer := running != nil && running.Annotations[v1.RendererAnnotation] == facts.Renderer.Identity()
	if sameRenderer && *wanted == revision.ContentOf(running) {
		return running, running, nil
	}
	to, err := extension.Redraft(ctx, facts, former, *wanted)
	if err != nil {
		return nil, nil, err
	}
	if revision.IsRollback(wanted.BundleDigest, revision.Version(to), facts.History) {
		to.Annotations[v1.RollbackAnnotation] = "true"
	}
	if sameRenderer && slices.ContainsFunc(revision.Entries(running), isStored) {
		// If that fails, the comparison names what it cannot show.
		if again, err := extension.Redraft(ctx, facts, former, revision.ContentOf(running)); err == nil {
			running = running.DeepCopy()
			running.Spec.Phases = again.Spec.Phases
		}
	}
	return running, to, nil
}

// previewPaced shows the upgrade that a policy holds. For a user who may not read the catalogs, it goes by the extension's status.
func (c *cluster) previewPaced(ctx context.Context, registries *registryFlags, state extensionState) (change, error) {
	result, err := c.preview(ctx, registries, state.extension)
	upgrade := state.extension.Status.Change(v1.ChangeUpgrade)
	if !apierrors.IsForbidden(err) || len(upgrade.Path) == 0 || registries.hasPolicy() {
		return result, err
	}
	result = change{
		Extension: state.extension.Name, From: sideOf(state.revisions.Running()), To: changeSide{Version: upgrade.Path[0], Image: upgrade.ID},
		Changed: true, Path: upgrade.Path, Risks: state.extension.Status.Risks, unknown: true,
		Warnings: []string{"its objects cannot be shown: " + err.Error()},
	}
	result.addHolds(holdsOf(state.extension)...)
	return result, nil
}
