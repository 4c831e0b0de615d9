package catalog

import (
	"testing"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

func TestATagIsResolvedOnlyWhenDue(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		edit     func(*v1.ClusterCatalog)
		resolved time.Time
		want     bool
	}{
		"after a restart":         {func(*v1.ClusterCatalog) {}, time.Time{}, false},
		"polled, after a restart": {func(c *v1.ClusterCatalog) { c.Spec.Source.Image.PollIntervalMinutes = 5 }, time.Time{}, true},
		"polled, early":           {func(c *v1.ClusterCatalog) { c.Spec.Source.Image.PollIntervalMinutes = 5 }, now.Add(-4 * time.Minute), false},
		"polled, on time":         {func(c *v1.ClusterCatalog) { c.Spec.Source.Image.PollIntervalMinutes = 5 }, now.Add(-5 * time.Minute), true},
		"edited":                  {func(c *v1.ClusterCatalog) { c.Generation++ }, now, true},
		"refreshed":               {func(c *v1.ClusterCatalog) { c.Annotations = map[string]string{v1.CatalogRefreshAnnotation: "1"} }, now, true},
		"failing":                 {func(c *v1.ClusterCatalog) { c.Status.Conditions[1].Reason = v1.ReasonRetrying }, now, true},
	} {
		var c v1.ClusterCatalog
		c.Status = statusOf(&c, outcome{content: &content{index: &catalog.Index{}}})
		test.edit(&c)
		if got := (&visit{resolved: test.resolved}).due(&c, "", now); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
