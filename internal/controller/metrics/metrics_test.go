package metrics

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

type rev = v1.ClusterExtensionRevision

func newRevision(edits ...func(*rev)) *rev {
	r := &rev{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	r.Spec.Key.ConfigHash = "config"
	for _, edit := range append([]func(*rev){bundle("a", "2.0.0")}, edits...) {
		edit(r)
	}
	return r
}

func bundle(digest, version string) func(*rev) {
	return func(r *rev) { r.Spec.Key.BundleDigest, r.Annotations[v1.BundleVersionAnnotation] = digest, version }
}

func annotation(key, value string) func(*rev) { return func(r *rev) { r.Annotations[key] = value } }

// The labels are read from words that package revision chooses, so the two are tested together.
func TestCauseOf(t *testing.T) {
	proxy := func(r *rev) { r.Spec.Key.ProxyHash = "proxy" }
	base := newRevision()
	for want, change := range map[string][2]*rev{
		"install":   {nil, base},
		"upgrade":   {base, newRevision(bundle("b", "3.0.0"), proxy)},
		"downgrade": {base, newRevision(bundle("b", "1.0.0"))},
		"rollback":  {base, newRevision(bundle("b", "1.0.0"), annotation(v1.RollbackAnnotation, "true"))},
		"image":     {base, newRevision(bundle("b", "2.0.0"))},
		"config":    {base, newRevision(func(r *rev) { r.Spec.Key.ConfigHash = "another" })},
		"proxy":     {base, newRevision(proxy)},
		"renderer":  {base, newRevision(annotation(v1.RendererAnnotation, "2/builtin"))},
		"migration": {newRevision(func(r *rev) { r.Spec.Key = v1.RevisionKey{} }), base},
		"other":     {base, base},
	} {
		cause := revision.Cause(change[0], change[1])
		if got := causeOf(newRevision(annotation(v1.ChangeCauseAnnotation, cause))); got != want {
			t.Errorf("the label for %q is %q, want %q", cause, got, want)
		}
	}
}
