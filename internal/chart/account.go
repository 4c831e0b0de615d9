package chart

import (
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// As returns the cluster as an extension's templates see it: with the rights of its ServiceAccount, if it has one.
func As(config *rest.Config, apis discovery.DiscoveryInterface) func(*v1.ClusterExtension) (Cluster, error) {
	return func(extension *v1.ClusterExtension) (_ Cluster, err error) {
		live, config := Live{Discovery: apis}, rest.CopyConfig(config)
		if account, namespace := extension.Spec.ServiceAccount, extension.Spec.Namespace; account != nil {
			live.Account = "the ServiceAccount " + namespace + "/" + account.Name
			config.Impersonate = rest.ImpersonationConfig{UserName: serviceaccount.MakeUsername(namespace, account.Name)}
		}
		live.Client, err = dynamic.NewForConfig(config)
		return live, err
	}
}
