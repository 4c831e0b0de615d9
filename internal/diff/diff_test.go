package diff

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/revisor-k8s/revisor/internal/terminal"
)

func compare(t *testing.T, from, to string) Report {
	t.Helper()
	parse := func(documents string) (objects []*unstructured.Unstructured) {
		for document := range strings.SplitSeq(documents, "\n---\n") {
			var content map[string]any
			if err := yaml.Unmarshal([]byte(document), &content); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, &unstructured.Unstructured{Object: content})
		}
		return objects
	}
	report, err := Compare(parse(from), parse(to))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func printed(report Report, detail Detail) string {
	var out strings.Builder
	report.Print(terminal.NewScreen(&out), detail)
	return out.String()
}

func boundRole(name, rules string) string {
	return fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, namespace: ops, name: manager}]`, name, rules)
}

func deployment(image, env string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: ops}
spec: {template: {spec: {containers: [{name: manager, image: %q, env: [%s]}]}}}`, image, env)
}

func TestAnUpgradeReadsAsASummaryThenFields(t *testing.T) {
	got := printed(compare(t,
		boundRole("app.v1-abc", `{apiGroups: [""], resources: [pods, configmaps], verbs: [get, list]}`)+"\n---\n"+
			deployment("app:1", `{name: A, value: "1"}`)+"\n---\napiVersion: v1\nkind: Service\nmetadata: {name: old, namespace: ops}",
		boundRole("app.v2-def", `{apiGroups: [""], resources: [pods], verbs: ["*"]}, {apiGroups: [apps], resources: [deployments], verbs: [get]}`)+"\n---\n"+
			deployment("app:2", `{name: B, value: "2"}, {name: A, value: "1"}`)), Brief)
	want := `
Objects: 0 added, 3 changed, 1 removed, 0 unchanged
  ~ ClusterRole app.v2-def (renamed)
  ~ ClusterRoleBinding app.v2-def (renamed)
  ~ Deployment ops/app
  - Service ops/old

Images
  ~ app/manager: app:1 → app:2

Permissions gained
  ServiceAccount ops/manager (cluster-wide)
    + * on pods
    + get on deployments.apps

Permissions lost
  ServiceAccount ops/manager (cluster-wide)
    - get, list on configmaps

ClusterRole app.v2-def
  was app.v1-abc
  + rules: * on pods
  + rules: get on deployments.apps
  - rules: get, list on configmaps

Deployment ops/app
  + spec.template.spec.containers[manager].env[B]: {"name":"B","value":"2"}
  ~ spec.template.spec.containers[manager].image: app:1 → app:2
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestSecretsAreMaskedButTheirChangeShows(t *testing.T) {
	secret := func(fields string) string {
		return "\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n" + fields
	}
	report := compare(t,
		deployment("a", `{name: HTTPS_PROXY, value: "http://me:hunter1@proxy:3128"}, {name: API_TOKEN, value: hunter2}`)+secret("data: {k: hunter3}"),
		deployment("a", `{name: HTTPS_PROXY, value: "http://me:hunter4@proxy:3128"}, {name: http_proxy, value: "me:hunter/5@hunter@proxy"},
      {name: DB, value: "postgres://me:hunter6@db/x"}`)+secret("data: {k: hunter7}\nstringData: {k: hunter8}"))
	encoded, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	text := printed(report, Full)
	if strings.Contains(text+string(encoded), "hunter") {
		t.Errorf("a secret shows:\n%s\n%s", text, encoded)
	}
	for _, want := range []string{"env[HTTPS_PROXY].value: http://me:***@proxy:3128 (the hidden part changes)", "data.k: *** (the hidden part changes)"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestSecretsInImagesArgumentsAndPatchesAreMasked(t *testing.T) {
	side := func(password, level string) string {
		return deployment("me:"+password+"@example.com/app:1", "{name: SECRET_KEY_BASE, value: "+password+"}") + `
---
apiVersion: example.com/v1
kind: Any
metadata: {name: a}
args: [--token=` + password + `]
secretName: ` + level + `
patches: [{target: {kind: Secret}, patch: "data: {a: ` + password + `}\ntype: ` + level + `"}]`
	}
	report := compare(t, side("hunter1", "old"), side("hunter2", "new"))
	encoded, err := json.Marshal(report)
	text := printed(report, Full)
	if err != nil || strings.Contains(text+string(encoded), "hunter") {
		t.Errorf("a secret shows:\n%s\n%s\n%v", text, encoded, err)
	}
	for _, want := range []string{
		"image: me:***@example.com/app:1 (the hidden part changes)", "env[SECRET_KEY_BASE].value: *** (the hidden",
		"args[0]: --token=*** (the hidden", "patch: (the hidden part changes)", "+ type: new", "secretName: old → new",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestABundleCannotSteerTheTerminalOrForgeALine(t *testing.T) {
	text := printed(compare(t, deployment("a", ""), deployment("b\x1b[2J\nPermissions lost", "")), Summary)
	if !strings.Contains(text, `a → b\x1b[2J\nPermissions lost`) {
		t.Errorf("got %q", text)
	}
}

func TestALargeCRDStaysShort(t *testing.T) {
	crd := func(fieldType string) string {
		var fields strings.Builder
		for i := range 500 {
			fmt.Fprintf(&fields, "f%03d: {type: %s, description: %s}, ", i, fieldType, strings.Repeat(fieldType, 300))
		}
		return "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: big}\n" +
			"spec: {versions: [{name: v1, storage: true, schema: {openAPIV3Schema: {properties: {" + fields.String() + "}}}}]}"
	}
	report := compare(t, crd("string"), crd("integer"))
	text := printed(report, Brief)
	if len(text) > 2000 || !strings.Contains(text, "… and 495 more") || !strings.Contains(text, "descriptions changed: 500") {
		t.Errorf("got:\n%s", text)
	}
	if !strings.Contains(printed(report, Full), "v1 f499: type changes") {
		t.Error("the full report lacks the last risk")
	}
}
