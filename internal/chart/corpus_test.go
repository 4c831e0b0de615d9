package chart

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/tools"
)

// TestEqualsHelmTemplate takes the smallest real charts, and all of them with EXHAUSTIVE=1.
func TestEqualsHelmTemplate(t *testing.T) {
	const sample = 6
	packed := filepath.Join(os.Getenv("CORPUS"), "charts", "charts.tar.xz")
	if _, err := os.Stat(packed); err != nil {
		t.Skip("CORPUS has no charts/charts.tar.xz")
	}
	helm, err := tools.Find(t.Context(), "helm")
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "tar", "-xJf", packed, "-C", root).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	found, _ := filepath.Glob(filepath.Join(root, "*", "*", metadataFile))
	if len(found) < sample {
		t.Fatalf("the archive has only %d charts", len(found))
	}
	if os.Getenv("EXHAUSTIVE") != "1" {
		sizes := map[string]int64{}
		for _, file := range found {
			sizes[file] = sizeOf(filepath.Dir(file))
		}
		slices.SortFunc(found, func(a, b string) int { return int(sizes[a] - sizes[b]) })
		found = found[:sample]
	}
	for _, file := range found {
		dir := filepath.Dir(file)
		t.Run(strings.TrimPrefix(dir, root+"/"), func(t *testing.T) { compareWithHelm(t, helm, dir) })
	}
}

func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size
}

func compareWithHelm(t *testing.T, helm, dir string) {
	capabilities, _ := Offline{}.Capabilities(t.Context())
	options := withValues("")
	args := []string{
		"template", options.ReleaseName, dir, "--namespace", options.Namespace, "--include-crds", "--skip-tests",
		"--kube-version", capabilities.Version,
	}
	required := filepath.Join(dir, "..", "required-values.json")
	if values, err := os.ReadFile(required); err == nil {
		options.Values, args = values, append(args, "--values", required)
	}
	want := helmTemplate(t, helm, args)
	got, generated := installed(t, dir, options)

	for name, object := range want {
		if got[name] == nil {
			t.Errorf("%s is missing", name)
			continue
		}
		if object.GetNamespace() == "" && got[name].GetNamespace() == options.Namespace || got[name].GetNamespace() == "" {
			object.SetNamespace(got[name].GetNamespace())
		}
		var differing []string
		for _, field := range diff.Fields(object, got[name]) {
			differing = append(differing, strings.Replace(field.Path, "stringData", "data", 1))
		}
		// So a field that is marked as generated is one in which Helm's render differs from ours, and no other.
		if !slices.Equal(differing, generated[name]) {
			t.Errorf("%s differs in %q, and %q are marked as generated", name, differing, generated[name])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Errorf("got %d objects and hooks, want %d", len(got), len(want))
	}
}

type objectsByName map[string]*unstructured.Unstructured

// add leaves out what the API server takes no notice of, and returns the object's key.
func (o objectsByName) add(object *unstructured.Unstructured) string {
	fingerprint.DropNulls(object.Object)
	delete(object.Object, "status")
	name := strings.Join([]string{object.GetKind(), object.GetName(), object.GetAnnotations()["helm.sh/hook"]}, " ")
	if namespace := object.GetNamespace(); namespace != "" && namespace != withValues("").Namespace {
		name += " in " + namespace
	}
	o[name] = object
	return name
}

func helmTemplate(t *testing.T, helm string, args []string) objectsByName {
	command := exec.CommandContext(t.Context(), helm, args...)
	command.Env, command.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
	printed, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	objects := objectsByName{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(printed)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects
		case err != nil:
			t.Fatal(err)
		case object == nil:
		case object.IsList():
			items, _ := object.ToList()
			for _, item := range items.Items {
				objects.add(&item)
			}
		default:
			objects.add(object)
		}
	}
}

func installed(t *testing.T, dir string, options Options) (objectsByName, map[string][]string) {
	archive, err := PackFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	read, err := Read(archive)
	if err != nil {
		t.Fatal(err)
	}
	output, err := Expand(t.Context(), read, options, nil)
	if err != nil {
		t.Fatal(err)
	}
	result, err := output.Install(read, render.Options{Name: options.ReleaseName, Namespace: options.Namespace})
	if err != nil {
		t.Fatal(err)
	}
	objects, generated := objectsByName{}, map[string][]string{}
	for _, object := range result.Objects {
		generated[objects.add(object)] = result.Generated[revision.IdentityOf(object).String()]
	}
	for _, hook := range result.Hooks {
		objects.add(hook.Object)
	}
	return objects, generated
}
