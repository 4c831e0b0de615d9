package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// publishedName is the ConfigMap in the system namespace that holds the merged bundle.
const publishedName = "revisor-trusted-ca-bundle"

// distributeCA publishes the merged bundle, and hands it to the injector.
func (r *reconciler) distributeCA(ctx context.Context, state proxy.State, onOpenShift bool) error {
	if !state.Loaded {
		return nil
	}
	bundle := state.Settings.WithHostRoots().CABundle()
	wanted := filling{bundle: bundle, digest: digestOf(bundle), onlyIfEmpty: state.Frozen != ""}
	if onOpenShift {
		r.injector.set(ctx, filling{})
	} else {
		r.injector.set(ctx, wanted)
	}

	published, err := read[corev1.ConfigMap](ctx, r.inputs, input{configMaps, r.namespace, publishedName})
	if err != nil {
		return err
	}
	if published != nil && !wanted.replaces(digestOf(published.Data[proxy.CABundleKey])) {
		return nil
	}
	configMap := corev1apply.ConfigMap(publishedName, r.namespace).WithLabels(partOfRevisor).
		WithData(map[string]string{proxy.CABundleKey: bundle})
	if err := r.client.Apply(ctx, configMap, fieldOwner, client.ForceOwnership); err != nil {
		return fmt.Errorf("publishing the trusted CA in ConfigMap %s/%s: %w", r.namespace, publishedName, err)
	}
	return nil
}

// filling is what ConfigMaps should hold. The zero value leaves them alone.
type filling struct {
	bundle, digest string
	// onlyIfEmpty spares a CA that may be in use while the settings are frozen.
	onlyIfEmpty bool
}

func (f filling) replaces(digest string) bool {
	return f.bundle != "" && digest != f.digest && (digest == "" || !f.onlyIfEmpty)
}

func digestOf(bundle string) string {
	if bundle == "" {
		return ""
	}
	return fingerprint.Digest([]byte(bundle))
}

// injector fills the ConfigMaps that carry proxy.InjectCALabel.
type injector struct {
	client client.Client
	writer *kube.Writer
	// labelled has a digest in place of each bundle.
	labelled cache.Cache
	wanted   atomic.Pointer[filling]
	refill   queue.Waker
}

func (i *injector) setup(mgr manager.Manager) error {
	i.client = mgr.GetClient()
	i.wanted.Store(&filling{})
	var err error
	i.labelled, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:           mgr.GetHTTPClient(),
		Scheme:               mgr.GetScheme(),
		Mapper:               mgr.GetRESTMapper(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{proxy.InjectCALabel: "true"}),
		DefaultTransform:     keepDigest,
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(i.labelled); err != nil {
		return err
	}
	labelled := source.Kind[client.Object](i.labelled, &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{})
	ofExtension := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
		return i.configMaps(ctx, client.MatchingLabels{apiv1.OwnerNameLabel: o.GetName()})
	})
	return builder.ControllerManagedBy(mgr).Named("trusted-ca").WithOptions(queue.Options()).
		WatchesRawSource(labelled).
		WatchesRawSource(i.refill.Source()).
		Watches(&apiv1.ClusterExtension{}, ofExtension, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(i)
}

func keepDigest(object any) (any, error) {
	configMap, ok := object.(*corev1.ConfigMap)
	if !ok {
		return object, nil
	}
	for i := range configMap.ManagedFields {
		configMap.ManagedFields[i].FieldsV1 = nil
	}
	configMap.Annotations, configMap.BinaryData = nil, nil
	configMap.Data = map[string]string{proxy.CABundleKey: digestOf(configMap.Data[proxy.CABundleKey])}
	return configMap, nil
}

func (i *injector) set(ctx context.Context, wanted filling) {
	if *i.wanted.Swap(&wanted) != wanted {
		i.refill.Add(0, i.configMaps(ctx)...)
	}
}

func (i *injector) configMaps(ctx context.Context, options ...client.ListOption) []reconcile.Request {
	var list corev1.ConfigMapList
	if i.labelled.List(ctx, &list, options...) != nil {
		return nil // The cache has not started, and will report each ConfigMap when it does.
	}
	requests := make([]reconcile.Request, len(list.Items))
	for index := range list.Items {
		requests[index].NamespacedName = client.ObjectKeyFromObject(&list.Items[index])
	}
	return requests
}

// Reconcile patches the one key: an apply would bring back a ConfigMap that has just been deleted.
func (i *injector) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var configMap corev1.ConfigMap
	if err := i.labelled.Get(ctx, request.NamespacedName, &configMap); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	wanted := i.wanted.Load()
	write := kube.Write{
		Object:  kube.IdentityOf(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &configMap),
		Manager: string(fieldOwner), Content: wanted.digest, Rival: kube.RivalOf(&configMap),
	}
	if kube.IsWrittenByUs(&configMap) {
		var extension apiv1.ClusterExtension
		if i.client.Get(ctx, client.ObjectKey{Name: configMap.Labels[apiv1.OwnerNameLabel]}, &extension) == nil {
			write.Extension = &extension // Else it has been orphaned.
		}
	}
	if !wanted.replaces(configMap.Data[proxy.CABundleKey]) {
		i.writer.Needless(write)
		return reconcile.Result{}, nil
	}
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{proxy.CABundleKey: wanted.bundle}})
	if err == nil {
		err = i.writer.Do(ctx, write, func(ctx context.Context) error {
			return i.client.Patch(ctx, &configMap, client.RawPatch(types.MergePatchType, patch), fieldOwner)
		})
	}
	if errors.Is(err, kube.ErrPaused) {
		return reconcile.Result{}, nil // The end of the pause queues it again.
	}
	if apierrors.IsInvalid(err) { // It is immutable, or full.
		err = reconcile.TerminalError(err)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
