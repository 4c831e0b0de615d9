// Package certs is the builtin certificate provider. It fills the Secrets that the
// renderer leaves empty, rotates them, and keeps caBundle in step wherever the API
// server is told to call a webhook.
package certs

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// fieldManager differs from the rollout's, which therefore leaves keys and caBundle alone.
const fieldManager = "revisor-certificates"

// A reconciler is keyed by certificate Secret.
type reconciler struct {
	extensions client.Reader
	// owned caches the metadata of what has the owner labels.
	owned  client.Reader
	live   client.Client
	writer *kube.Writer
	events events.EventRecorder
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var secret corev1.Secret
	if err := r.live.Get(ctx, request.NamespacedName, &secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err) // the rollout brings it back
	}
	owner := secret.Labels[apiv1.OwnerNameLabel]
	isCertificate := secret.Annotations[apiv1.ServingCertForAnnotation] != ""
	if owner == "" || !isCertificate || !kube.IsWrittenByUs(&secret) || secret.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	var extension apiv1.ClusterExtension
	if err := r.extensions.Get(ctx, client.ObjectKey{Name: owner}, &extension); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if extension.Spec.Rollout.Paused {
		return reconcile.Result{}, nil
	}

	due, err := r.maintain(ctx, &extension, &secret)
	if err != nil {
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.events.Eventf(&extension, nil, corev1.EventTypeWarning, "CertificateFailed", "IssueCertificate", "%s",
				condition.Clip(err.Error(), 1000))
		}
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(due), time.Second)}, nil
}

// maintain takes the Secret and its callers one step, and returns when the next is due.
func (r *reconciler) maintain(
	ctx context.Context, extension *apiv1.ClusterExtension, secret *corev1.Secret,
) (time.Time, error) {
	callers, err := r.callersOf(ctx, secret)
	if err != nil {
		return time.Time{}, err
	}
	keys := keyringOf(secret)
	facts, err := r.gather(ctx, secret, keys, callers)
	if err != nil {
		return time.Time{}, err
	}
	next, held, err := r.hold(ctx, secret, keys, facts)
	if err == nil && !held {
		next, err = keys.advance(facts)
	}
	if err == nil {
		err = r.store(ctx, extension, secret, next, held)
	}
	name := client.ObjectKeyFromObject(secret)
	if err != nil {
		return time.Time{}, fmt.Errorf("writing the certificate in Secret %s: %w", name, err)
	}
	if next.renewed {
		r.events.Eventf(extension, nil, corev1.EventTypeNormal, "CertificateRotated", "IssueCertificate",
			"Secret %s has a new certificate, valid until %s", name, next.expires.Format(time.DateOnly))
	}

	caBundle := webhook.Encode(next.authorities)
	var failures []error
	for _, c := range callers {
		if err := r.inject(ctx, extension, c, caBundle); err != nil {
			failures = append(failures, fmt.Errorf("%s: setting caBundle: %w", c, err))
		}
	}
	return next.due, errors.Join(failures...)
}

func (r *reconciler) gather(ctx context.Context, secret *corev1.Secret, keys keyring, callers []caller) (facts, error) {
	caBundle := webhook.Encode(keys.authorities)
	f := facts{
		host:        secret.Annotations[apiv1.ServingCertForAnnotation] + "." + secret.Namespace,
		now:         time.Now(),
		distributed: !slices.ContainsFunc(callers, func(c caller) bool { return !c.has(caBundle) }),
	}
	_, requester := webhook.IssuerOf(secret)
	f.inherited = requester != ""
	if !f.inherited && !keys.lost(f.host, f.now) {
		return f, nil
	}
	// Running pods may still serve an earlier certificate, and only the callers remember its CA.
	for _, c := range callers {
		body, err := bodyOf(ctx, r.live, c.PartialObjectMetadata)
		if err != nil {
			return facts{}, fmt.Errorf("%s: %w", c, err)
		}
		f.trusted = webhook.Union(f.trusted, webhook.TrustOf(body))
	}
	return f, nil
}

// store writes the step into the Secret, unless it is there already. One that is held gets only the annotation.
func (r *reconciler) store(
	ctx context.Context, extension *apiv1.ClusterExtension, secret *corev1.Secret, next step, held bool,
) error {
	wanted := secret.DeepCopy()
	if !held {
		wanted.Data = next.written(secret.Data)
		webhook.Disown(wanted)
	}
	delete(wanted.Annotations, apiv1.CertificateExpiresAnnotation)
	if !next.expires.IsZero() {
		wanted.Annotations[apiv1.CertificateExpiresAnnotation] = next.expires.UTC().Format(time.RFC3339)
	}
	write := kube.Write{
		Extension: extension, Object: kube.IdentityOf(kube.Secrets.Kind, secret),
		Manager: fieldManager, Rival: kube.RivalOf(secret),
		Content: "keys", // The keys differ each time, yet in a fight each write is the same repair.
	}
	if reflect.DeepEqual(wanted, secret) {
		r.writer.Needless(write)
		return nil
	}
	return r.writer.Do(ctx, write, func(ctx context.Context) error {
		return kube.Edit(ctx, r.live, secret, func() { *secret = *wanted }, client.FieldOwner(fieldManager))
	})
}

// Setup adds the certificate controller to mgr. It should run under every provider, so
// that an extension which has not moved to another one yet still gets its rotations.
func Setup(ctx context.Context, mgr manager.Manager, live client.Client, writer *kube.Writer) error {
	owned, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{apiv1.OwnerKindLabel: apiv1.OwnerKind()}),
		DefaultTransform:     dropUnrelated,
		SyncPeriod:           new(time.Duration(0)),
	})
	if err == nil {
		err = mgr.Add(owned)
	}
	if err != nil {
		return fmt.Errorf("setting up the certificate controller: %w", err)
	}
	r := &reconciler{
		extensions: mgr.GetClient(), owned: owned, live: live, writer: writer, events: mgr.GetEventRecorder("revisor"),
	}
	b := builder.ControllerManagedBy(mgr).Named("certificates").WithOptions(queue.Options()).
		Watches(&apiv1.ClusterExtension{}, handler.EnqueueRequestsFromMapFunc(r.secretsOfExtension),
			builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	toSecret := handler.EnqueueRequestsFromMapFunc(secretOf)
	for _, kind := range slices.Concat(callerKinds, []schema.GroupVersionKind{kube.Secrets.Kind}) {
		b = b.WatchesRawSource(source.Kind[client.Object](owned, kube.Metadata(kind), toSecret))
	}
	return b.Complete(r)
}

// dropUnrelated keeps little more than the name of what has nothing to do with certificates.
func dropUnrelated(cached any) (any, error) {
	if object, ok := cached.(*metav1.PartialObjectMetadata); ok && len(secretOf(context.Background(), object)) == 0 {
		object.Labels, object.Annotations, object.ManagedFields = nil, nil, nil
	}
	return cached, nil
}

// secretOf returns the certificate Secret that an object is, or whose CA it asks for.
func secretOf(_ context.Context, object client.Object) []reconcile.Request {
	key := keyOf(object.GetAnnotations()[apiv1.InjectCAFromAnnotation])
	if object.GetAnnotations()[apiv1.ServingCertForAnnotation] != "" {
		key = client.ObjectKeyFromObject(object)
	}
	if key.Namespace == "" || key.Name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: key}}
}

func (r *reconciler) secretsOfExtension(ctx context.Context, extension client.Object) []reconcile.Request {
	// Before the cache has started this fails, and every Secret is about to be queued anyway.
	secrets, _ := kube.ListMetadata(ctx, r.owned, kube.Secrets.Kind,
		client.MatchingLabels(apiv1.OwnerLabels(extension.GetName())))
	var requests []reconcile.Request
	for _, secret := range secrets {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(secret)})
	}
	return requests
}
