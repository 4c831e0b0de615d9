package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
)

// Watch calls changed for each event of the objects that a field selector picks, until ctx ends. It returns a channel
// that closes once the watch is open. It is for single objects, which a manager's cache could hold only with all of their kind.
func Watch(ctx context.Context, c metadata.Interface, resource schema.GroupVersionResource, namespace, selector string, changed func()) <-chan struct{} {
	informer := metadatainformer.NewFilteredMetadataInformer(c, resource, namespace, 0, nil, func(options *metav1.ListOptions) { options.FieldSelector = selector }).Informer()
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{ // This fails only on an informer that has stopped.
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	go informer.RunWithContext(ctx)
	return informer.HasSyncedChecker().Done()
}
