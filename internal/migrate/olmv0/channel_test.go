package olmv0

import (
	"slices"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

func TestAChannelIsKeptAsItIsSpelt(t *testing.T) {
	for subscribed, want := range map[string]string{"": "Stable", "Fast_1": "Fast_1"} {
		var f facts
		f.catalog, f.pkg = &v1.ClusterCatalog{}, &catalog.Package{DefaultChannel: "Stable"}
		f.subscription = &v1alpha1.Subscription{Spec: &v1alpha1.SubscriptionSpec{Channel: subscribed}}
		if got := sourceFor(f).Catalog.Channels; !slices.Equal(got, []string{want}) {
			t.Errorf("%q: got %q", subscribed, got)
		}
	}
}
