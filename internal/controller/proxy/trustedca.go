package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

// publishedName is the ConfigMap in the system namespace that holds the merged bundle.
const publishedName = "revisor-trusted-ca-bundle"

// distributeCA publishes the merged bundle, and hands it to the injector.
func (r *reconciler) distributeCA(ctx context.Context, state proxy.State, onOpenShift bool) error {
	if !state.Loaded {
		return nil
	}
	bundle := state.Settings.CABundle()
	wanted := filling{bundle: bundle, digest: digestOf(bundle), onlyIfEmpty: state.Frozen != ""}
	if onOpenShift {
		r.injector.set(filling{})
	} else {
		r.injector.set(wanted)
	}

	published, err := read[corev1.ConfigMap](ctx, r.inputs, input{configMaps, r.namespace, publishedName})
	if err != nil {
		return err
	}
	if published != nil && !wanted.replaces(digestOf(published.Data[proxy.CABundleKey])) {
		return nil
	}
	configMap := corev1apply.ConfigMap(publishedName, r.namespace).WithLabels(partOfRevisor).WithData(map[string]string{proxy.CABundleKey: bundle})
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
	sum := sha256.Sum256([]byte(bundle))
	return hex.EncodeToString(sum[:])
}

// injector fills the ConfigMaps that carry proxy.InjectCALabel.
type injector struct {
	client client.Client
	// labelled has a digest in place of each bundle.
	labelled cache.Cache
	wanted   atomic.Pointer[filling]
	refill   chan event.TypedGenericEvent[struct{}]
}

func (i *injector) setup(mgr manager.Manager) error {
	i.client, i.refill = mgr.GetClient(), make(chan event.TypedGenericEvent[struct{}], 1)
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
	return builder.ControllerManagedBy(mgr).Named("trusted-ca").WithOptions(retryOptions()).
		WatchesRawSource(source.Kind(i.labelled, &corev1.ConfigMap{}, &handler.TypedEnqueueRequestForObject[*corev1.ConfigMap]{})).
		WatchesRawSource(source.Channel(i.refill, handler.TypedEnqueueRequestsFromMapFunc(i.everyConfigMap))).
		Complete(i)
}

func keepDigest(object any) (any, error) {
	configMap, ok := object.(*corev1.ConfigMap)
	if !ok {
		return object, nil
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: configMap.Namespace, Name: configMap.Name, ResourceVersion: configMap.ResourceVersion},
		Data:       map[string]string{proxy.CABundleKey: digestOf(configMap.Data[proxy.CABundleKey])},
	}, nil
}

func (i *injector) set(wanted filling) {
	if *i.wanted.Swap(&wanted) == wanted {
		return
	}
	select {
	case i.refill <- event.TypedGenericEvent[struct{}]{}:
	default: // One is waiting already.
	}
}

func (i *injector) everyConfigMap(ctx context.Context, _ struct{}) []reconcile.Request {
	var list corev1.ConfigMapList
	if i.labelled.List(ctx, &list) != nil {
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
	if !wanted.replaces(configMap.Data[proxy.CABundleKey]) {
		return reconcile.Result{}, nil
	}
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{proxy.CABundleKey: wanted.bundle}})
	if err == nil {
		err = i.client.Patch(ctx, &configMap, client.RawPatch(types.MergePatchType, patch), fieldOwner)
	}
	if apierrors.IsInvalid(err) { // It is immutable, or full.
		err = reconcile.TerminalError(err)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
