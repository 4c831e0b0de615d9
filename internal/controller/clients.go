package controller

import (
	"context"
	"slices"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/revision"
)

// clients talk to the API server without a cache.
type clients struct {
	config *rest.Config
	direct client.Client
	status statusWriter
}

func newClients(mgr manager.Manager) (clients, error) {
	direct, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return clients{}, err
	}
	status, err := newStatusWriter(mgr.GetConfig(), mgr.GetHTTPClient())
	return clients{config: mgr.GetConfig(), direct: direct, status: status}, err
}

// writerFor returns the client that writes an extension's objects. It impersonates spec.serviceAccount, if that is set.
func (c clients) writerFor(extension *v1.ClusterExtension) (client.Client, error) {
	if extension.Spec.ServiceAccount == nil {
		return c.direct, nil
	}
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: serviceaccount.MakeUsername(extension.Spec.Namespace, extension.Spec.ServiceAccount.Name)}
	return client.New(config, client.Options{Scheme: c.direct.Scheme(), Mapper: c.direct.RESTMapper()})
}

const ownerIndex = "owner"

// indexRevisions returns a Lister that reads the cache.
func indexRevisions(ctx context.Context, c cache.Cache) (applier.Lister, error) {
	err := c.IndexField(ctx, &v1.ClusterExtensionRevision{}, ownerIndex, func(object client.Object) []string {
		return []string{object.GetLabels()[v1.OwnerNameLabel]}
	})
	return func(ctx context.Context, extension string) (revision.History, error) {
		var list v1.ClusterExtensionRevisionList
		err := c.List(ctx, &list, client.MatchingFields{ownerIndex: extension})
		return revision.NewHistory(list.Items), err
	}, err
}

// slimRevision drops from a cached revision what no controller reads: the inline objects of an archived one.
func slimRevision(object any) (any, error) {
	if rev, ok := object.(*v1.ClusterExtensionRevision); ok {
		rev.ManagedFields = nil
		if revision.IsArchived(rev) {
			for i := range rev.Spec.Phases {
				phase := &rev.Spec.Phases[i]
				phase.Objects = slices.Clone(slices.DeleteFunc(phase.Objects, func(entry v1.PhaseObject) bool { return entry.Ref == nil }))
			}
		}
	}
	return object, nil
}
