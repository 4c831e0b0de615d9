package preview

import (
	"context"
	"time"

	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// Inputs returns the bundle and the config that a new extension would be rendered from.
func (e Env) Inputs(ctx context.Context, wanted *v1.ClusterExtension) (revision.Bundle, applier.Config, error) {
	sources := e.sources()
	sources.Workloads = nil
	facts := extension.Gather(ctx, sources, wanted, nil, time.Now())
	if facts.Problem != nil {
		return revision.Bundle{}, applier.Config{}, facts.Problem
	}
	return facts.Next.Bundle, *facts.Config, nil
}

// Discovery asks the cluster which APIs it serves.
func (e Env) Discovery() discovery.DiscoveryInterface { return e.discovery }

// ChartCluster returns the cluster as the templates of an extension's chart see it.
func (e Env) ChartCluster(wanted *v1.ClusterExtension) (chart.Cluster, error) {
	return chart.As(e.Cluster.Config, e.discovery)(wanted)
}
