package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

type files = map[string]string

const head = "apiVersion: v2\nname: widgets\nversion: 1.0.0\n"

// packed adds a Chart.yaml, unless there is one.
func packed(t testing.TB, content files) []byte {
	t.Helper()
	all := bundle.Files{"Chart.yaml": []byte(head)}
	for name, text := range content {
		all[name] = []byte(text)
	}
	archive, err := Pack(all)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: %s\n", name, value)
}

func crdOf(kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s},
  spec: {group: example.com, names: {kind: %[1]s}, versions: [{name: v1, served: true}]}}`, kind)
}

func withValues(values string) Options {
	return Options{ReleaseName: "mine", Namespace: "ops", Values: []byte(values)}
}

// summary has each object's name, and its data.v if it has one.
func summary(t *testing.T, objects ...json.RawMessage) string {
	t.Helper()
	var parts []string
	for _, raw := range objects {
		var object struct {
			Metadata struct{ Name string }
			Data     struct{ V any }
		}
		if err := json.Unmarshal(raw, &object); err != nil {
			t.Fatal(err)
		}
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%v", object.Metadata.Name, object.Data.V), "=<nil>"))
	}
	return strings.Join(parts, " ")
}

func TestRender(t *testing.T) {
	family := files{
		"Chart.yaml": head + `dependencies:
- {name: sub, version: 1.0.0, alias: one, condition: one.enabled, import-values: [{child: out, parent: got}]}
- {name: sub, version: 1.0.0, alias: two, tags: [extra]}`,
		"values.yaml":      "{global: {g: G}, tags: {extra: false}, drop: x}",
		"templates/a.yaml": configMap("top", `{{ (.Values.got).x }}-{{ hasKey .Values "drop" }}`),
		"charts/sub-1.0.0.tgz": string(packed(t, files{
			"Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}", "values.yaml": "out: {x: X}",
			"templates/a.yaml": configMap("{{ .Chart.Name }}", "{{ .Values.global.g }}"), "crds/c.yaml": crdOf("Sub"),
		})),
	}
	one := func(value string) files { return files{"templates/a.yaml": configMap("a", value)} }
	for name, test := range map[string]struct {
		files        files
		values, want string
	}{
		"subcharts":    {family, "", "Sub one=G top=X-true"},
		"tags, a null": {family, `{"tags":{"extra":true},"drop":null,"global":{"g":"H"}}`, "Sub one=H two=H top=X-false"},
		"a condition":  {family, `{"one":{"enabled":false}}`, "top=-true"},
		"the release": {
			one("{{ with .Release }}{{ .Name }},{{ .Namespace }},{{ .Revision }},{{ .IsInstall }},{{ .Service }}{{ end }}"),
			"", "a=mine,ops,1,true,Helm",
		},
		"no DNS, no cluster": {one(`x{{ getHostByName "localhost" }}{{ len (lookup "v1" "Secret" "a" "b") }}`), "", "a=x0"},
		"only its own files": {one(`x{{ .Files.Get "/etc/passwd" }}{{ .Files.Get "../../etc/passwd" }}`), "", "a=x"},
		"Helm's YAML":        {one("1\n  v: yes"), "", "a=true"},
		"Helm's numbers":     {one("{{ kindOf .Values.n }}"), `{"n":1}`, "a=float64"},
		"lists and gaps": {files{
			"templates/NOTES.txt": "Thanks: [", "templates/_helpers.tpl": "a: [", "templates/empty.yaml": "# none\n---\n---\n",
			"templates/none.yaml": "apiVersion: v1\nkind: List\nitems:\n", "crds/README.md": "[",
			"templates/list.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + crdOf("A") + "\n- " + crdOf("B"),
		}, "", "A B"},
		"a block that keeps its line breaks": {one("|+\n    x\n\n---"), "", "a=x\n"},
		"an object twice":                    {files{"templates/a.yaml": configMap("a", "x") + "---\n" + configMap("a", "z")}, "", "a=z"},
		"as Windows saves it": {files{
			"Chart.yaml":       "\ufeff" + strings.ReplaceAll(head, "\n", "\r\n"),
			"templates/a.yaml": "\ufeff" + strings.ReplaceAll(configMap("a", "x")+"---\n"+configMap("b", "z"), "\n", "\r\n"),
		}, "", "a=x b=z"},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := Render(t.Context(), packed(t, test.files), withValues(test.values))
			if got := summary(t, output.Objects...); err != nil || got != test.want {
				t.Errorf("got %q, %v; want %q", got, err, test.want)
			}
		})
	}
}

func TestHooks(t *testing.T) {
	hook := func(name, events, more string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {helm.sh/hook: %q, %s}}}\n",
			name, events, more)
	}
	output, err := Render(t.Context(), packed(t, files{"templates/hooks.yaml": hook("c", "post-install,test", "") +
		hook("b", "pre-install, pre-upgrade,pre-install", `helm.sh/hook-delete-policy: "hook-failed,other,hook-succeeded"`) +
		hook("z", "pre-delete", `helm.sh/hook-weight: "-5"`) + hook("t", "test", "") + hook("u", "test-success", ""),
	}), withValues(""))
	var got []string
	for _, hook := range output.Hooks {
		got = append(got, fmt.Sprint(summary(t, hook.Object), hook.HookRule))
	}
	want := []string{
		"z{[pre-delete] -5 []}", "b{[pre-install pre-upgrade] 0 [hook-succeeded hook-failed]}", "c{[post-install] 0 []}",
	}
	if err != nil || len(output.Objects) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q and %d objects, %v; want %q", got, len(output.Objects), err, want)
	}
}

// stocked is a cluster with one Secret.
type stocked struct{ refusal error }

func (stocked) Capabilities(context.Context) (Capabilities, error) {
	return Capabilities{"v1.30.2-eks", "1", "30+", []string{"v1", "other.io/v1"}, false}, nil
}

func (s stocked) Lookup(_ context.Context, lookup Lookup) ([]byte, error) {
	if lookup != (Lookup{"v1", "Secret", "ops", "db"}) {
		return nil, nil
	}
	return []byte(`{"kind":"Secret","metadata":{"name":"db"},"data":{"x":"Y2FuYXJ5LTI="}}`), s.refusal
}

func TestCluster(t *testing.T) {
	archive := packed(t, files{"crds/a.yaml": crdOf("Own"), "templates/a.yaml": configMap("a",
		`{{ with .Capabilities }}{{ .KubeVersion }},{{ .APIVersions.Has "other.io/v1" }},{{ .APIVersions.Has "apps/v1" }},`+
			`{{ .APIVersions.Has "example.com/v1/Own" }}{{ end }},{{ (lookup "v1" "Secret" "ops" "db").data.x | b64dec }},`+
			`{{ len (lookup "v1" "Secret" "ops" "none") }},{{ .Release.IsUpgrade }}`)})
	options := withValues("")
	options.Cluster, options.Upgrade = stocked{}, true
	output, err := Render(t.Context(), archive, options)
	if got, want := summary(t, output.Objects...), "Own a=v1.30.2-eks,true,false,true,canary-2,0,true"; got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	refusal := errors.New("forbidden")
	options.Cluster = stocked{refusal}
	if _, err := Render(t.Context(), archive, options); !errors.Is(err, refusal) {
		t.Errorf("a refused lookup gave %v", err)
	}
}

func TestFaults(t *testing.T) {
	one := func(text string) files { return files{"templates/a.yaml": "# first\n" + text} }
	const schema = `{"required":["size"],"additionalProperties":false,
		"properties":{"size":{},"global":{},"db":{"properties":{"host":{"pattern":"^x"},"port":{"type":"integer"}}}}}`
	for name, test := range map[string]struct {
		files        files
		values, want string
	}{
		"syntax":        {one("{{ if }}"), "", "widgets/templates/a.yaml:2"},
		"a nil pointer": {one("{{ .Values.a.b }}"), "", "widgets/templates/a.yaml:2:10"},
		"required":      {one(`{{ required "set a" .Values.a }}`), "", "widgets/templates/a.yaml:2:3): set a"},
		"env":           {one(`{{ env "HOME" }}`), "", `function "env" not defined`},
		"recursion":     {one(`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`), "", "templates/a.yaml:2"},
		"not YAML":      {one("a: ["), "", "widgets/templates/a.yaml"},
		"no kind":       {one("a: b"), "", "widgets/templates/a.yaml: an object lacks its apiVersion or its kind"},
		"no name":       {one("{apiVersion: v1, kind: Pod}"), "", "a Pod needs a metadata.name"},
		"a label":       {one("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {b: 1}}}"), "", `"b" in metadata.labels`},
		"a subchart":    {files{"Chart.yaml": head + "dependencies: [{name: db}]"}, "", "the subchart db is named in"},
		"kubeVersion":   {files{"Chart.yaml": head + "kubeVersion: <1.0.0"}, "", `kubeVersion is "<1.0.0"`},
		"values.yaml":   {files{"values.yaml": "a: ["}, "", "values.yaml"},
		"the schema": {
			files{"values.schema.json": schema}, `{"db":{"host":"canary","port":"canary"},"x":1}`,
			`db.host: must match the pattern "^x"; db.port: got string, want integer; size: is required; x: is not allowed`,
		},
		"a subchart's schema": {
			files{"charts/s/Chart.yaml": "{name: s, version: 1.0.0}", "charts/s/values.schema.json": schema}, "",
			"widgets/charts/s/values.schema.json rejects the values: s.size: is required",
		},
		"a secret value":  {one(`{{ fail (cat .Values.password (b64enc .Values.password)) }}`), `{"password":"canary-1"}`, "*** ***"},
		"a secret found":  {one(`{{ fail (b64dec (lookup "v1" "Secret" "ops" "db").data.x) }}`), "", "***"},
		"a secret given":  {one(`{{ range .Values.a }}{{ end }}`), `{"a":"canary-3"}`, "iterate over ***"},
		"lookups forever": {one(`{{ range until 2000 }}{{ lookup "v1" "Pod" "a" (toString .) }}{{ end }}`), "", "1000 lookups"},
	} {
		t.Run(name, func(t *testing.T) {
			options := withValues(test.values)
			options.Cluster, options.Secrets = stocked{}, []string{"canary-3"}
			_, err := Render(t.Context(), packed(t, test.files), options)
			fault, ok := errors.AsType[*Error](err)
			if !ok || !strings.Contains(fault.Message, test.want) || strings.Contains(fault.Message, "canary") {
				t.Errorf("got %v; want an *Error with %q", err, test.want)
			}
		})
	}
}

func TestSchemaReachesNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was fetched") }))
	defer server.Close()
	refusesAll := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(refusesAll, []byte("false"), 0o600); err != nil {
		t.Fatal(err)
	}
	archive := packed(t, files{"values.schema.json": fmt.Sprintf(`{"$defs": {"n": {"type": "number"}}, "properties": {
		"a": {"$ref": "%s/s.json#/definitions/a"}, "b": {"$ref": "file://%s"}, "c": {"$ref": "#/$defs/n"}}}`,
		server.URL, refusesAll)})
	if output, err := Render(t.Context(), archive, withValues(`{"a":1,"b":1,"c":1}`)); err != nil || len(output.Warnings) != 1 {
		t.Errorf("got the warnings %q, %v", output.Warnings, err)
	}
	if _, err := Render(t.Context(), archive, withValues(`{"c":"x"}`)); err == nil {
		t.Error("a reference within the schema was not followed")
	}
}

func TestLimits(t *testing.T) {
	usual := workerLimits
	defer func() { workerLimits = usual }()
	for name, test := range map[string]struct {
		template string
		cpu      time.Duration
		want     string
	}{
		"a loop":          {`{{ range 1000000000000 }}{{ end }}`, time.Second, "widgets/templates/m.yaml takes more than 1s of CPU"},
		"doubling":        {`{{ $s := "x" }}{{ range 30 }}{{ $s = print $s $s }}{{ end }}`, usual.CPU, "m.yaml takes more than 160 MiB"},
		"one allocation":  {`{{ repeat 1000000000 "x" | len }}`, usual.CPU, "m.yaml takes more than 160 MiB"},
		"a cycle":         {`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`, usual.CPU, "m.yaml takes more than 160 MiB"},
		"too much output": {`#{{ repeat 38000000 "x" }}`, usual.CPU, "grows without end"},
	} {
		t.Run(name, func(t *testing.T) {
			workerLimits.CPU = test.cpu
			archive := packed(t, files{"templates/a.yaml": "", "templates/m.yaml": test.template, "templates/z.yaml": ""})
			_, err := Render(t.Context(), archive, withValues(""))
			if fault, ok := errors.AsType[*Error](err); !ok || !strings.Contains(fault.Message, test.want) {
				t.Errorf("got %v; want an *Error with %q", err, test.want)
			}
		})
	}
}

func TestALargeWholeNumberIsPrintedAsWritten(t *testing.T) {
	archive := packed(t, files{"templates/m.yaml": configMap("m", `"{{ .Values.tag }} {{ kindOf .Values.few }} {{ .Values.part }}"`)})
	output, err := Render(t.Context(), archive, withValues(`{"tag":20260101,"few":3,"part":0.5}`))
	if got := summary(t, output.Objects...); err != nil || !strings.Contains(got, "20260101 float64 0.5") {
		t.Errorf("got %s, %v", got, err)
	}
}
