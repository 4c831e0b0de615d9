package record

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
)

// discoveryLag is ample for the API server to list a CRD's kind once it has established it.
const discoveryLag = 2 * time.Second

// Setup adds the controller to mgr. Its pulls last as long as ctx.
func (r *Reconciler) Setup(ctx context.Context, mgr manager.Manager) (err error) {
	r.lifetime = ctx
	if r.metadata, err = metadata.NewForConfigAndClient(r.Config, mgr.GetHTTPClient()); err != nil {
		return err
	}
	wakeAll := func() {
		r.Waker.Add(queue.Last, r.extensionsWith(ctx, func(*v1.ClusterExtension) bool { return true })...)
	}
	r.Proxies.OnChange(wakeAll)
	r.mirrors.read, r.mirrors.changed = r.Registry.Mirrors, wakeAll
	if r.RewriteImages {
		if err := mgr.Add(manager.RunnableFunc(r.mirrors.follow)); err != nil {
			return err
		}
	}
	store := r.Sources.Store
	observe := func(secret client.Object, q queue.Queue, tell func(metav1.Object)) {
		tell(secret)
		q.Add(queue.Request(secret.GetLabels()[v1.OwnerNameLabel]))
	}
	openShift, err := r.followOpenShift(ctx, mgr)
	if err != nil {
		return err
	}
	discovered := time.AfterFunc(discoveryLag, r.wakeDependents)
	return builder.ControllerManagedBy(mgr).Named("record").WithOptions(queue.Options()).
		For(&v1.ClusterExtension{}, queue.Updates(isMoreThanRewording)).
		Watches(&v1.ClusterExtensionRevision{}, queue.Owner()).
		WatchesMetadata(&corev1.Secret{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue.Queue) { observe(e.Object, q, store.Observe) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue.Queue) { observe(e.ObjectNew, q, store.Observe) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue.Queue) {
				observe(e.Object, q, store.ObserveDeletion)
			},
		}).
		Watches(&v1.ClusterCatalog{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			return r.extensionsWith(ctx, func(ext *v1.ClusterExtension) bool { return ext.Spec.Source.Catalog != nil })
		})).
		Watches(&v1.ClusterRolloutPolicy{}, handler.Funcs{
			CreateFunc: func(context.Context, event.CreateEvent, queue.Queue) { wakeAll() },
			DeleteFunc: func(context.Context, event.DeleteEvent, queue.Queue) { wakeAll() },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue.Queue) {
				before, _ := e.ObjectOld.(*v1.ClusterRolloutPolicy)
				after, _ := e.ObjectNew.(*v1.ClusterRolloutPolicy)
				edited := before.UID != after.UID || before.Generation != after.Generation
				r.Waker.Add(queue.Last, r.extensionsWith(ctx, func(ext *v1.ClusterExtension) bool {
					return edited || policy.HasNews(before.Status, after.Status, ext)
				})...)
			},
		}).
		Watches(r.Links.Neighbours()).
		Watches(&v1.ClusterExtension{}, calling(r.wakeDependents), queue.Updates(offersAnother)).
		WatchesMetadata(&apiextensionsv1.CustomResourceDefinition{}, calling(func() {
			r.wakeDependents()
			discovered.Reset(discoveryLag)
		})).
		WatchesMetadata(&apiextensionsv1.CustomResourceDefinition{}, openShift).
		WatchesRawSource(r.Waker.Source()).
		Complete(r)
}

// isMoreThanRewording keeps our own status from cutting a backoff short: a failure's text can differ each time, by a
// port say.
func isMoreThanRewording(before, after *v1.ClusterExtension) bool {
	before, after = new(*before), new(*after)
	before.ResourceVersion = after.ResourceVersion
	return !equality.Semantic.DeepEqual(before.ObjectMeta, after.ObjectMeta) ||
		!condition.SameState(before.Status.Conditions, after.Status.Conditions)
}

// offersAnother reports whether what an extension gives to others has changed, or is about to.
func offersAnother(before, after *v1.ClusterExtension) bool {
	return before.Generation != after.Generation ||
		before.Annotations[v1.InstalledBundleAnnotation] != after.Annotations[v1.InstalledBundleAnnotation]
}

func calling(changed func()) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		changed()
		return nil
	})
}

func (r *Reconciler) extensionsWith(ctx context.Context, wanted func(*v1.ClusterExtension) bool) (requests []reconcile.Request) {
	var list v1.ClusterExtensionList
	// This fails only before the controller has started, which queues them all anyway.
	_ = r.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if wanted(&list.Items[i]) {
			requests = append(requests, queue.Request(list.Items[i].Name))
		}
	}
	return requests
}

// extensionsFor signs an extension up as a dependent before it looks at the others, which leaves no gap for a change to
// fall into.
func (r *Reconciler) extensionsFor(dependent string) func(context.Context) ([]v1.ClusterExtension, error) {
	return func(ctx context.Context) ([]v1.ClusterExtension, error) {
		r.dependents.Store(dependent, true)
		var list v1.ClusterExtensionList
		err := r.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
		return list.Items, err
	}
}

func (r *Reconciler) wakeDependents() {
	for name := range r.dependents.Range {
		r.dependents.Delete(name) // It signs up again as it is checked.
		r.Waker.Wake(fmt.Sprint(name))
	}
}
