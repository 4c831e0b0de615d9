package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/test/cluster"
)

// stays reports whether an object may outlast an uninstall. No operator runs here, so every CRD is unused and must go.
func stays(o cluster.Added) bool {
	return slices.Contains([]string{"namespaces", "persistentvolumeclaims"}, o.Resource.Resource) || isControllers(o)
}

// isControllers reports whether the controller makes an object for itself, whatever is installed.
func isControllers(o cluster.Added) bool {
	isOwn := o.Name == "revisor-trusted-ca-bundle" || o.Name == settings.ConfigMap
	return o.Namespace == systemNamespace && (o.Resource.Resource == "leases" || o.Resource.Resource == "configmaps" && isOwn)
}

func (p pkg) made(o cluster.Added) bool {
	return o.Namespace == p.extension() || o.Labels[v1.OwnerNameLabel] == p.extension()
}

// awaitClean waits until the cluster holds no new object that counts. Pods go a moment after their Deployment.
func (s *site) awaitClean(ctx context.Context, counts func(cluster.Added) bool) error {
	return s.await(ctx, func() error {
		added, err := s.empty.Added(ctx)
		if err != nil {
			return err
		}
		var left []string
		for _, o := range added {
			if counts(o) && !stays(o) {
				left = append(left, o.Resource.Resource+" "+path.Join(o.Namespace, o.Name))
			}
		}
		if len(left) == 0 {
			return nil
		}
		slices.Sort(left)
		return fmt.Errorf("%d left behind: %s", len(left), strings.Join(left[:min(len(left), 5)], ", "))
	})
}
