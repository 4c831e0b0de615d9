package record

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube/clusterversion"
)

// followOpenShift returns a handler for CRDs. Once it has seen that of ClusterVersion, each new version of OpenShift
// wakes the extensions whose bundles have a say on it.
func (r *Reconciler) followOpenShift(ctx context.Context, mgr manager.Manager) (handler.EventHandler, error) {
	objects, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	wake := func(any) {
		r.Waker.Add(queue.Last, r.extensionsWith(ctx, func(ext *v1.ClusterExtension) bool {
			return ext.Status.Install != nil && ext.Status.Install.MaxOpenShiftVersion != "" ||
				meta.FindStatusCondition(ext.Status.Conditions, v1.TypeIncompatibleWithNextOpenShift) != nil
		})...)
	}
	versionOf := func(object any) string {
		clusterVersion, _ := object.(*unstructured.Unstructured)
		return clusterversion.Desired(clusterVersion)
	}
	resource := clusterversion.Kind.GroupVersion().WithResource("clusterversions")
	informer := dynamicinformer.NewFilteredDynamicInformer(objects, resource, "", 0, nil, nil).Informer()
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: wake, DeleteFunc: wake,
		UpdateFunc: func(before, after any) {
			if versionOf(before) != versionOf(after) {
				wake(after)
			}
		},
	})
	start := sync.OnceFunc(func() { go informer.RunWithContext(ctx) })
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, crd client.Object) []reconcile.Request {
		if crd.GetName() == resource.GroupResource().String() {
			start()
		}
		return nil
	}), err
}
