package pullsecrets

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// watch follows the metadata of what the credentials come from.
func (k *Keychain) watch(mgr manager.Manager) error {
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("watching pull secrets: %w", err)
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		follow := func(resource, namespace, fields string) {
			kube.Watch(ctx, metadataClient, corev1.SchemeGroupVersion.WithResource(resource), namespace, fields, func() {
				for _, notify := range k.onChange {
					notify()
				}
			})
		}
		if k.global.Name != "" {
			follow("secrets", k.global.Namespace, "metadata.name="+k.global.Name)
		}
		if k.self.account != "" {
			follow("serviceaccounts", k.self.namespace, "metadata.name="+k.self.account)
			follow("secrets", k.self.namespace, "type="+string(corev1.SecretTypeDockerConfigJson))
		}
		return nil
	}))
}
