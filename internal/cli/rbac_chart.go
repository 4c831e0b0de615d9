package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/render"
)

// notingCluster has nothing in it, and notes what a chart looks for. An extension's account must be able to read that.
type notingCluster struct {
	chart.Offline
	lookups []v1.ObjectIdentity
}

// Lookup implements chart.Cluster.
func (c *notingCluster) Lookup(ctx context.Context, l chart.Lookup) ([]byte, error) {
	wanted := v1.ObjectIdentity{APIVersion: l.APIVersion, Kind: l.Kind, Namespace: l.Namespace, Name: l.Name}
	c.lookups = append(c.lookups, wanted)
	return c.Offline.Lookup(ctx, l)
}

// renderUpgrade returns the objects and hooks of a chart as an upgrade has them, which may be more than at an install.
func (f *templateFlags) renderUpgrade(
	cmd *cobra.Command, b *bundle.Bundle, options render.Options,
) []*unstructured.Unstructured {
	if b.MediaType != v1.MediaTypeHelm {
		return nil
	}
	f.isUpgrade = true
	result, _ := f.render(cmd, b, options) // Some charts refuse an upgrade that finds nothing. Its lookups count anyway.
	return result.WithHooks()
}
