package steps

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		// The columns are any of: revision, version, state, available, cause. A cause need only be part of the real one.
		sc.Step(`^`+quoted+` has these revisions:$`, w.hasRevisions)
		sc.Step(`^`+quoted+` has (\d+) revisions?$`, w.hasRevisionCount)
		// "Still" waits for the controller to be idle, and so shows that no more came.
		sc.Step(`^`+quoted+` still has (\d+) revisions?$`, func(name string, count int) error {
			return cmp.Or(w.awaitIdle(), w.hasRevisionCount(name, count))
		})
		sc.Step(`^the revision `+quoted+` reports `+conditionPhrase+`$`, func(name, conditionType, status, reason, parts string) error {
			return w.awaitRevision(name, func(r *revisorv1.ClusterExtensionRevision) error {
				return hasCondition(r, r.Status.Conditions, conditionType, status, reason, parts)
			})
		})
		sc.Step(`^the revision `+quoted+` has been rolling out for (\d+) minutes?$`, w.backdate)
		sc.Step(`^the API server refuses these edits to the revision `+quoted+`:$`, w.refusesEdits)
	})
}

// revisions returns the revisions of an extension, the oldest first.
func (w *world) revisions(extension string) ([]revisorv1.ClusterExtensionRevision, error) {
	var list revisorv1.ClusterExtensionRevisionList
	err := w.client.List(w.ctx, &list, client.MatchingLabels{revisorv1.OwnerNameLabel: extension})
	slices.SortFunc(list.Items, func(a, b revisorv1.ClusterExtensionRevision) int {
		return cmp.Compare(a.Spec.Revision, b.Spec.Revision)
	})
	return list.Items, err
}

func (w *world) awaitRevision(name string, check func(*revisorv1.ClusterExtensionRevision) error) error {
	return w.eventually(func() error {
		var revision revisorv1.ClusterExtensionRevision
		if err := w.client.Get(w.ctx, client.ObjectKey{Name: name}, &revision); err != nil {
			return err
		}
		return check(&revision)
	})
}

func (w *world) hasRevisionCount(extension string, count int) error {
	return w.awaitRevisions(extension, make([]map[string]string, count))
}

func (w *world) hasRevisions(extension string, table *godog.Table) error {
	return w.awaitRevisions(extension, records(table))
}

func (w *world) awaitRevisions(extension string, wanted []map[string]string) error {
	return w.eventually(func() error {
		revisions, err := w.revisions(extension)
		if err != nil {
			return err
		}
		if len(revisions) != len(wanted) {
			return fmt.Errorf("%s has %d revisions, not %d", extension, len(revisions), len(wanted))
		}
		for i, revision := range revisions {
			columns := revisionColumns(&revision)
			for column, want := range wanted[i] {
				if got := columns[column]; got != want && (column != "cause" || !strings.Contains(got, want)) {
					return fmt.Errorf("the %s of %s is %q, not %q", column, revision.Name, got, want)
				}
			}
		}
		return nil
	})
}

func revisionColumns(revision *revisorv1.ClusterExtensionRevision) map[string]string {
	columns := map[string]string{
		"revision": strconv.FormatInt(revision.Spec.Revision, 10),
		"version":  revision.Annotations[revisorv1.BundleVersionAnnotation],
		"state":    string(revision.Spec.LifecycleState),
		"cause":    revision.Annotations[revisorv1.ChangeCauseAnnotation],
	}
	if available := meta.FindStatusCondition(revision.Status.Conditions, revisorv1.TypeAvailable); available != nil {
		columns["available"] = string(available.Status)
	}
	return columns
}

// backdate spares a scenario the wait for a deadline, which counts from the times of these two conditions.
func (w *world) backdate(name string, minutes int) error {
	return w.awaitRevision(name, func(revision *revisorv1.ClusterExtensionRevision) error {
		for _, conditionType := range []string{revisorv1.TypeProgressing, revisorv1.TypeValidated} {
			condition := meta.FindStatusCondition(revision.Status.Conditions, conditionType)
			if condition == nil {
				return fmt.Errorf("%s has no condition %s", name, conditionType)
			}
			condition.LastTransitionTime.Time = time.Now().Add(-time.Duration(minutes) * time.Minute)
		}
		return w.client.Status().Update(w.ctx, revision)
	})
}

// refusesEdits tries each operation of a JSON patch in the column "edit".
func (w *world) refusesEdits(name string, table *godog.Table) error {
	for _, row := range records(table) {
		revision := &revisorv1.ClusterExtensionRevision{ObjectMeta: metav1.ObjectMeta{Name: name}}
		err := w.client.Patch(w.ctx, revision, client.RawPatch(types.JSONPatchType, []byte("["+row["edit"]+"]")))
		if err == nil {
			return fmt.Errorf("the API server accepted %s", row["edit"])
		}
		if !strings.Contains(err.Error(), row["error"]) {
			return fmt.Errorf("%s was refused, but not for %q: %w", row["edit"], row["error"], err)
		}
	}
	return nil
}
