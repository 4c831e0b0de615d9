package catalog

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
)

const (
	viewerRole = "revisor-viewer"
	// indexRole is aggregated into viewerRole, which owns it.
	indexRole   = "revisor-viewer-catalogs"
	viewerLabel = "olm.operatorframework.io/aggregate-to-viewer"
)

// viewerAccess lets the viewer get the ConfigMaps of the indexes, by name, and no other.
// A Role in our namespace would need a second binding for each subject that the viewer has.
type viewerAccess struct {
	cache, api client.Reader
	writer     client.Writer
}

func setupViewerAccess(mgr manager.Manager) error {
	watcher, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	request := queue.Request(indexRole)
	return builder.ControllerManagedBy(mgr).Named("viewer").WithOptions(queue.Options()).
		WatchesMetadata(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(
			func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{request} })).
		WatchesRawSource(source.Func(func(ctx context.Context, requests queue.Queue) error {
			roles := rbacv1.SchemeGroupVersion.WithResource("clusterroles")
			for _, name := range []string{viewerRole, indexRole} {
				kube.Watch(ctx, watcher, roles, "", "metadata.name="+name, func() { requests.Add(request) })
			}
			return nil
		})).
		Complete(viewerAccess{cache: mgr.GetCache(), api: mgr.GetAPIReader(), writer: mgr.GetClient()})
}

func (v viewerAccess) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var viewer, role rbacv1.ClusterRole
	err := v.api.Get(ctx, client.ObjectKey{Name: viewerRole}, &viewer)
	if err != nil || viewer.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := v.api.Get(ctx, client.ObjectKey{Name: indexRole}, &role); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	// The cache holds no ConfigMaps but the indexes.
	parts, err := kube.ListMetadata(ctx, v.cache, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	if err != nil {
		return reconcile.Result{}, err
	}
	wanted := role.DeepCopy()
	wanted.Name, wanted.Rules = indexRole, rulesToGet(parts)
	metav1.SetMetaDataLabel(&wanted.ObjectMeta, viewerLabel, "true")
	wanted.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: viewer.Name, UID: viewer.UID,
	}}
	switch {
	case role.UID == "" && len(parts) > 0:
		err = v.writer.Create(ctx, wanted)
	case role.UID != "" && !equality.Semantic.DeepEqual(wanted, &role):
		err = v.writer.Update(ctx, wanted)
	}
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the indexes in ClusterRole %s: %w", indexRole, err)
	}
	return reconcile.Result{}, nil
}

func rulesToGet(configMaps []*metav1.PartialObjectMetadata) []rbacv1.PolicyRule {
	if len(configMaps) == 0 {
		return nil // A rule with no names would allow them all.
	}
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}
	for _, configMap := range configMaps {
		rule.ResourceNames = append(rule.ResourceNames, configMap.Name)
	}
	slices.Sort(rule.ResourceNames)
	return []rbacv1.PolicyRule{rule}
}
