package applier

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

func draftOf(t *testing.T, proxy fingerprint.Proxy, kind string, content map[string]any) *draft {
	t.Helper()
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "content": content}}
	object.SetName("x")
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}
	d, err := newDraft(extension, inputs{proxy: proxy}, []byte("bundle"), nil, Rendered{Objects: []*unstructured.Unstructured{object}}, "1")
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestWhatGoesByReference(t *testing.T) {
	for name, test := range map[string]struct {
		kind    string
		content map[string]any
		byRef   bool
	}{
		"small":                {"ConfigMap", map[string]any{"name": "HTTPS_PROXY", "value": "http://p:3128"}, false},
		"large":                {"ConfigMap", map[string]any{"a": strings.Repeat("x", maxInlineObject)}, true},
		"Secret":               {"Secret", nil, true},
		"URL with a password":  {"ConfigMap", map[string]any{"a": "postgres://u:pw@db"}, true},
		"proxy without scheme": {"ConfigMap", map[string]any{"name": "https_proxy", "value": "u:pw@p:3128"}, true},
		"token in a variable":  {"ConfigMap", map[string]any{"name": "API_TOKEN", "value": "t"}, true},
		"token in an argument": {"ConfigMap", map[string]any{"args": []any{"--token=t"}}, true},
		"login in an image":    {"ConfigMap", map[string]any{"image": "u:pw@example.com/x"}, true},
		"a Secret's name":      {"ConfigMap", map[string]any{"name": "SECRET_NAME", "value": "db"}, false},
		"token from a Secret":  {"ConfigMap", map[string]any{"name": "API_TOKEN", "valueFrom": "s"}, false},
	} {
		entry := draftOf(t, fingerprint.Proxy{}, test.kind, test.content).revision.Spec.Phases[0].Objects[0]
		if (entry.Ref != nil) != test.byRef || (entry.Object == nil) != test.byRef {
			t.Errorf("%s: got %+v", name, entry)
		}
	}
}

func TestARevisionThatPlacedAManifestOtherwiseIsTheSameAndCanBeRestored(t *testing.T) {
	for name, content := range map[string]map[string]any{
		"once stored, now inline": {"name": "SECRET_NAME", "value": "db"},
		"once inline, now stored": {"args": []any{"--token=t"}},
	} {
		d := draftOf(t, fingerprint.Proxy{}, "ConfigMap", content)
		old := d.revision.DeepCopy()
		entry := &old.Spec.Phases[0].Objects[0]
		if entry.Ref == nil {
			ref := (&draft{}).store("demo", entry.Object.Raw)
			*entry = v1.PhaseObject{Ref: &v1.ObjectRef{ContentRef: ref}}
		} else {
			old = draftOf(t, fingerprint.Proxy{}, "ConfigMap", content).inlined()
		}
		if !sameObjects(old, d.revision) || !d.restores(old) || len(d.contents) != 2 {
			t.Errorf("%s: it would get a new revision; the draft stores %q", name, d.contents)
		}
		if old.Spec.Source.Bundle.Digest = "sha256:other"; d.restores(old) {
			t.Errorf("%s: it restores another bundle", name)
		}
	}
}

func TestAWarningIsOneLineWithNoSecret(t *testing.T) {
	if got, want := warningLines([]string{"a\nb", "https://u:pw@c"}), "a\\nb\nhttps://***@c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRevisionRevealsNothingOfAProxyPassword(t *testing.T) {
	const url = "http://u:p&ss@p:3128"
	proxy := fingerprint.Proxy{HTTPSProxy: url}
	d := draftOf(t, proxy, "ConfigMap", map[string]any{"value": url})
	encoded, err := json.Marshal(d.revision)
	if err != nil {
		t.Fatal(err)
	}
	salt := proxy.Salts()[url]
	if strings.Contains(string(encoded), "ss@") || strings.Contains(string(encoded), salt) {
		t.Errorf("the revision holds the password or its salt: %s", encoded)
	}
	if manifest := string(d.contents[len(d.contents)-1]); !strings.Contains(manifest, salt) {
		t.Errorf("the manifest's digest is a fast test for the password: %s", manifest)
	}
}
