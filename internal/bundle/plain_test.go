package bundle_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

const (
	plainMap     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    {{ x }}\n  size: \"1.10\"\n"
	plainList    = "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: b, namespace: other}\nitems: [x]\n"
	plainRelease = plainMap + "---\n" + plainList
	mapAsJSON    = `{"apiVersion":"v1","data":{"size":"1.10","text":"{{ x }}\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	listAsJSON   = `{"apiVersion":"example.com/v1","items":["x"],"kind":"AllowList","metadata":{"name":"b","namespace":"other"}}`
)

func packText(text string) (bundle.Files, []string, error) {
	return bundle.PackPlain(bundle.Files{"r.yaml": []byte(text)}, "widgets", "v1.2")
}

func TestPlainManifestsGiveOneImageHoweverTheyAreSaved(t *testing.T) {
	clean, _, err := packText(plainRelease)
	if err != nil {
		t.Fatal(err)
	}
	want := &bundle.Bundle{
		MediaType: v1.MediaTypePlain, Package: "widgets", Name: "widgets", Version: "1.2.0", Objects: []bundle.Object{
			{Kind: "AllowList", Name: "b", JSON: []byte(listAsJSON)}, {Kind: "ConfigMap", Name: "a", JSON: []byte(mapAsJSON)},
		},
	}
	if got, err := bundle.Parse(clean); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainRelease)
	untyped := strings.NewReplacer(`"apiVersion":"v1",`, "", `"kind":"ConfigMap",`, "").Replace(mapAsJSON)
	for name, text := range map[string]string{
		"BOM and CRLF":    "\uFEFF" + strings.ReplaceAll(plainRelease, "\n", "\r\n"),
		"UTF-16":          wide,
		"empty documents": "---\n# none\n---\n" + plainMap + "---\n---\nnull\n---\n" + plainList + "---\n",
		"another order":   plainList + "---\n" + plainMap,
		"twice":           plainRelease + "---\n" + plainMap,
		"unquoted":        strings.ReplaceAll(plainRelease, `"`, ""),
		"JSON stream":     mapAsJSON + listAsJSON,
		"JSON array":      "[" + mapAsJSON + "," + listAsJSON + "]",
		"nested lists":    `{"kind":"List","items":[{"kind":"List","items":[` + mapAsJSON + `]},` + listAsJSON + `]}`,
		"typed list":      plainList + "---\n" + `{"apiVersion":"v1","kind":"ConfigMapList","items":[` + untyped + `]}`,
		"empty list":      plainRelease + "---\n{apiVersion: v1, kind: List, items: null}",
		"from a cluster": strings.Replace(plainRelease, "{name: a}", "{name: a, uid: u, resourceVersion: '7', "+
			"creationTimestamp: null, annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}", 1) + "status: {a: 1}",
	} {
		if got, warnings, err := packText(text); err != nil || len(warnings) > 0 || !reflect.DeepEqual(got, clean) {
			t.Errorf("%s: got %s, %v, %v", name, got, warnings, err)
		}
	}
}

func TestWhatIsWrongWithPlainManifestsIsNamed(t *testing.T) {
	const crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.b}\n"
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\n"
	for text, want := range map[string]string{
		"# nothing\n":                       "no Kubernetes object",
		"Not Found":                         "r.yaml:1: not a Kubernetes object",
		"a: [":                              "not valid YAML",
		"{apiVersion: v1, kind: Secret}":    "r.yaml:1: the Secret has no metadata.name",
		"{kind: List, items: {a: b}}":       "items: must be a list",
		plainMap + "  more: {{ x }}":        "r.yaml:8: a key must be plain text; quote",
		deployment + "spec: {replicas: x}":  "r.yaml:4: spec.replicas: must be a whole number",
		crd + "---\n" + crd + "spec: {}":    "r.yaml:5: CustomResourceDefinition a.b is also defined at r.yaml:1",
		strings.Replace(crd, "1", "1b1", 1): "convert it to apiextensions.k8s.io/v1",
		"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}": "kubectl kustomize",
	} {
		if _, _, err := packText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{
		deployment + "spec: {replica: 1}":           `r.yaml:4: spec.replica: unknown field; did you mean "replicas"?`,
		plainMap + "---\n" + plainMap + "  more: b": "r.yaml:9: ConfigMap a is defined twice",
	} {
		if _, warnings, err := packText(text); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: got %v, %v, want %q", text, warnings, err, want)
		}
	}
	for _, release := range [][3]string{{"My App", "1.0.0", "cannot be the name"}, {"a", "latest", "cannot be the version"}} {
		_, _, err := bundle.PackPlain(bundle.Files{"r.yaml": []byte(plainMap)}, release[0], release[1])
		if err == nil || !strings.Contains(err.Error(), release[2]) {
			t.Errorf("%v: got %v", release, err)
		}
	}
}

func TestAFolderOfPlainManifestsGivesTheImageOfOneFile(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("a.YML", plainMap)
	write("more/b.json", listAsJSON)
	write("README.md", "a: [")
	write(".git/c.yaml", "a: [")
	files, warnings, err := bundle.ReadPlainDir(dir)
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "README.md: skipped") {
		t.Fatalf("got %v, %v", warnings, err)
	}
	want, _, _ := packText(plainRelease)
	if got, _, err := bundle.PackPlain(files, "widgets", "1.2.0"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %s, %v", got, err)
	}
	write("more/kustomization.yaml", "resources: [b.json]")
	if _, _, err := bundle.ReadPlainDir(dir); err == nil || !strings.Contains(err.Error(), "kubectl kustomize") {
		t.Errorf("a kustomization: got %v", err)
	}
}

func TestAnExportedObjectLosesWhatItsClusterAllocated(t *testing.T) {
	for text, isKept := range map[string]bool{
		"{apiVersion: v1, kind: Service, metadata: {name: a, uid: u}, spec: {clusterIP: mark, clusterIPs: [mark]}}": false,
		"{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: mark}}":                             true,
		"{apiVersion: batch/v1, kind: Job, metadata: {name: a, uid: u, labels: {controller-uid: mark}}, spec: {" +
			"selector: {matchLabels: {controller-uid: mark}}, template: {metadata: {labels: {controller-uid: mark}}}}}": false,
	} {
		packed, _, err := packText(text)
		if got := string(packed["manifests/objects.json"]); err != nil || strings.Contains(got, "mark") != isKept {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}
