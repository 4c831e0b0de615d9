// Package pace looks at all extensions at once. It writes the status of the ClusterRolloutPolicies, which says
// whose turn it is, and the ClusterProxy's count of the extensions that have it.
package pace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// gathering is how long events are collected for one pass, so that a thousand extensions do not cause a thousand.
const gathering = 100 * time.Millisecond

// reconciler has one key.
type reconciler struct {
	cache   client.Reader
	client  client.Client
	events  queue.Events
	proxies *proxy.Provider
}

// Setup adds the controller to mgr. direct goes to the API server.
func Setup(mgr manager.Manager, direct client.Client, events queue.Events, proxies *proxy.Provider) error {
	const key = "cluster"
	soon := func(q queue.Queue) { q.AddAfter(queue.Request(key), gathering) }
	changed := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue.Queue) { soon(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue.Queue) { soon(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue.Queue) { soon(q) },
	}
	waker := &queue.Waker{}
	proxies.OnChange(func() { waker.Wake(key) })
	return builder.ControllerManagedBy(mgr).Named("pace").WithOptions(queue.Options()).
		Watches(&v1.ClusterRolloutPolicy{}, changed).
		Watches(&v1.ClusterProxy{}, changed).
		Watches(&v1.ClusterExtension{}, changed, queue.Updates(func(before, after *v1.ClusterExtension) bool {
			return before.Generation != after.Generation || !maps.Equal(before.Labels, after.Labels) ||
				!equality.Semantic.DeepEqual(before.Status.Changes, after.Status.Changes) ||
				(before.Status.Hold(v1.GateFreeze) == nil) != (after.Status.Hold(v1.GateFreeze) == nil)
		})).
		WatchesRawSource(waker.Source()).
		Complete(&reconciler{cache: mgr.GetCache(), client: direct, events: events, proxies: proxies})
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var objects v1.ClusterRolloutPolicyList
	var extensions v1.ClusterExtensionList
	if err := errors.Join(r.cache.List(ctx, &objects), r.cache.List(ctx, &extensions, client.UnsafeDisableDeepCopy)); err != nil {
		return reconcile.Result{}, err
	}
	again, err := r.admit(ctx, policy.Read(objects.Items), extensions.Items)
	if kube.IsRace(err) {
		again, err = gathering, nil // The cache lacks our last write, so nothing was decided on it.
	}
	if err = errors.Join(err, r.count(ctx, extensions.Items)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (r *reconciler) admit(
	ctx context.Context, policies []policy.Policy, extensions []v1.ClusterExtension,
) (again time.Duration, _ error) {
	now := time.Now()
	for i, status := range policy.Admit(policies, extensions, now) {
		p := policies[i]
		before, after := condition.Of(p.Status.Conditions, v1.TypeStalled), condition.Of(status.Conditions, v1.TypeStalled)
		if err := kube.SetStatus(ctx, r.client, p.ClusterRolloutPolicy, &p.Status, status); err != nil {
			return 0, err
		}
		if after.Status == metav1.ConditionTrue && after.Reason != before.Reason {
			r.events.Warning(p.ClusterRolloutPolicy, nil, after.Reason, "%s", after.Message)
		}
		if until := p.NextEvent(now); !until.IsZero() {
			again = queue.Soonest(again, max(time.Until(until), gathering))
		}
	}
	return again, nil
}

// count writes one field, which the ClusterProxy's own reconciler leaves alone.
func (r *reconciler) count(ctx context.Context, extensions []v1.ClusterExtension) error {
	var clusterProxy v1.ClusterProxy
	if err := r.cache.Get(ctx, client.ObjectKey{Name: v1.ClusterProxyName}, &clusterProxy); err != nil {
		return client.IgnoreNotFound(err)
	}
	state, conditions := r.proxies.Current(), clusterProxy.Status.Conditions
	count := policy.ProxyCount(extensions, extension.ProxyDigest(state.Settings))
	switch available := condition.Of(conditions, v1.TypeAvailable).Status; {
	case available == metav1.ConditionFalse:
		count = "no extension has it, since it has never been valid"
	case available != metav1.ConditionTrue || !state.Loaded || state.Frozen != "":
		return nil // The settings in effect may be another source's.
	case condition.Of(conditions, v1.TypeDegraded).Reason == v1.ReasonInvalidProxyConfig:
		count = "the last edit is not in effect; of the earlier settings, " + count
	}
	if count == clusterProxy.Status.Extensions {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"extensions":%q}}`, count)
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, &clusterProxy, client.RawPatch(types.MergePatchType, patch)))
}
