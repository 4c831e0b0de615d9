package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const (
	csvFile = "manifests/csv.yaml"
	crdFile = "manifests/crd.yaml"

	csvText = `apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: gears.v1.0.0
  annotations: {certified: false}
spec:
  version: 1.0.0
  installModes: [{type: AllNamespaces, supported: true}]
  customresourcedefinitions: {owned: [{name: gears.example.com}]}
  install:
    spec:
      deployments:
      - name: manager
  webhookdefinitions:
  - {type: ConversionWebhook, generateName: convert, deploymentName: manager, conversionCRDs: [gears.example.com]}
  - type: ValidatingAdmissionWebhook
    generateName: validate
    deploymentName: manager
    rules: [{apiGroups: [example.com], resources: [gears]}]
`
	crdText = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gears.example.com}
spec: {group: example.com}
`
	configMapText = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {port: 8080}\n"
)

type edit func(Files)

func with(path, content string) edit { return func(f Files) { f[path] = []byte(content) } }
func without(path string) edit       { return func(f Files) { delete(f, path) } }

func replacing(path, old, replacement string) edit {
	return func(f Files) { f[path] = bytes.Replace(f[path], []byte(old), []byte(replacement), 1) }
}

func gears(edits ...edit) Files {
	files := Files{
		"metadata/annotations.yaml": []byte("annotations: {" + packageAnnotation + ": gears}"),
		csvFile:                     []byte(csvText),
		crdFile:                     []byte(crdText),
		"manifests/settings.yaml":   []byte(configMapText),
	}
	for _, edit := range edits {
		edit(files)
	}
	return files
}

func parsed(t *testing.T, edits ...edit) *Bundle {
	t.Helper()
	b, err := Parse(gears(edits...))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var faults = map[string]edit{
	"manifests/z.yaml:1: Secret s of other.io/v1: a bundle may hold this kind only as v1":                 with("manifests/z.yaml", "{apiVersion: other.io/v1, kind: Secret, metadata: {name: s}}"),
	"metadata/annotations.yaml: the file is missing":                                                      without("metadata/annotations.yaml"),
	"metadata/annotations.yaml: the package has no name":                                                  with("metadata/annotations.yaml", "annotations: {}"),
	"metadata/properties.yaml:1: properties: must be a list":                                              with("metadata/properties.yaml", "properties: x"),
	"manifests/: there is no ClusterServiceVersion":                                                       without(csvFile),
	"manifests/z.yaml:1: a second ClusterServiceVersion, after the one in manifests/csv.yaml":             with("manifests/z.yaml", csvText),
	"manifests/z.yaml:1: CustomResourceDefinition gears.example.com is also defined in manifests/crd":     with("manifests/z.yaml", crdText),
	"manifests/sub/z.yaml: manifests/ may have no subfolders":                                             with("manifests/sub/z.yaml", "# empty"),
	"manifests/z.yaml:2: Deployment d: a bundle may not hold this kind; move it to the CSV":               with("manifests/z.yaml", "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}"),
	"manifests/z.yaml:1: not a Kubernetes object":                                                         with("manifests/z.yaml", "replicas: 1"),
	"manifests/z.yaml:1: the Secret has no metadata.name":                                                 with("manifests/z.yaml", "{apiVersion: v1, kind: Secret}"),
	"manifests/z.json: not valid YAML or JSON: yaml: line 2":                                              with("manifests/z.json", "{\n\"kind\": \"Sec"),
	"crd.yaml:1: CustomResourceDefinition gears.example.com: Kubernetes does not serve":                   replacing(crdFile, "/v1", "/v1beta1"),
	`crd.yaml:1: the CRD "gears.example.com" has a conversion webhook, so spec.preserveUnknownFields`:     replacing(crdFile, "{group", "{preserveUnknownFields: true, group"),
	`csv.yaml:9: spec.customresourcedefinitions.owned[0]: the owned CRD "gears.example.com" is not in`:    without(crdFile),
	"csv.yaml:8: spec.installModes: no usable install mode":                                               replacing(csvFile, "supported: true", "supported: false"),
	"csv.yaml:7: spec.apiservicedefinitions.owned: bundles that own APIServices":                          replacing(csvFile, "version: 1.0.0", "apiservicedefinitions: {owned: [{name: a}]}"),
	`csv.yaml:14: spec.install.spec.deployments[1].name: two deployments are named "manager"`:             replacing(csvFile, "- name: manager", "- name: manager\n      - name: manager"),
	`csv.yaml:14: spec.install.spec.deployments[1].name: "A_b" is not a valid name`:                       replacing(csvFile, "- name: manager", "- name: manager\n      - name: A_b"),
	"csv.yaml:14: spec.install.spec.deployments[0].spec.replicas: must be a whole number":                 replacing(csvFile, "- name: manager", "- name: manager\n        spec: {replicas: two}"),
	`csv.yaml:15: spec.webhookdefinitions[0].deploymentName: there is no deployment "other"`:              replacing(csvFile, "deploymentName: manager", "deploymentName: other"),
	`csv.yaml:17: spec.webhookdefinitions[1].generateName: "V" is not a valid name`:                       replacing(csvFile, "generateName: validate", "generateName: V"),
	`csv.yaml:16: spec.webhookdefinitions[1].type: "Validating" is not`:                                   replacing(csvFile, "ValidatingAdmissionWebhook", "Validating"),
	`spec.webhookdefinitions[2].generateName: two webhooks of type ValidatingAdmissionWebhook`:            with(csvFile, csvText+"  - {type: ValidatingAdmissionWebhook, generateName: validate-, deploymentName: manager}"),
	`spec.webhookdefinitions[2].conversionCRDs[0]: the CRD "gears.example.com" is already converted`:      with(csvFile, csvText+"  - {type: ConversionWebhook, generateName: b, deploymentName: manager, conversionCRDs: [gears.example.com]}"),
	`spec.webhookdefinitions[0].conversionCRDs[0]: the CRD "other" is not in`:                             replacing(csvFile, "CRDs: [gears.example.com]", "CRDs: [other]"),
	"AllNamespaces must be the only supported install mode, but OwnNamespace is":                          replacing(csvFile, "true}]", "true}, {type: OwnNamespace, supported: true}]"),
	`csv.yaml:19: spec.webhookdefinitions[1].rules[0].apiGroups: a webhook may not intercept the API gro`: replacing(csvFile, "[example.com]", `["*"]`),
	`may not intercept the API group "olm.operatorframework.io"`:                                          replacing(csvFile, "[example.com]", "[olm.operatorframework.io]"),
	`may not intercept "MutatingWebhookConfiguration" in admissionregistration.k8s.io`:                    replacing(csvFile, "[example.com], resources: [gears]", "[admissionregistration.k8s.io], resources: [MutatingWebhookConfiguration]"),
}

func TestEachFaultIsNamedOnce(t *testing.T) {
	for want, edit := range faults {
		_, err := Parse(gears(edit))
		if invalid, ok := errors.AsType[*InvalidError](err); !ok || len(invalid.Faults) != 1 || !strings.Contains(invalid.Faults[0], want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestAnObjectThatNoAPIServerTakesIsRefused(t *testing.T) {
	long := strings.Repeat("x", maxObject)
	_, err := Parse(gears(replacing("manifests/settings.yaml", "8080", long)))
	if want := "settings.yaml:1: ConfigMap settings: it takes 3.0 MiB, and the API server accepts at most 3 MiB"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %v\nwant %s", err, want)
	}
	parsed(t, replacing(csvFile, "certified: false", "description: "+long)) // A CSV is never applied.
}

func TestAllFaultsAreReportedAtOnce(t *testing.T) {
	_, err := Parse(gears(
		without("metadata/annotations.yaml"), without(crdFile), with("manifests/a.yaml", "a: b: c"),
		with("manifests/b.yaml", "{apiVersion: v1, kind: Pod}\n---\n{apiVersion: v1, kind: Node}"),
		replacing(csvFile, "[example.com]", `["*"]`),
		with("manifests/c.yaml", "a: &a "+strings.Repeat("x", 50_000)+"\nb: ["+strings.Repeat("*a,", 50)+"]"),
	))
	for _, want := range []string{"7 faults", "c.yaml:2: aliases expand", "annotations.yaml", "a.yaml", "b.yaml:1", "b.yaml:3", "csv.yaml:9", "csv.yaml:19"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
}

func TestMessyFilesGiveTheSameBundle(t *testing.T) {
	const settings = "manifests/settings.yaml"
	item := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"port": "8080"}}`
	old := strings.Replace(configMapText, "8080", "1", 1)
	for name, test := range map[string]struct {
		edits   []edit
		warning string
	}{
		"a List":              {[]edit{with(settings, "apiVersion: v1\nkind: List\nitems:\n- "+item)}, ""},
		"an empty List":       {[]edit{with("manifests/z.yaml", "apiVersion: v1\nkind: List\nitems:")}, ""},
		"a JSON array":        {[]edit{without(settings), with("manifests/s.JSON", "["+item+"]")}, ""},
		"one file":            {[]edit{without(settings), without(crdFile), with("manifests/all.yml", "---\n"+crdText+"---\n# none\n---\n"+configMapText)}, ""},
		"no extension":        {[]edit{without(settings), with("manifests/settings", configMapText)}, ""},
		"annotations.yml":     {[]edit{without("metadata/annotations.yaml"), with("metadata/annotations.yml", "\ufeffannotations:\r\n  "+packageAnnotation+": gears\r\n  v: 4.10\r\n")}, ""},
		"hidden files":        {[]edit{with("manifests/.DS_Store", "\x00\x01"), with("manifests/._csv.yaml", "\x00"), with("manifests/.git/x.yaml", "x")}, ""},
		"a README":            {[]edit{with("manifests/README", "Note: see: this")}, "manifests/README: skipped"},
		"a backup":            {[]edit{with(settings+".bak", old)}, "manifests/settings.yaml.bak: skipped"},
		"an object twice":     {[]edit{with("manifests/d.yaml", old)}, "manifests/settings.yaml:1: ConfigMap settings is defined twice; this one replaces the one in manifests/d.yaml"},
		"a key twice":         {[]edit{with(settings, "data: {}\n"+configMapText)}, `manifests/settings.yaml:5: key "data" is given twice, first on line 1; the last value is used`},
		"items twice":         {[]edit{with(settings, "kind: List\nitems: []\nitems: ["+item+"]")}, `manifests/settings.yaml:3: key "items" is given twice`},
		"its own Secret kind": {[]edit{with("manifests/z.yaml", "{apiVersion: example.com/v1, kind: Secret, metadata: {name: s}}")}, "manifests/z.yaml:1: skipped Secret s of example.com/v1"},
		"no apiVersion":       {[]edit{replacing(settings, "apiVersion: v1\n", "")}, `manifests/settings.yaml:1: ConfigMap settings has the apiVersion "", and is installed as v1`},
		"a stray field":       {[]edit{replacing(crdFile, "{group", "{scop: x, group")}, `manifests/crd.yaml:4: ignored spec.scop: unknown field; did you mean "scope"?`},
	} {
		t.Run(name, func(t *testing.T) {
			got := parsed(t, test.edits...)
			if warnings := strings.Join(got.Warnings, "\n"); !strings.HasPrefix(warnings, test.warning) || test.warning == "" && warnings != "" {
				t.Errorf("warnings %q, want %q", warnings, test.warning)
			}
			if got.Warnings = nil; !reflect.DeepEqual(got, parsed(t)) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAnUnquotedValueIsKeptOrReported(t *testing.T) {
	const rule = "{apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, metadata: {name: r}, spec: {a: %s}}"
	for _, value := range []string{"1.10", "0027", "off", "1e3", "0x1F", "1_000"} {
		kept := parsed(t, replacing("manifests/settings.yaml", "8080", value), replacing(csvFile, "false", value))
		inObject := bytes.Contains(kept.Objects[1].JSON, []byte(`"port":"`+value+`"`))
		if !inObject || kept.CSV.Metadata.Annotations["certified"] != value || len(kept.Warnings) > 0 {
			t.Errorf("%s: got %s, %v, %q", value, kept.Objects[1].JSON, kept.CSV.Metadata.Annotations, kept.Warnings)
		}
		// No type says what these fields hold.
		for place, edit := range map[string]edit{
			"z.yaml:1: spec.a":                       with("manifests/z.yaml", fmt.Sprintf(rule, value)),
			"properties.yaml:1: properties[0].value": with("metadata/properties.yaml", "properties: [{value: "+value+"}]"),
		} {
			if got := parsed(t, edit).Warnings; len(got) != 1 || !strings.Contains(got[0], place+": put it in quotes") {
				t.Errorf("%s at %s: warnings %q", value, place, got)
			}
		}
	}
	if got := parsed(t, with("manifests/z.yaml", fmt.Sprintf(rule, "[1.5, 27, True, '1.10']"))).Warnings; len(got) > 0 {
		t.Errorf("warnings %q", got)
	}
}

func TestMisspeltMetadataIsReported(t *testing.T) {
	b := parsed(t, replacing("manifests/settings.yaml", "{name:", "{lables: {a: b}, name:"))
	if want := []string{`manifests/settings.yaml:3: ignored metadata.lables: unknown field; did you mean "labels"?`}; !reflect.DeepEqual(b.Warnings, want) {
		t.Errorf("got %q, want %q", b.Warnings, want)
	}
}

func TestLimitsCountAllFilesTogether(t *testing.T) {
	for want, content := range map[string]string{
		"the files hold more than":        strings.Repeat("\n", 100_000),
		"the objects expand to more than": configMapText + "a: &a [" + strings.Repeat("x,", 300) + "]\nb: [" + strings.Repeat("*a,", 300) + "]",
	} {
		files := gears()
		for i := range 8 {
			files[fmt.Sprintf("manifests/%d.yaml", i)] = []byte(content)
		}
		if _, err := Parse(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestProperties(t *testing.T) {
	b := parsed(t,
		replacing(csvFile, "{certified: false}", `{olm.properties: '[{"type": "a", "value": 1}]'}`),
		with("metadata/properties.yaml", "properties: [{type: b, value: {z: 1, a: x}}]"),
		with("metadata/dependencies.yaml", `dependencies:
- {type: olm.package, value: {packageName: cogs, version: ">=1.0.0"}}
- {type: olm.gvk, value: {group: g, kind: K, version: v1}}`),
	)
	const declared = `[{"type":"a","value":1},{"type":"b","value":{"a":"x","z":1}}`
	const required = `,{"type":"olm.package.required","value":{"packageName":"cogs","versionRange":"\u003e=1.0.0"}},{"type":"olm.gvk.required","value":{"group":"g","kind":"K","version":"v1"}}]`
	if got, _ := json.Marshal(b.Properties); string(got) != declared+required {
		t.Errorf("properties: %s", got)
	}
	if got := b.CSV.Metadata.Annotations[propertiesAnnotation]; got != declared+"]" {
		t.Errorf("annotation: %s", got)
	}
}

func TestARetiredAPIVersionKeepsItsMeaning(t *testing.T) {
	b := parsed(t, with("manifests/z.yaml", "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: p}, spec: {selector: {}}}"))
	if got, want := string(b.Objects[2].JSON), `{"apiVersion":"policy/v1","kind":"PodDisruptionBudget","metadata":{"name":"p"},"spec":{}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatTheCSVRequiresBecomesProperties(t *testing.T) {
	b := parsed(t,
		replacing(csvFile, "{owned:", "{required: [{name: cogs.other.io, version: v1, kind: Cog}, {name: gears.example.com}], owned:"),
		replacing(csvFile, "  version: 1.0.0", "  minKubeVersion: 1.30.0\n  nativeAPIs: [{group: apps, version: v1, kind: Deployment}]"),
		with("metadata/properties.yaml", "properties: [{type: olm.maxOpenShiftVersion, value: '4.10'}]"),
	)
	if got := b.Properties[1]; len(b.Properties) != 3 || got.Type+string(got.Value) != `olm.gvk.required{"group":"other.io","version":"v1","kind":"Cog"}` {
		t.Errorf("got %s", b.Properties)
	}
	got := fmt.Sprint(PlatformOf(b.Properties), b.MaxOpenShiftVersion())
	if want := "{1.30.0 [apps/v1, Kind=Deployment] 4.10}4.10"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSignsOfAnOperatorCondition(t *testing.T) {
	const rights = "      permissions: [{rules: [{apiGroups: [%q], resources: [%q]}]}]\n      deployments:"
	for deployments, want := range map[string]bool{
		fmt.Sprintf(rights, "operators.coreos.com", "operatorconditions"): true,
		fmt.Sprintf(rights, "*", "*"):                                     false,
		"      deployments:\n      - {name: b, spec: {template: {spec: {containers: [{env: [{name: OPERATOR_CONDITION_NAME}]}]}}}}": true,
	} {
		if got := parsed(t, replacing(csvFile, "      deployments:", deployments)).UsesOperatorCondition; got != want {
			t.Errorf("%s: got %t", deployments, got)
		}
	}
}

func TestSignsThatAnOperatorNeedsOLMv0sRecords(t *testing.T) {
	const (
		olm      = "operators.coreos.com"
		variable = "\n      - {name: b, spec: {template: {spec: {containers: [{env: [{name: OPERATOR_CONDITION_NAME}]}]}}}}"
	)
	for _, test := range []struct{ group, resources, deployment, want string }{
		{olm, "operatorconditions, clusterserviceversions", "", "[ClusterServiceVersion] false"},
		{olm, "operatorconditions, clusterserviceversions", variable, "[ClusterServiceVersion] true"},
		{olm, "subscriptions/status, installplans", "", "[InstallPlan Subscription] false"},
		{olm, "'*'", "", "[ClusterServiceVersion InstallPlan Subscription] false"},
		{olm, "operatorconditions, catalogsources", "", "[] true"},
		{"*", "installplans", "", "[InstallPlan] false"},
		{"*", "'*'", "", "[] false"},
		{"messaging.knative.dev", "subscriptions", "", "[] false"},
	} {
		rules := fmt.Sprintf("rules: [{apiGroups: [%q], resources: [%s]}]", test.group, test.resources)
		b := parsed(t, replacing(csvFile, "      deployments:",
			"      clusterPermissions: [{"+rules+"}]\n      deployments:"+test.deployment))
		if got := fmt.Sprint(b.RecordKinds(), b.UsesOperatorCondition); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
		inRole := parsed(t, with("manifests/role.yaml",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}, "+rules+"}"))
		if got := inRole.RecordKinds(); !reflect.DeepEqual(got, b.RecordKinds()) {
			t.Errorf("%+v, in a role: got %s", test, got)
		}
	}
}

func TestSuggestedNamespace(t *testing.T) {
	const plain = "operatorframework.io/suggested-namespace"
	for annotations, want := range map[string]string{"": "", plain + ": a": "a", plain + ": a, " + plain + `-template: '{"metadata": {"name": "b"}}'`: "b"} {
		if got := parsed(t, replacing(csvFile, "certified: false", annotations)).CSV.SuggestedNamespace(); got != want {
			t.Errorf("%s: got %q, want %q", annotations, got, want)
		}
	}
}

// Clusters hold bundles in this form, so every later version must read it.
const storedGears = `{"format":1,"bundle":{"package":"gears","name":"gears.v1.0.0","version":"1.0.0",
"csv":{"metadata":{"name":"gears.v1.0.0"},"spec":{"installModes":[{"type":"AllNamespaces","supported":true}],
"install":{"spec":{"deployments":[{"name":"manager"}]}},"webhookdefinitions":[{"generateName":"convert"}]}},
"objects":[{"kind":"ConfigMap","name":"settings","manifest":{"data":{"port":"8080"}}}]}}`

func TestDecode(t *testing.T) {
	b, err := Decode([]byte(storedGears))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(b.Package, b.Version, b.CSV.Supports("AllNamespaces"), b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Name, b.CSV.Spec.Webhooks[0].GenerateName, string(b.Objects[0].JSON))
	if want := `gears1.0.0truemanagerconvert{"data":{"port":"8080"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for data, want := range map[string]string{`{"format":3,"bundle":[]}`: "needs a newer Revisor", `{}`: "damaged", `{"format":1,`: "damaged"} {
		if _, err := Decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", data, err, want)
		}
	}
}

func TestReadDir(t *testing.T) {
	for want, prepare := range map[string]func(manifests string) error{
		"":                          func(m string) error { return os.Symlink("../inside.yaml", m+"/link.yaml") },
		"inside the bundle folder":  func(m string) error { return os.Symlink("../../outside.yaml", m+"/link.yaml") },
		"is not a regular file":     func(m string) error { return os.Symlink("..", m+"/loop") },
		"come to more than 36 MiB,": func(m string) error { return os.Truncate(m+"/a.yaml", MaxBytes+1) },
	} {
		dir := filepath.Join(t.TempDir(), "bundle")
		err := os.MkdirAll(dir+"/manifests", 0o700)
		for _, file := range []string{"manifests/a.yaml", "manifests/.hidden", "inside.yaml", "../outside.yaml"} {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(file), 0o600))
		}
		if err = errors.Join(err, prepare(dir+"/manifests")); err != nil {
			t.Fatal(err)
		}
		files, err := ReadDir(dir)
		if want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %v, want %s", err, want)
		}
		if want == "" && !reflect.DeepEqual(files, Files{"manifests/a.yaml": []byte("manifests/a.yaml"), "manifests/link.yaml": []byte("inside.yaml")}) {
			t.Errorf("got %q, %v", files, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, edit := range faults {
		files := gears(edit)
		f.Add(files[csvFile], files[crdFile])
	}
	f.Add([]byte(csvText), []byte(crdText+"---\nkind: List\nitems: &l [*l, {<<: *l}]"))
	f.Add([]byte(csvText), []byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, csv, other []byte) {
		b, err := Parse(gears(with(csvFile, string(csv)), with(crdFile, string(other))))
		if _, ok := errors.AsType[*InvalidError](err); ok {
			return
		} else if err != nil {
			t.Fatalf("not an InvalidError: %v", err)
		}
		encoded, err := b.Encode()
		if err == nil {
			b, err = Decode(encoded)
		}
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := b.Encode(); !bytes.Equal(again, encoded) {
			t.Fatalf("%s is stored again as %s", encoded, again)
		}
	})
}
