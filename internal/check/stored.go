package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	pageSize  = 200
	scansKept = 4096
	scanLasts = 10 * time.Minute
)

// lastingError is a failure to check that asking again would not cure. Any other error is no verdict.
type lastingError struct{ error }

func isLasting(err error) bool {
	return errors.As(err, new(lastingError)) || kube.ConversionFailed(err)
}

// scan is the harm found among a CRD's objects.
type scan struct {
	findings
	// named is the objects that the findings name.
	named []client.ObjectKey
}

type visitor func(*unstructured.Unstructured) error

// harmToStored finds the stored objects that replacing live with next would damage.
// While those that it last named are as they were, the rest need not be listed again.
func (g Guard) harmToStored(ctx context.Context, live, next *crd, counted losses) (scan, error) {
	key := fmt.Sprint(live.UID, live.Generation, storageVersion(live), live.Status.StoredVersions, next.Annotations[v1.ManifestDigestAnnotation], counted)
	cached, _ := g.scans.Get(key)
	if last, ok := cached.(scan); ok && (last.count > 0 || !g.atWrite) {
		now, err := scanFor(ctx, live, next, counted, func(version string, visit visitor) error { return g.eachOf(ctx, last.named, live, version, visit) })
		if err != nil || slices.Equal(now.first, last.first) {
			return last, err
		}
	}
	found, err := scanFor(ctx, live, next, counted, func(version string, visit visitor) error { return g.eachObject(ctx, live, version, visit) })
	if err == nil {
		g.scans.Add(key, found, scanLasts)
	}
	return found, err
}

func scanFor(ctx context.Context, live, next *crd, counted losses, each func(version string, visit visitor) error) (found scan, _ error) {
	for _, move := range movesOf(live, next) {
		from, to := schemaOf(versionOf(live, move.from)), schemaOf(versionOf(next, move.to))
		if len(compareSchemas("", from, to)) == 0 && !constrainsUnknownFields(from, to) {
			continue
		}
		// Compiling a large schema is slow, so it waits for the first object.
		compiled := sync.OnceValues(func() (schemaChange, error) { return newSchemaChange(from, to) })
		err := each(move.from, func(object *unstructured.Unstructured) error {
			change, err := compiled()
			if err != nil {
				return lastingError{err}
			}
			shown := len(found.first)
			for _, harm := range change.harm(ctx, object.Object, counted) {
				found.add(revision.IdentityOf(object).String() + " " + harm)
			}
			if len(found.first) > shown {
				found.named = append(found.named, client.ObjectKeyFromObject(object))
			}
			return nil
		})
		if err != nil {
			return scan{}, fmt.Errorf("cannot check its stored objects at %s: %w", move.from, err)
		}
	}
	return found, ctx.Err()
}

// constrainsUnknownFields reports whether a new field appears where objects could already hold anything.
func constrainsUnknownFields(from, to *schemaProps) bool {
	if from == nil || to == nil {
		return false
	}
	for name := range to.Properties {
		old := property(from, name)
		if old == nil && from.XPreserveUnknownFields != nil && *from.XPreserveUnknownFields || constrainsUnknownFields(old, property(to, name)) {
			return true
		}
	}
	return constrainsUnknownFields(items(from), items(to)) || constrainsUnknownFields(mapValues(from), mapValues(to))
}

// move is a version at which objects are read now, and one whose new schema they must fit.
type move struct{ from, to string }

func movesOf(live, next *crd) []move {
	var moves []move
	for _, name := range storedVersions(live) {
		if versionOf(live, name) == nil || versionOf(next, name) == nil {
			continue
		}
		// A version that is no longer served can be read only through the current storage version.
		if versionOf(live, name).Served || name == storageVersion(live) {
			moves = append(moves, move{name, name})
		}
	}
	// Without a webhook, an object's next write squeezes it into the new storage version as it is.
	for _, from := range append(slices.Clone(moves), move{from: storageVersion(live)}) {
		squeeze := move{from.from, storageVersion(next)}
		if !convertsByWebhook(next) && (convertsByWebhook(live) || from.from == storageVersion(live)) && !slices.Contains(moves, squeeze) {
			moves = append(moves, squeeze)
		}
	}
	return moves
}

func (g Guard) eachOf(ctx context.Context, keys []client.ObjectKey, c *crd, version string, visit visitor) error {
	for _, key := range keys {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(schema.GroupVersionKind{Group: c.Spec.Group, Version: servedVersion(c, version), Kind: c.Spec.Names.Kind})
		err := g.client.Get(ctx, key, object)
		if err == nil {
			err = visit(object)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// eachObject visits a CRD's objects a page at a time, so that memory does not grow with their number.
func (g Guard) eachObject(ctx context.Context, c *crd, version string, visit visitor) error {
	version = servedVersion(c, version)
	if v := versionOf(c, version); v == nil || !v.Served {
		return lastingError{errors.New("the CRD does not serve that version")}
	}
	for next := ""; ; {
		var page unstructured.UnstructuredList
		page.SetGroupVersionKind(schema.GroupVersionKind{Group: c.Spec.Group, Version: version, Kind: c.Spec.Names.Kind + "List"})
		if err := g.client.List(ctx, &page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		if page.GetContinue() == "" && next != "" && g.atWrite {
			return g.eachSince(ctx, &page, visit)
		}
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// eachSince visits what was written while the pages were read, all of which show the moment of the first.
func (g Guard) eachSince(ctx context.Context, page *unstructured.UnstructuredList, visit visitor) error {
	changes, err := g.client.Watch(ctx, page, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: page.GetResourceVersion(), TimeoutSeconds: new(int64(1))}})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if object, ok := change.Object.(*unstructured.Unstructured); change.Type == watch.Error {
			return apierrors.FromObject(change.Object)
		} else if ok && change.Type != watch.Deleted {
			if err := visit(object); err != nil {
				return err
			}
		}
	}
	return nil
}

// servedVersion returns wanted if it is served. Else, where all versions show the same data, it returns one that is.
func servedVersion(c *crd, wanted string) string {
	if v := versionOf(c, wanted); v != nil && v.Served || convertsByWebhook(c) {
		return wanted
	}
	for _, v := range c.Spec.Versions {
		if v.Served {
			return v.Name
		}
	}
	return wanted
}
