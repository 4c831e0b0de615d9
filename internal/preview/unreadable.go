package preview

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here serve a user who may not read the store.
// Such a user sees a revision's inline objects, and digests of the rest.

// isUnreadable reports whether the store refuses the user what a history has in it.
func isUnreadable(ctx context.Context, store *applier.Store, history revision.History) bool {
	stored := history.Last(func(r *v1.ClusterExtensionRevision) bool { return r.Spec.Source.Bundle.Name != "" })
	if stored == nil {
		return false
	}
	_, err := store.Get(ctx, stored.Spec.Source.Bundle)
	return apierrors.IsForbidden(err)
}

// leavingOut returns a copy of a revision, which may be nil, without some of its objects.
func leavingOut(r *v1.ClusterExtensionRevision, drop func(v1.PhaseObject) bool) *v1.ClusterExtensionRevision {
	r = r.DeepCopy()
	if r != nil {
		for i := range r.Spec.Phases {
			r.Spec.Phases[i].Objects = slices.DeleteFunc(r.Spec.Phases[i].Objects, drop)
		}
		r.Spec.Hooks = slices.DeleteFunc(r.Spec.Hooks, func(hook v1.Hook) bool { return drop(hook.Manifest) })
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

// compareReadable compares by digest each object that either side has in the store, and names those that differ.
func (e Env) compareReadable(ctx context.Context, name string, from, to *v1.ClusterExtensionRevision, form logins) (Result, error) {
	stored, digests := map[v1.ObjectIdentity]bool{}, [2]map[v1.ObjectIdentity]string{{}, {}}
	for side, r := range []*v1.ClusterExtensionRevision{from, to} {
		for _, entry := range revision.EntriesAndHooks(r) {
			key, digest := keyOf(entry)
			digests[side][key] = digest
			if isStored(entry) {
				stored[key] = true
			}
		}
	}
	isStoredByEither := func(entry v1.PhaseObject) bool {
		key, _ := keyOf(entry)
		return stored[key]
	}
	result, err := e.compare(ctx, name, leavingOut(from, isStoredByEither), leavingOut(to, isStoredByEither), form)
	byName := func(a, b v1.ObjectIdentity) int { return strings.Compare(a.String(), b.String()) }
	var names []string
	for _, key := range slices.SortedFunc(maps.Keys(stored), byName) {
		object := diff.ObjectChange{
			Action: diff.Changed, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, Hidden: true,
		}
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
		result.warn("these are in Revisor's Secrets, which you may not read, so their fields, images and permissions " +
			"are not shown: " + strings.Join(names, ", "))
	}
	return result, err
}

// draftWithoutStore renders both the running and the next revision from the registry.
func draftWithoutStore(ctx context.Context, s subject, d decision) (from, next *v1.ClusterExtensionRevision, _ error) {
	running, wanted := s.history.Running(), d.shown
	repeatable := running != nil && d.rendersAsBefore(running)
	if wanted == (revision.Content{}) || repeatable && wanted == revision.ContentOf(running) {
		return running, running, nil
	}
	next, err := extension.Redraft(ctx, d.facts, s.former, wanted)
	if err != nil {
		return nil, nil, err
	}
	if revision.IsRollback(wanted.BundleDigest, revision.Version(next), s.history) {
		next.Annotations[v1.RollbackAnnotation] = "true"
	}
	if repeatable && slices.ContainsFunc(revision.EntriesAndHooks(running), isStored) {
		// If that fails, the comparison names what it cannot show.
		if again, err := extension.Redraft(ctx, d.facts, s.former, revision.ContentOf(running)); err == nil {
			running = running.DeepCopy()
			running.Spec.Phases, running.Spec.Hooks = again.Spec.Phases, again.Spec.Hooks
		}
	}
	return running, next, nil
}
