// Package controller starts the reconcilers, each of which has a package below it.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/internal/controller/delegation"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/deploy"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/revision"
)

// An ApplierName says how renders are recorded.
type ApplierName string

// The appliers.
const (
	Revisions ApplierName = "revisions"
	Helm      ApplierName = "helm"
)

// Options are the settings of `revisor controller`.
type Options struct {
	APIGroup        string
	SystemNamespace string
	Metrics         metrics.Endpoint
	PprofAddress    string
	ProbeAddress    string
	LeaderElect     bool
	Applier         ApplierName
	// Delegation is true if users who are no administrators may write extensions.
	Delegation bool
	// OLMNamespace is where OLMv1 kept its Helm releases.
	OLMNamespace string
	CertProvider render.CertProvider
	Registries   RegistryOptions
	// Environment is the proxy that the process was started with.
	Environment proxy.Settings
}

// Run runs the controllers until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	v1.UseGroup(options.APIGroup)
	config = kube.Config(config)
	config.QPS = -1 // The API server's priority and fairness does the throttling.
	if config.Proxy == nil {
		config.Proxy = proxy.Direct // A wrong proxy could not be corrected if it cut us off.
	}
	if err := deploy.Check(ctx, config, options.SystemNamespace); err != nil {
		return err
	}
	mgr, err := newManager(config, options)
	if err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return deploy.WatchForOLMv1(ctx, config) })); err != nil {
		return err
	}
	if err := wire(ctx, mgr, options); err != nil {
		return err
	}
	if err := metrics.ReportHealth(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, options Options) (manager.Manager, error) {
	inSystem := func(label string) cache.ByObject {
		has, _ := labels.Parse(label) // It is a constant.
		return cache.ByObject{Namespaces: map[string]cache.Config{options.SystemNamespace: {}}, Label: has}
	}
	roles, _ := labels.Parse(delegation.Label) // It is a constant.
	metricsServer, err := options.Metrics.ServerOptions()
	if err != nil {
		return nil, err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme: kube.Scheme(),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}:                            inSystem(applier.StoreLabel),
				&corev1.ConfigMap{}:                         inSystem(store.Label),
				&apiextensionsv1.CustomResourceDefinition{}: {Transform: keepName},
				&rbacv1.ClusterRole{}:                       {Label: roles},
				&v1.ClusterExtensionRevision{}:              {Transform: slimRevision},
				&v1.ClusterExtension{}:                      {Transform: slimExtension},
			},
			// Reading another kind through the cache would quietly start to hold every such object.
			ReaderFailOnMissingInformer: true,
		},
		Client: client.Options{
			Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}},
		},
		Metrics:                       metricsServer,
		PprofBindAddress:              options.PprofAddress,
		HealthProbeBindAddress:        options.ProbeAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              settings.Lease,
		LeaderElectionNamespace:       options.SystemNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("caches", func(request *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(request.Context()) {
			return errors.New("still reading the cluster")
		}
		return nil
	})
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

// slimRevision drops from a cached revision what no controller reads: most inline objects of an archived one.
func slimRevision(object any) (any, error) {
	if rev, ok := object.(*v1.ClusterExtensionRevision); ok {
		rev.ManagedFields = extension.ApprovingManagers(rev)
		if revision.IsArchived(rev) {
			for i := range rev.Spec.Phases {
				phase := &rev.Spec.Phases[i]
				phase.Objects = slices.Clone(slices.DeleteFunc(phase.Objects,
					func(entry v1.PhaseObject) bool { return entry.Ref == nil && !extension.ReadsArchived(rev, entry) }))
			}
		}
	}
	return object, nil
}

// slimExtension drops from a cached extension the field managers that no controller reads.
func slimExtension(object any) (any, error) {
	if ext, ok := object.(*v1.ClusterExtension); ok {
		ext.ManagedFields = extension.ApprovingManagers(ext)
	}
	return object, nil
}

// keepName drops from cached metadata what can be as large as the object.
func keepName(object any) (any, error) {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		partial.Annotations, partial.ManagedFields = nil, nil
	}
	return object, nil
}
