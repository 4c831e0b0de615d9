package certs

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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

const (
	// secretIndex finds callers by the <namespace>/<name> of their Secret.
	secretIndex = "secret"
	// ownerIndex finds certificate Secrets by their extension.
	ownerIndex = "owner"
)

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// Setup adds the certificate controller to mgr. It should run under every provider, so
// that an extension which has not moved to another one yet still gets its rotations.
func Setup(ctx context.Context, mgr manager.Manager, live client.Client, writer *kube.Writer) error {
	owned, err := newOwnedCache(ctx, mgr)
	if err != nil {
		return fmt.Errorf("setting up the certificate controller: %w", err)
	}
	r := &reconciler{
		extensions: mgr.GetClient(), owned: owned, live: live, writer: writer, events: mgr.GetEventRecorder("revisor"),
	}
	b := builder.ControllerManagedBy(mgr).Named("certificates").WithOptions(queue.Options()).
		Watches(&apiv1.ClusterExtension{}, handler.EnqueueRequestsFromMapFunc(r.secretsOfExtension), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Kind[client.Object](owned, kube.Metadata(secretKind), handler.EnqueueRequestsFromMapFunc(secretItself)))
	for _, kind := range callerKinds {
		b = b.WatchesRawSource(source.Kind[client.Object](owned, kube.Metadata(kind), handler.EnqueueRequestsFromMapFunc(secretOfCaller)))
	}
	return b.Complete(r)
}

func newOwnedCache(ctx context.Context, mgr manager.Manager) (cache.Cache, error) {
	owned, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{apiv1.OwnerKindLabel: apiv1.OwnerKind()}),
		DefaultTransform:     dropUnrelated,
		SyncPeriod:           new(time.Duration(0)),
	})
	if err != nil {
		return nil, err
	}
	err = owned.IndexField(ctx, kube.Metadata(secretKind), ownerIndex, func(secret client.Object) []string {
		return nonEmpty(secret.GetLabels()[apiv1.OwnerNameLabel])
	})
	if err != nil {
		return nil, err
	}
	for _, kind := range callerKinds {
		err := owned.IndexField(ctx, kube.Metadata(kind), secretIndex, func(caller client.Object) []string {
			return nonEmpty(caller.GetAnnotations()[apiv1.InjectCAFromAnnotation])
		})
		if err != nil {
			return nil, err
		}
	}
	return owned, mgr.Add(owned)
}

// dropUnrelated keeps little more than the name of what has nothing to do with certificates.
func dropUnrelated(cached any) (any, error) {
	if object, ok := cached.(*metav1.PartialObjectMetadata); ok {
		if object.Annotations[apiv1.ServingCertForAnnotation] == "" && object.Annotations[apiv1.InjectCAFromAnnotation] == "" {
			object.Labels, object.Annotations, object.ManagedFields = nil, nil, nil
		}
	}
	return cached, nil
}

func nonEmpty(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

func secretItself(_ context.Context, secret client.Object) []reconcile.Request {
	if secret.GetAnnotations()[apiv1.ServingCertForAnnotation] == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(secret)}}
}

func secretOfCaller(_ context.Context, caller client.Object) []reconcile.Request {
	namespace, name, _ := strings.Cut(caller.GetAnnotations()[apiv1.InjectCAFromAnnotation], "/")
	if namespace == "" || name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}

func (r *reconciler) secretsOfExtension(ctx context.Context, extension client.Object) []reconcile.Request {
	// Before the cache has started this fails, and every Secret is about to be queued anyway.
	secrets, _ := kube.ListMetadata(ctx, r.owned, secretKind, client.MatchingFields{ownerIndex: extension.GetName()})
	var requests []reconcile.Request
	for _, secret := range secrets {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(secret)})
	}
	return requests
}
