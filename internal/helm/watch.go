package helm

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watch wakes an extension whenever its release changes, as by `helm rollback` or `helm uninstall`, until ctx ends.
func (a *Applier) Watch(ctx context.Context, config *rest.Config, wake func(extension string)) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	changed := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if secret, ok := object.(metav1.Object); ok {
			a.markStale(secret.GetLabels()["name"])
			wake(secret.GetLabels()["name"])
		}
	}
	informer := metadatainformer.NewFilteredMetadataInformer(
		client, corev1.SchemeGroupVersion.WithResource("secrets"), a.options.Releases.namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = succeededLabel },
	).Informer()
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: changed,
	})
	go informer.RunWithContext(ctx)
	return err
}
