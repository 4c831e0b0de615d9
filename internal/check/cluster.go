package check

import (
	"context"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
)

// censusTimeout bounds the lists, which may wait on a dead conversion webhook.
const censusTimeout = time.Minute

// Cluster is what an upgrade's risks depend on, beside its manifests.
type Cluster interface {
	// Writers names who writes a CRD's objects at some of its versions, or returns "" if nobody does.
	Writers(definition *apiextensionsv1.CustomResourceDefinition, versions []string) (string, error)
	// Policy returns every ClusterRole, and every binding.
	Policy() (rbac.Policy, error)
}

// Census reads a Cluster from an API server.
type Census struct {
	migrator *storage.Migrator
	pager    *kube.Pager
}

// NewCensus makes no request.
func NewCensus(config *rest.Config) *Census {
	return &Census{storage.NewMigrator(config, &kube.Writer{}), kube.NewPager(config)}
}

// Writers returns a Cluster whose requests end with ctx. It returns nil for a nil Census.
func (c *Census) Writers(ctx context.Context) Cluster {
	if c == nil {
		return nil
	}
	return liveCluster{c, ctx}
}

type liveCluster struct {
	census *Census
	ctx    context.Context
}

func (c liveCluster) Writers(definition *crd, versions []string) (string, error) {
	ctx, cancel := context.WithTimeout(c.ctx, censusTimeout)
	defer cancel()
	return c.census.migrator.Writers(ctx, storage.Migration{CRD: definition, Removed: versions})
}

func (c liveCluster) Policy() (policy rbac.Policy, _ error) {
	err := readPolicy(c.ctx, c.census.pager, &policy, "ClusterRole", "ClusterRoleBinding", "RoleBinding")
	return policy, err
}

// readPolicy adds the objects of some of RBAC's kinds to a policy.
func readPolicy(ctx context.Context, pager *kube.Pager, policy *rbac.Policy, kinds ...string) error {
	for _, name := range kinds {
		kind := rbacv1.SchemeGroupVersion.WithKind(name)
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		_, err := pager.Each(ctx, resource, func(object *unstructured.Unstructured) error {
			object.SetGroupVersionKind(kind) // The items of a built-in list have none.
			return policy.Add(object)
		})
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
	}
	return nil
}
