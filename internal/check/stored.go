package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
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
	summary
	// named is the objects that the findings name.
	named []client.ObjectKey
	// cures each end a part of the harm.
	cures []string
	// staleStatus is each status that the next CRD finds invalid, and that harms nothing.
	staleStatus summary
}

// cure says what ends the harm.
func (s *scan) cure() string { return strings.Join(s.cures, ", and ") }

func (s *scan) note(object *unstructured.Unstructured, harms []string, cure string) {
	shown := len(s.first)
	for _, harm := range harms {
		s.add(revision.IdentityOf(object).String() + " " + harm)
	}
	if key := client.ObjectKeyFromObject(object); len(s.first) > shown && !slices.Contains(s.named, key) {
		s.named = append(s.named, key)
	}
	if len(harms) > 0 && !slices.Contains(s.cures, cure) {
		s.cures = append(s.cures, cure)
	}
}

type visitor func(*unstructured.Unstructured) error

// harmToStored finds the stored objects that replacing live with next would damage.
// While those that it last named are as they were, the rest need not be listed again.
func (ch Checker) harmToStored(ctx context.Context, live, next *crd, counted losses) (scan, error) {
	key := fmt.Sprint(live.UID, live.Generation, storageVersion(live), live.Status.StoredVersions, digestOf(next), counted)
	cached, _ := ch.scans.Get(key)
	if last, ok := cached.(scan); ok && (last.count > 0 || !ch.atWrite) {
		named := func(version string, visit visitor) error { return ch.eachOf(ctx, last.named, live, version, visit) }
		now, err := scanFor(ctx, live, next, counted, named)
		if err != nil || slices.Equal(now.first, last.first) {
			return last, err
		}
	}
	all := func(version string, visit visitor) error { return ch.eachObject(ctx, live, version, visit) }
	found, err := scanFor(ctx, live, next, counted, all)
	if err == nil {
		ch.scans.Add(key, found, scanLasts)
	}
	return found, err
}

// lister visits a CRD's objects as they are read at a version.
type lister func(version string, visit visitor) error

func scanFor(ctx context.Context, live, next *crd, counted losses, each lister) (scan, error) {
	var found scan
	for _, m := range movesOf(live, next) {
		var visit visitor
		if convertsByWebhook(live) && !serves(live, m.from) {
			visit = found.unreadableJudge(live, next, m)
		} else {
			visit = found.judge(ctx, live, next, m, counted)
		}
		if visit == nil {
			continue
		}
		visitData := func(object *unstructured.Unstructured) error {
			if counted == beyondDefaults && isShipped(object, live) {
				return nil
			}
			return visit(object)
		}
		for _, view := range viewsOf(live, m.from) {
			if err := each(view, visitData); err != nil {
				return scan{}, fmt.Errorf("cannot check its stored objects at %s: %w", view, err)
			}
		}
	}
	return found, ctx.Err()
}

// judge returns what notes a move's harm to one object, or nil if the move can harm none.
func (s *scan) judge(ctx context.Context, live, next *crd, m move, counted losses) visitor {
	from, to := m.schemas(live, next)
	if len(compareSchemas("", from, to)) == 0 && !constrainsUnknownFields(from, to) {
		return nil
	}
	// Compiling a large schema is slow, so it waits for the first object.
	compiled := sync.OnceValues(func() (schemaChange, error) { return newSchemaChange(from, to) })
	storage := sync.OnceValues(func() (*validator, error) {
		return newValidator(schemaOf(versionOf(live, storageVersion(live))))
	})
	survivesRewrite := func(object *unstructured.Unstructured) bool {
		v, err := storage()
		return convertsByWebhook(live) || err == nil && v.holds(object.Object)
	}
	return func(object *unstructured.Unstructured) error {
		change, err := compiled()
		if err != nil {
			return lastingError{err}
		}
		if !serves(live, m.from) && !change.from.holds(object.Object) {
			return nil // It is stored at another version.
		}
		found := change.harm(ctx, object.Object, counted)
		if !serves(next, m.to) {
			found = harm{lost: found.lost} // Only the version of a request validates it.
		}
		for _, fault := range found.staleStatus {
			s.staleStatus.add(revision.IdentityOf(object).String() + " " + fault)
		}
		harms, cure := slices.Concat(found.lost, found.invalid), cmp.Or(found.cure, "edit or delete these objects")
		if len(harms) > 0 && m.from != storageVersion(live) && survivesRewrite(object) {
			for i := range harms {
				harms[i] += " if it is stored at " + m.from
			}
			cure = rewriteCure(live, m.from)
		}
		s.note(object, harms, cure)
		return nil
	}
}

// unreadableJudge is judge for a version that only the conversion webhook sees. Any object may hold any of its fields.
func (s *scan) unreadableJudge(live, next *crd, m move) visitor {
	from, to := m.schemas(live, next)
	paths := prunedPaths("", from, to)
	if len(paths) == 0 {
		return nil
	}
	harms := []string{fmt.Sprintf("may be stored at %s, which is not served and cannot be checked, and may lose %s",
		m.from, strings.Join(paths, ", "))}
	cure := rewriteCure(live, m.from)
	if m.from == storageVersion(live) {
		cure = "delete these objects"
	}
	return func(object *unstructured.Unstructured) error {
		s.note(object, harms, cure)
		return nil
	}
}

// rewriteCure says how to have no object stored at a version. The API does not tell at which one an object is.
func rewriteCure(live *crd, version string) string {
	return fmt.Sprintf("rewrite its objects (kubectl get %s -A -o json | kubectl replace -f -), "+
		"then remove %s from the CRD's status.storedVersions", live.Name, version)
}

func (ch Checker) eachOf(ctx context.Context, keys []client.ObjectKey, c *crd, version string, visit visitor) error {
	for _, key := range keys {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kindAt(c, servedVersion(c, version)))
		err := ch.client.Get(ctx, key, object)
		if err == nil {
			err = visit(object)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// eachObject visits a CRD's objects in memory that grows with neither their number nor their size.
func (ch Checker) eachObject(ctx context.Context, c *crd, version string, visit visitor) error {
	version = servedVersion(c, version)
	if !serves(c, version) {
		return lastingError{errors.New("the CRD does not serve that version")}
	}
	groupVersion := schema.GroupVersion{Group: c.Spec.Group, Version: version}
	listed, err := ch.pager.Each(ctx, groupVersion.WithResource(c.Spec.Names.Plural), visit)
	if err != nil || listed.Pages == 1 || !ch.atWrite {
		return err
	}
	return ch.eachSince(ctx, groupVersion.WithKind(c.Spec.Names.Kind+"List"), listed.ResourceVersion, visit)
}

// eachSince visits what was written while the pages were read, all of which show the moment of the first.
func (ch Checker) eachSince(ctx context.Context, kind schema.GroupVersionKind, since string, visit visitor) error {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	options := &metav1.ListOptions{ResourceVersion: since, TimeoutSeconds: new(int64(1))}
	changes, err := ch.client.Watch(ctx, list, &client.ListOptions{Raw: options})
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
