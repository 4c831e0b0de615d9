package certs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
)

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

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
	for _, kind := range slices.Concat(callerKinds, []schema.GroupVersionKind{secretKind}) {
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
	secrets, _ := kube.ListMetadata(ctx, r.owned, secretKind,
		client.MatchingLabels(apiv1.OwnerLabels(extension.GetName())))
	var requests []reconcile.Request
	for _, secret := range secrets {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(secret)})
	}
	return requests
}
