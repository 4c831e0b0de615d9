package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

const (
	concurrentObjects = 8
	// A pass ends at maxRefused objects, since a webhook that is down would refuse them all, and slowly.
	maxRefused    = 5
	refusalLength = 500
	refusalsKept  = 1024
	refusalLasts  = 10 * time.Minute
)

// transientBackoff keeps one failed request from undoing a pass over many objects.
var transientBackoff = wait.Backoff{Steps: 3, Duration: 100 * time.Millisecond, Factor: 4, Jitter: 0.25}

var errEnoughRefused = errors.New("enough objects were refused")

// Refusal names the first objects that could not be migrated, and why.
type Refusal struct{ objects []refusedObject }

type refusedObject struct {
	v1.ObjectIdentity
	cause error
}

func (r *Refusal) Error() string {
	lines := make([]string, len(r.objects))
	for i, object := range r.objects {
		lines[i] = condition.Clip(fmt.Sprintf("%s %v", object.ObjectIdentity, object.cause), refusalLength)
	}
	return strings.Join(lines, "; ")
}

// Unwrap returns each object's cause.
func (r *Refusal) Unwrap() []error {
	causes := make([]error, len(r.objects))
	for i, object := range r.objects {
		causes[i] = object.cause
	}
	return causes
}

// IsLasting reports whether somebody must act before the objects can be migrated.
func (r *Refusal) IsLasting() bool {
	return slices.ContainsFunc(r.Unwrap(), func(cause error) bool {
		return !isTransient(cause) && !errors.Is(cause, kube.ErrPaused)
	})
}

func isTransient(err error) bool { return kube.IsTransient(err) && !kube.ConversionFailed(err) }

// pass is one visit to each of a CRD's objects.
type pass struct {
	// version is where the objects are read, and outcome what the visit makes of them, such as "checked at v1".
	version, outcome string
	visit            visitor
}

// A visitor's error continues a sentence that begins with the object.
type visitor func(context.Context, *unstructured.Unstructured) error

type passKey struct {
	crd        types.UID
	generation int64
	outcome    string
}

func (j job) key(p pass) passKey { return passKey{j.CRD.UID, j.CRD.Generation, p.outcome} }

// run makes the passes in turn. While the objects that last failed one still do, the others are left alone.
func (j job) run(ctx context.Context, passes ...pass) error {
	if j.unusable != nil {
		return j.unusable
	}
	for _, p := range passes {
		if err := j.revisit(ctx, p); err != nil {
			return err
		}
	}
	for _, p := range passes {
		resource := j.resource(p.version)
		visits := visits{Migration: j.Migration, pass: p, total: count(ctx, j.cluster.Dynamic.Resource(resource))}
		err := visits.all(ctx, func(visit func(*unstructured.Unstructured) error) error {
			_, err := j.cluster.Pager.Each(ctx, resource, visit)
			return err
		})
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			j.refused.Add(j.key(p), refusal, refusalLasts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j job) revisit(ctx context.Context, p pass) error {
	cached, _ := j.refused.Get(j.key(p))
	last, ok := cached.(*Refusal)
	if !ok {
		return nil
	}
	j.Report = nil
	visits, objects := visits{Migration: j.Migration, pass: p}, j.cluster.Dynamic.Resource(j.resource(p.version))
	err := visits.all(ctx, func(visit func(*unstructured.Unstructured) error) error {
		for _, refused := range last.objects {
			object, err := objects.Namespace(refused.Namespace).Get(ctx, refused.Name, metav1.GetOptions{})
			if err == nil {
				err = visit(object)
			}
			if err != nil && !isGone(err, j.Migration, refused.Name) {
				return err
			}
		}
		return nil
	})
	if err == nil {
		j.refused.Remove(j.key(p))
	} else {
		j.refused.Add(j.key(p), last, refusalLasts)
	}
	return err
}

// count returns 0 if it cannot tell. The number only goes into the progress.
func count(ctx context.Context, resource dynamic.ResourceInterface) int {
	list, err := resource.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0
	}
	if remaining := list.GetRemainingItemCount(); remaining != nil {
		return len(list.Items) + int(*remaining)
	}
	return len(list.Items)
}

// visits is a pass under way.
type visits struct {
	Migration
	pass
	total int

	mu      sync.Mutex
	done    int
	refused []refusedObject
}

// all visits the objects that list yields, a few at a time.
func (v *visits) all(ctx context.Context, list func(visit func(*unstructured.Unstructured) error) error) error {
	var group errgroup.Group
	group.SetLimit(concurrentObjects)
	err := list(func(object *unstructured.Unstructured) error {
		if v.hasEnough() {
			return errEnoughRefused
		}
		group.Go(func() error { v.one(ctx, object); return nil })
		return ctx.Err()
	})
	_ = group.Wait() // None fails.
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case len(v.refused) > 0:
		// The order of the list keeps the message the same from one attempt to the next.
		slices.SortFunc(v.refused, func(a, b refusedObject) int { return strings.Compare(a.String(), b.String()) })
		return &Refusal{v.refused[:min(len(v.refused), maxRefused)]}
	case err != nil:
		return fmt.Errorf("reading its objects at %s: %w", v.version, err)
	}
	return nil
}

func (v *visits) hasEnough() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.refused) >= maxRefused
}

func (v *visits) one(ctx context.Context, object *unstructured.Unstructured) {
	err := retry.OnError(transientBackoff, isTransient, func() error { return v.visit(ctx, object) })
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil && !isGone(err, v.Migration, object.GetName()) {
		identity := kube.IdentityOf(object.GroupVersionKind(), object)
		v.refused = append(v.refused, refusedObject{identity, err})
		return
	}
	v.done++
	v.report("%d of %d objects %s", v.done, max(v.done, v.total), v.outcome)
}
