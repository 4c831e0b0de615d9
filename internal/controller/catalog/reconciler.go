package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/template"
)

// olmFinalizer is on the catalogs of a cluster that ran OLMv1, where nothing else is left to remove it.
const olmFinalizer = "olm.operatorframework.io/delete-server-cache"

// versionInterval is how often a catalog with a template looks at the cluster's version, which has no watch.
const versionInterval = 30 * time.Second

// reconciler pulls catalogs. It sets Serving, which says whether there is content to
// use, and Progressing, which says whether that content is what the spec asks for.
type reconciler struct {
	client   client.Client
	api      client.Reader
	registry *registry.Client
	library  *library
	saved    store.Cluster
	cluster  template.Cluster

	visits queue.Memory[visit]
}

// visit is what is remembered of a catalog from one reconcile to the next.
type visit struct {
	uid      types.UID
	refresh  string
	resolved time.Time
	// asked is the reference that was last resolved.
	asked string
	// rejected is an image with bad content, and rejection its fault. It is not downloaded again.
	rejected  string
	rejection error
	// abort ends the pull under way.
	abort atomic.Pointer[context.CancelFunc]
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A stale status would have a tag resolved twice, and perhaps to two digests.
	var c v1.ClusterCatalog
	err := r.api.Get(ctx, request.NamespacedName, &c)
	if apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.forget(request.Name)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := kube.Edit(ctx, r.client, &c, func() {
		controllerutil.RemoveFinalizer(&c, olmFinalizer)
		metav1.SetMetaDataLabel(&c.ObjectMeta, v1.CatalogNameLabel, c.Name)
	}); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if c.DeletionTimestamp != nil {
		return reconcile.Result{}, r.forget(c.Name)
	}
	if !catalog.Enabled(&c) {
		return reconcile.Result{}, r.record(ctx, &c, outcome{})
	}

	pullCtx, abort := context.WithCancel(ctx)
	defer abort()
	if r.visits.Of(c.Name).uid != c.UID {
		r.visits.Forget(c.Name)
		r.visits.Of(c.Name).uid, r.visits.Of(c.Name).refresh = c.UID, c.Annotations[v1.CatalogRefreshAnnotation]
	}
	seen := r.visits.Of(c.Name)
	seen.abort.Store(&abort)
	result := r.update(pullCtx, &c, seen)
	if pullCtx.Err() != nil {
		return reconcile.Result{}, nil // The edit that ended the pull has queued the catalog again.
	}
	if err := r.record(ctx, &c, result); err != nil {
		seen.resolved = time.Time{}
		return reconcile.Result{}, err
	}
	if result.problem != nil && !result.final {
		return reconcile.Result{}, result.problem
	}
	seen.refresh = c.Annotations[v1.CatalogRefreshAnnotation]
	var again time.Duration
	if interval := pollInterval(&c); interval > 0 && !result.final {
		again = max(time.Until(seen.resolved.Add(interval)), time.Millisecond)
	}
	if hasTemplate(&c) {
		again = queue.Soonest(again, versionInterval)
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func hasTemplate(c *v1.ClusterCatalog) bool {
	return c.Annotations[v1.CatalogImageTemplateAnnotation] != ""
}

// update returns the content that the spec asks for, or else the last good content and the reason.
func (r *reconciler) update(ctx context.Context, c *v1.ClusterCatalog, seen *visit) outcome {
	current, _ := r.library.get(ctx, c.DeepCopy(), nil) // What cannot be read back is pulled again.
	result := outcome{content: current}
	var fresh *content
	var err error
	if result.asked, err = r.cluster.ImageOf(ctx, c); err == nil {
		fresh, err = r.fetch(ctx, c, result.asked, seen, current)
	}
	if err == nil {
		if result.location, err = r.saved.Save(ctx, c, fresh.encoded); err == nil {
			result.content, result.unpacked = fresh, fresh != current
			return result
		}
	}
	result.problem = err
	// A tag with bad content can be pushed again. A digest cannot.
	byDigest := strings.Contains(result.asked, "@")
	result.final = errors.Is(err, registry.ErrInvalidReference) || errors.Is(err, template.ErrInvalid) ||
		isBadImage(err) && byDigest
	if current != nil {
		if result.location, err = r.saved.Save(ctx, c, current.encoded); err != nil {
			result.location, result.final = c.Status.Index, false
		}
	}
	return result
}

func (r *reconciler) fetch(
	ctx context.Context, c *v1.ClusterCatalog, asked string, seen *visit, current *content,
) (*content, error) {
	var image string
	if seen.due(c, asked, time.Now()) {
		var err error
		if image, err = metrics.Pull(ctx, metrics.Tag, asked, r.registry.Resolve); err != nil {
			return nil, err
		}
		seen.asked, seen.resolved = asked, time.Now()
	} else {
		image = c.Status.ResolvedSource.Image.Ref
	}
	if current != nil && current.image == image {
		return current, nil
	}
	if image == seen.rejected {
		return nil, seen.rejection
	}
	index, err := metrics.Pull(ctx, metrics.Catalog, image, r.registry.PullCatalog)
	if isBadImage(err) {
		seen.rejected, seen.rejection = image, err
	}
	if err != nil {
		return nil, err
	}
	encoded, err := index.Encode()
	if err != nil {
		return nil, fmt.Errorf("encoding the index: %w", err)
	}
	return &content{uid: c.UID, image: image, index: index, encoded: encoded}, nil
}

func isBadImage(err error) bool {
	return errors.As(err, &catalog.ContentError{}) || errors.Is(err, registry.ErrUnusable)
}

// due reports whether the spec's image must be resolved to a digest again.
func (v *visit) due(c *v1.ClusterCatalog, asked string, now time.Time) bool {
	progressing, interval := condition.Of(c.Status.Conditions, v1.TypeProgressing), pollInterval(c)
	upToDate := progressing.Reason == v1.ReasonSucceeded && progressing.ObservedGeneration == c.Generation
	// A template changes the image with no new generation, and so does its removal.
	if v.asked != asked && (v.asked != "" || hasTemplate(c)) {
		return true
	}
	return !upToDate || c.Status.ResolvedSource == nil || v.refresh != c.Annotations[v1.CatalogRefreshAnnotation] ||
		interval > 0 && !now.Before(v.resolved.Add(interval))
}

func pollInterval(c *v1.ClusterCatalog) time.Duration {
	const aYear = 365 * 24 * 60 // More minutes than this could overflow.
	return time.Duration(min(c.Spec.Source.Image.PollIntervalMinutes, aYear)) * time.Minute
}

func (r *reconciler) record(ctx context.Context, c *v1.ClusterCatalog, result outcome) error {
	before := c.DeepCopy()
	c.Status = statusOf(c, result)
	err := r.library.serve(c.Name, result.content, func() error {
		if equality.Semantic.DeepEqual(before.Status, c.Status) {
			return nil
		}
		// Only we write the status, so a label added during a long pull is no reason to lose it.
		return r.client.Status().Patch(ctx, c, client.MergeFrom(before))
	})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return r.saved.Prune(ctx, c)
}

// abortPull keeps a corrected spec from waiting behind a registry that hangs.
func (r *reconciler) abortPull(name string) {
	if abort := r.visits.Of(name).abort.Load(); abort != nil {
		(*abort)()
	}
}

func (r *reconciler) forget(name string) error {
	r.visits.Forget(name)
	return r.library.serve(name, nil, func() error { return nil })
}
