package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/revision"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// verdictOf is an obstacle's code and cure, or "" for none.
func verdictOf(err error) string {
	found, _ := errors.AsType[move.Obstacle](err)
	return strings.TrimSpace(string(found.Code) + " " + found.Cure)
}

func expect(t *testing.T, name, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func versionsOf(statuses ...string) (versions []version) {
	for i, status := range statuses {
		v := version{&object{}}
		v.SetKind("Secret")
		v.SetLabels(map[string]string{"name": "a", "status": status, "version": fmt.Sprint(i + 1)})
		versions = append(versions, v)
	}
	return versions
}

func TestOnlyADeployedReleaseMoves(t *testing.T) {
	for history, want := range map[string]string{
		"deployed":                   "",
		"superseded failed deployed": "",
		"failed":                     `NotSettled mend it with "helm upgrade"`,
		"deployed failed failed":     "helm rollback a 1 -n ops",
		"deployed pending-upgrade":   `cut off, run "helm rollback a 1 -n ops"`,
		"pending-install":            "wait for Helm",
		"uninstalled":                "revisor install",
	} {
		err := unsettled(versionsOf(strings.Fields(history)...), client.ObjectKey{Namespace: "ops", Name: "a"})
		expect(t, history, verdictOf(err), want)
	}
	twice := versionsOf("deployed", "deployed")
	twice[0].SetKind("ConfigMap")
	expect(t, "under two drivers", verdictOf(unsettled(twice, client.ObjectKey{})), "HELM_DRIVER")
}

func TestAReleaseThatAToolManagesStays(t *testing.T) {
	const flux = "labels: {helm.toolkit.fluxcd.io/name: a, helm.toolkit.fluxcd.io/namespace: flux}"
	named := []client.ObjectKey{{Namespace: "flux", Name: "a"}}
	for name, test := range map[string]struct {
		driving
		metadata, manager, want string
	}{
		"Helm":                {driving{}, "", "helm", ""},
		"Helm by a version":   {driving{}, "", "helm-v3.19.exe", ""},
		"Flux":                {driving{true, named, nil}, flux, "helm-controller", "ReleaseManaged run \"flux suspend"},
		"Flux has let go":     {driving{servesFlux: true}, flux, "helm-controller", ""},
		"Flux from elsewhere": {driving{}, flux, "helm-controller", "--accept ReleaseMayBeManaged"},
		"k3s":                 {driving{k3s: named}, "", "helm", "ReleaseMayBeManaged"},
		"Terraform":           {driving{}, "", "terraform-provider-helm", "ReleaseMayBeManaged"},
		"Argo CD":             {driving{}, "annotations: {argocd.argoproj.io/tracking-id: a}", "helm", "Application"},
	} {
		live := parse[*object](t, "{kind: A, metadata: {"+test.metadata+"}}")
		err := test.obstacleTo(versionsOf("deployed")[0], []*object{live}, []string{test.manager})
		expect(t, name, verdictOf(err), test.want)
	}
	owned := versionsOf("deployed")[0]
	owned.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Nginx", Name: "a"}})
	expect(t, "an operator", verdictOf(driving{}.obstacleTo(owned, nil, nil)), "ReleaseManaged")
}

func TestOnlyPublicValuesEnterTheExtension(t *testing.T) {
	var e exposure
	e.addChart(&helmchart.Chart{Raw: []*common.File{{Name: "values.yaml", Data: []byte(
		"# replicas limits labels db host password auth existingSecret env url license hook list users image pin\n" +
			"# a b c A TOKEN abc name value\nlevel: warn # or info",
	)}}})
	e.addObjects(parse[[]*object](t, `
- {apiVersion: v1, kind: Secret, stringData: {a: abc, b: "hook: unguessable\nlevel: info"}}
- {apiVersion: v1, kind: ConfigMap, data: {a: in-a-file}}
- {apiVersion: example.com/v1, kind: Database, spec: {a: in-a-resource}}
- apiVersion: apps/v1
  kind: Deployment
  spec:
    replicas: 27
    template: {spec: {containers: [{image: "mine:1.2", args: [in-an-argument], env: [{name: A, value: in-a-variable}]}]}}`),
		parse[[]*object](t, "[{apiVersion: v1, kind: Pod, spec: {hostname: in-a-hook}}]"))
	for all, want := range map[string]string{
		"{replicas: 27, limits: null, labels: {}, auth: true, url: ''}": "",
		"{image: '1.2', level: info, auth: {existingSecret: mine}}":     "",
		"{db: {host: a, password: b}}":                                  "db.password",
		"{env: [{name: A, value: b}, {name: TOKEN, value: c}]}":         "env",
		"{license: abc, hook: unguessable}":                             "hook license",
		"{list: [{a: abc}], users: [a]}":                                "list",
		"{a: only-hashed, b: min, pin: 7}":                              "a b pin",
		"{a: in-a-file, b: in-a-resource, c: in-a-hook}":                "a b c",
		"{a: in-an-argument, b: in-a-variable}":                         "a b",
		"{users: {t0ken: true, a: true}}":                               "users.***",
	} {
		whole := parse[values](t, all)
		open, secrets := e.splitValues(whole)
		if got := strings.Join(e.namesOf(secrets), " "); got != want {
			t.Errorf("%s: the secrets are %q, want %q", all, got, want)
		}
		if merged := loader.MergeMaps(secrets, open); !reflect.DeepEqual(merged, whole) {
			t.Errorf("%s: merged again, they are %v", all, merged)
		}
	}
}

func TestChangedDefaultsAreFound(t *testing.T) {
	shipped := parse[values](t, "{image: {name: a, tag: new}, list: [a], added: 1, none: null}")
	got := changedDefaults(parse[values](t, "{image: {name: a, tag: old}, list: [a], dropped: 1, none: null}"), shipped)
	if want := parse[values](t, "{image: {tag: old}, dropped: 1}"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnotherChartOfTheSameVersionIsTold(t *testing.T) {
	chartOf := func(template, file, content string) *helmchart.Chart {
		return &helmchart.Chart{
			Metadata:  &helmchart.Metadata{},
			Templates: []*common.File{{Name: "templates/a", Data: []byte(template)}},
			Files:     []*common.File{{Name: file, Data: []byte(content)}},
		}
	}
	for want, other := range map[string]*helmchart.Chart{
		"":            chartOf("a\r\n", "README.md", "b"),
		"templates/a": chartOf("b\n", "README.md", "a"),
		"crds/a":      chartOf("a\n", "crds/a", "a"),
	} {
		expect(t, want, strings.Join(differingFiles(chartOf("a\n", "README.md", "a"), other), " "), want)
	}
}

func TestAPostRenderersWorkIsToldFromWhatIsGenerated(t *testing.T) {
	renderingOf := func(text string) rendering {
		objects := rendering{}
		for name, content := range parse[map[string]values](t, text) {
			objects[v1.ObjectIdentity{APIVersion: "v1", Kind: name[:1], Name: name}] = content
		}
		return objects
	}
	for name, test := range map[string]struct{ released, first, second, want string }{
		"a password":     {"{A: {p: x}}", "{A: {p: u}}", "{A: {p: w}}", "[] [] map[]"},
		"a random name":  {"{A1: {}}", "{A2: {}}", "{A3: {}}", "[] [] map[]"},
		"an added field": {"{A: {p: x, q: x}}", "{A: {p: u}}", "{A: {p: w}}", "[] [] map[A A:map[p:x]]"},
		"beside a checksum": {
			"{A: {l: [{sum: x, image: mine}]}}", "{A: {l: [{sum: u, image: a}]}}", "{A: {l: [{sum: w, image: a}]}}",
			"[] [] map[A A:map[l:[map[image:a sum:x]]]]",
		},
		"objects": {"{A: {}}", "{B: {}}", "{B: {}}", "[A A] [B B] map[]"},
	} {
		found := comparePostRendering(renderingOf(test.released), renderingOf(test.first), renderingOf(test.second))
		expect(t, name, fmt.Sprint(found.added, found.removed, found.changed), test.want)
	}
}

func TestWhatMayGoBack(t *testing.T) {
	moved := revision.Stamp{ConfigHash: "c", Output: v1.ContentRef{Digest: "o"}}
	moved.Image = "example.com/a@sha256:1"
	r := &Record{Stage: move.Moved, Extension: &v1.ClusterExtension{}}
	r.Extension.Annotations = map[string]string{v1.InstalledBundleAnnotation: moved.String()}
	upgraded := func(rev *v1.ClusterExtensionRevision, _ *present) {
		rev.Spec.Key.BundleDigest, rev.Spec.Source.Output.Digest = "sha256:2", "p"
	}
	for name, test := range map[string]struct {
		change func(*v1.ClusterExtensionRevision, *present)
		want   string
	}{
		"nothing":    {func(*v1.ClusterExtensionRevision, *present) {}, "as it was"},
		"an upgrade": {upgraded, "as it runs"},
		"a proxy":    {func(rev *v1.ClusterExtensionRevision, _ *present) { rev.Spec.Key.ProxyHash = "p" }, "as it runs"},
		"an unfinished upgrade": {func(rev *v1.ClusterExtensionRevision, now *present) {
			upgraded(rev, now)
			rev.Annotations = nil
		}, "revisor rollback"},
		"a bundle": {func(rev *v1.ClusterExtensionRevision, now *present) {
			upgraded(rev, now)
			rev.Spec.Source.MediaType = v1.MediaTypeRegistry
		}, "ExtensionChanged"},
		"a lost history": {func(_ *v1.ClusterExtensionRevision, now *present) {
			now.history, now.extension = nil, &v1.ClusterExtension{}
		}, "wait until"},
		"a new release": {func(_ *v1.ClusterExtensionRevision, now *present) { now.visible = now.hidden }, "ReleaseReturned"},
		"a dependent": {
			func(_ *v1.ClusterExtensionRevision, now *present) { now.dependents = []string{"b"} }, "DependentStays",
		},
	} {
		rev := parse[*v1.ClusterExtensionRevision](t, `
metadata: {annotations: {`+v1.SucceededAnnotation+`: "true"}}
spec:
  lifecycleState: Active
  key: {bundleDigest: "sha256:1", configHash: c}
  source: {mediaType: helm+v3, output: {digest: o}}
status: {conditions: [{type: Validated, status: "True", reason: `+v1.ReasonChecksPassed+`}]}`)
		now := present{extension: r.Extension, history: revision.History{rev}, hidden: versionsOf("deployed")}
		test.change(rev, &now)
		got := "as it was"
		if found := now.obstacles(r); len(found) > 0 {
			got = verdictOf(found[0])
		} else if now.changed(r) != nil {
			got = "as it runs"
		}
		expect(t, name, got, test.want)
	}
}

func TestARecordOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	secret := corev1.Secret{Data: map[string][]byte{recordKey: stored}}
	secret.Labels = map[string]string{recordLabel: "1"}
	record, err := decodeRecord(secret)
	saved, saveErr := json.Marshal(record)
	if err := errors.Join(err, saveErr); err != nil || !reflect.DeepEqual(parse[any](t, string(saved)), parse[any](t, string(stored))) {
		t.Errorf("saved again, it is %s (%v)", saved, err)
	}
	secret.Labels[recordLabel] = "2"
	if _, err := decodeRecord(secret); err == nil {
		t.Error("a later format was read")
	}
}

func TestADifferenceThatNoPostRendererMadeIsExcused(t *testing.T) {
	for name, test := range map[string]struct{ fresh, released, live, want string }{
		"a value that is looked up": {"{p: new}", "{p: old}", "{p: new}", "map[p:old]"},
		"a checksum":                {"{s: " + strings.Repeat("a", 64) + "}", "{s: " + strings.Repeat("b", 64) + "}", "{}", "map[s:" + strings.Repeat("b", 64) + "]"},
		"a post-renderer's":         {"{p: plain}", "{p: mine}", "{p: mine}", "map[p:plain]"},
		"a number from a file":      {"{l: [--max=10485760]}", "{l: [--max=1.048576e+07]}", "{}", "map[l:[--max=1.048576e+07]]"},
	} {
		got := excused(parse[values](t, test.fresh), parse[values](t, test.released), parse[values](t, test.live))
		expect(t, name, fmt.Sprint(got), test.want)
	}
}
