package chart

import (
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// As returns the cluster as an extension's templates see it: with the rights of its ServiceAccount, if it has one.
func As(config *rest.Config, apis discovery.DiscoveryInterface) func(*v1.ClusterExtension) (Cluster, error) {
	return func(extension *v1.ClusterExtension) (_ Cluster, err error) {
		live := Live{Discovery: apis}
		if account := extension.Spec.ServiceAccount; account != nil {
			live.Account = "the ServiceAccount " + extension.Spec.Namespace + "/" + account.Name
		}
		live.Client, err = kube.ReaderFor(config, extension)
		return live, err
	}
}
