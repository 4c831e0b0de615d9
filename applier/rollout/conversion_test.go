package rollout

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// crdOf stores the first of its versions, and has no conversion webhook if service is "".
func crdOf(versions, service string) *unstructured.Unstructured {
	var entries []any
	for i, name := range strings.Fields(versions) {
		entries = append(entries, map[string]any{"name": name, "served": true, "storage": i == 0})
	}
	conversion := map[string]any{"strategy": "None"}
	if service != "" {
		conversion = map[string]any{"strategy": "Webhook", "webhook": map[string]any{"clientConfig": map[string]any{"service": map[string]any{"name": service}}}}
	}
	return &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"versions": entries, "conversion": conversion}}}
}

func TestWhatACRDServesBeforeItsWebhookAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		current, wanted *unstructured.Unstructured
		// want is "at once", or the interim storage version, Service and versions that are down.
		want string
	}{
		"nothing changes":                 {crdOf("v1 v2", "a"), crdOf("v1 v2", "a"), "at once"},
		"storage moves among known ones":  {crdOf("v1 v2", "a"), crdOf("v2 v1", "a"), "at once"},
		"a first webhook":                 {crdOf("v1", ""), crdOf("v2 v1", "a"), "v1 [/a] v2"},
		"a first webhook, no new version": {crdOf("v1 v2", ""), crdOf("v1 v2", "a"), "v1 [] "},
		"another Service":                 {crdOf("v1 v2", "a"), crdOf("v1 v2", "b"), "v1 [/a] "},
		"a version that old pods lack":    {crdOf("v1 v2", "a"), crdOf("v3 v2 v1", "a"), "v1 [/a] v3"},
		"the storage version is dropped":  {crdOf("v1", ""), crdOf("v2 v3", "a"), "at once"},
	} {
		got := "at once"
		if switchesConversion(test.current, test.wanted) {
			if possible, err := holdConversion(test.wanted, test.current); err != nil {
				t.Fatal(err)
			} else if possible {
				got = fmt.Sprint(storageOf(test.wanted), " ", webhook.ServicesOf(test.wanted), " ", test.wanted.GetAnnotations()[v1.UnconvertedVersionsAnnotation])
			}
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
