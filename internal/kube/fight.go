package kube

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	// An object gets quickRepairs at once, and then one in each repairInterval.
	quickRepairs   = 4
	repairInterval = 10 * time.Second
	// troubleLasts is longer than the slowest retry, so that status stays the same for as long as a fight goes on.
	troubleLasts = 15 * time.Second
	recordLasts  = time.Minute
)

// fightError holds the rival's name, if that is known.
type fightError string

func (rival fightError) Error() string {
	who := strconv.Quote(string(rival)) + " keeps changing it"
	if rival == "" {
		who = "something keeps deleting it or its fields, and leaves no name in managedFields"
	}
	return who + "; repairs are slowed down until that stops"
}

type recordKey struct {
	object  v1.ObjectIdentity
	manager string
}

// record is the recent past of one manager's writes to one object.
type record struct {
	content, rival string
	repairs        *rate.Limiter
	trouble        error
	at             time.Time
}

func (r *record) isTroubled() bool { return r.trouble != nil && time.Since(r.at) < troubleLasts }
func (r *record) inFight() bool    { return r.isTroubled() && IsFight(r.trouble) }

// update runs edit on a write's record, and wakes the extension if a trouble has come or gone.
func (w *Writer) update(write Write, edit func(*record)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.records == nil {
		w.records = map[string]map[recordKey]*record{}
	}
	extension, key := write.extension(), recordKey{write.Object, write.Manager}
	if w.records[extension] == nil {
		w.records[extension] = map[recordKey]*record{}
	}
	records := w.records[extension]
	maps.DeleteFunc(records, func(_ recordKey, r *record) bool { return time.Since(r.at) > recordLasts })
	if records[key] == nil {
		records[key] = &record{repairs: rate.NewLimiter(rate.Every(repairInterval), quickRepairs), at: time.Now()}
	}
	wasTroubled := records[key].isTroubled()
	edit(records[key])
	if wasTroubled != records[key].isTroubled() && w.Wake != nil && extension != "" {
		w.Wake(extension)
	}
}

// admit refuses a repair that comes too soon after the last ones.
func (w *Writer) admit(write Write) (err error) {
	w.update(write, func(r *record) {
		r.rival = cmp.Or(write.Rival, r.rival)
		if r.content == write.Content && r.repairs.Tokens() < 1 {
			err = fightError(r.rival)
			r.trouble, r.at = err, time.Now()
		}
	})
	return err
}

// note counts a repair, and remembers the failure of a write that has a Manager.
func (w *Writer) note(write Write, err error) {
	w.update(write, func(r *record) {
		if err == nil {
			if r.content == write.Content {
				r.repairs.Allow()
			}
			r.content = write.Content
		}
		if r.inFight() {
			return
		}
		r.trouble, r.at = nil, time.Now()
		if write.Manager != "" && !IsRace(err) && !apierrors.IsNotFound(err) {
			r.trouble = err
		}
	})
}

// Needless says that a write which may have failed is no longer needed.
func (w *Writer) Needless(write Write) {
	w.update(write, func(r *record) {
		if !r.inFight() {
			r.trouble = nil
		}
	})
}

// Troubles returns the fights over an extension's objects, and the failures of the writes that have a Manager.
func (w *Writer) Troubles(extension string) map[v1.ObjectIdentity]error {
	w.mu.Lock()
	defer w.mu.Unlock()
	troubles := map[v1.ObjectIdentity]error{}
	for key, r := range w.records[extension] {
		if r.isTroubled() {
			troubles[key.object] = r.trouble
		}
	}
	return troubles
}

// Forget frees what is remembered about an extension that is gone.
func (w *Writer) Forget(extension string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.records, extension)
}

// RivalOf returns the manager, other than Revisor's own, that wrote an object last. It is "" if there is none.
func RivalOf(object metav1.Object) string {
	others := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool {
		ours := entry.Manager == v1.FieldManager || strings.HasPrefix(entry.Manager, v1.FieldManager+"-")
		return ours || entry.Subresource == "status" || entry.Time == nil
	})
	if len(others) == 0 {
		return ""
	}
	byTime := func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) }
	return slices.MaxFunc(others, byTime).Manager
}

// IsFight reports whether a repair was held back, since another writer keeps undoing it.
func IsFight(err error) bool { return errors.As(err, new(fightError)) }
