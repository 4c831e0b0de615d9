package pullsecrets

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// watch follows the metadata of what the credentials come from.
func (k *Keychain) watch(mgr manager.Manager) error {
	type target struct{ resource, namespace, fields string }
	var targets []target
	if k.global.Name != "" {
		targets = append(targets, target{"secrets", k.global.Namespace, "metadata.name=" + k.global.Name})
	}
	if k.self.account != "" {
		targets = append(targets,
			target{"serviceaccounts", k.self.namespace, "metadata.name=" + k.self.account},
			target{"secrets", k.self.namespace, "type=" + string(corev1.SecretTypeDockerConfigJson)})
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("watching pull secrets: %w", err)
	}
	changed := func() {
		for _, notify := range k.onChange {
			notify()
		}
	}
	for _, t := range targets {
		informer := metadatainformer.NewFilteredMetadataInformer(metadataClient, corev1.SchemeGroupVersion.WithResource(t.resource), t.namespace, 0, nil,
			func(options *metav1.ListOptions) { options.FieldSelector = t.fields }).Informer()
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, atStart bool) {
				if !atStart {
					changed()
				}
			},
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		}); err != nil {
			return fmt.Errorf("watching pull secrets: %w", err)
		}
		if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			informer.RunWithContext(ctx)
			return nil
		})); err != nil {
			return err
		}
	}
	return nil
}
