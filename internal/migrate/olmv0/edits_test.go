package olmv0

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/test/fixture"
)

// objectOf has the given fields, and for each manager its managedFields, all in YAML.
func objectOf(t *testing.T, kind, fields string, managers map[string]string) *unstructured.Unstructured {
	t.Helper()
	versions := map[string]string{"Deployment": "apps/v1", crdKind: "apiextensions.k8s.io/v1", "Monitor": "a.io/v1"}
	version := cmp.Or(versions[kind], "v1")
	o := parse[*unstructured.Unstructured](t, fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", version, kind, fields))
	o.SetName("a")
	var entries []metav1.ManagedFieldsEntry
	for _, manager := range slices.Sorted(maps.Keys(managers)) {
		encoded, err := yaml.YAMLToJSON([]byte("{" + managers[manager] + "}"))
		if err != nil {
			t.Fatal(err)
		}
		fields := metav1.NewFieldsV1(string(encoded))
		entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: fields})
	}
	o.SetManagedFields(entries)
	return o
}

func TestWhatBecomesOfADifference(t *testing.T) {
	const (
		key      = `"f:data": {"f:k": {}}`
		note     = `"f:metadata": {"f:annotations": {"f:note": {}}}`
		replicas = `"f:spec": {"f:replicas": {}}`
		pulls    = `"f:imagePullSecrets": {}`
		variable = `"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"c"}':
			{"f:env": {'k:{"name":"%s"}': {".": {}}}}}}}}`
	)
	pod := func(env string) string { return "spec: {template: {spec: {containers: [{name: c" + env + "}]}}}" }
	// want is "stays", "overwritten", "blocks", or a part of the patch.
	for name, test := range map[string]struct {
		provenance                                edits.Provenance
		kind, manifest, live, manager, owns, want string
	}{
		"an edited value": {
			edits.Copied, "ConfigMap", "data: {k: a}", "data: {k: b}", "kubectl-edit", key, "k: b",
		},
		"an edit before an undo": {
			edits.Copied, "ConfigMap", "data: {k: a}", "data: {k: b}", "olm", key, "k: b",
		},
		"another build's value": {
			edits.Generated, "ConfigMap", "data: {k: a}", "data: {k: b}", "catalog", key, "overwritten",
		},
		"a removed key": {
			edits.Copied, "ConfigMap", "data: {k: a}", "", "catalog", "", "data: null",
		},
		"an emptied key": {
			edits.Copied, "ConfigMap", "data: {k: a}", `data: {k: ""}`, "kubectl-edit", key, `k: ""`,
		},
		"an added key": {
			edits.Copied, "ConfigMap", "", "data: {k: b}", "kubectl-client-side-apply", key, "stays",
		},
		"a filled key": {
			edits.Copied, "Secret", `data: {k: ""}`, "data: {k: Yg==}", "kubectl-replace", key, "stays",
		},
		"an edited Secret": {
			edits.Copied, "Secret", "data: {k: YQ==}", "data: {k: Yg==}", "kubectl-create", key, "stays",
		},
		"a Secret that OLM has": {
			edits.Copied, "Secret", "data: {k: YQ==}", "data: {k: Yg==}", "olm", key, "blocks",
		},
		"a login in a ConfigMap": {
			edits.Copied, "ConfigMap", "data: {k: a}", `data: {k: "db://me:pw@db"}`, "kubectl", key, "stays",
		},
		"a tool's annotation": {
			edits.Copied, "ServiceAccount", "", "metadata: {labels: {helm.sh/a: b}}",
			"helm", `"f:metadata": {"f:labels": {"f:helm.sh/a": {}}}`, "helm.sh/a: b",
		},
		"an added annotation": {
			edits.Copied, "ServiceAccount", "", "metadata: {annotations: {note: b}}", "kubectl", note, "stays",
		},
		"one on what is renamed": {
			edits.Replaced, "Monitor", "", "metadata: {annotations: {note: b}}", "kubectl", note, "note: b",
		},
		"a secret in a field": {
			edits.Copied, "Monitor", "spec: {url: a}", `spec: {url: "https://me:pw@a"}`,
			"kubectl-edit", `"f:spec": {"f:url": {}}`, "blocks",
		},
		"a user's pull secret": {
			edits.Copied, "ServiceAccount", "", "imagePullSecrets: [{name: b}]", "kubectl", pulls, "name: b",
		},
		"a platform's pull secret": {
			edits.Copied, "ServiceAccount", "imagePullSecrets: [{name: a}]",
			"imagePullSecrets: [{name: a}, {name: b}]", "openshift", pulls, "stays",
		},
		"scaled by hand": {
			edits.Generated, "Deployment", "spec: {replicas: 1}", "spec: {replicas: 3}", "kubectl", replicas, "replicas: 3",
		},
		"scaled by an autoscaler": {
			edits.Generated, "Deployment", "spec: {replicas: 1}", "spec: {replicas: 3}",
			"kube-controller-manager", replicas, "stays",
		},
		"OLMv0's variable": {
			edits.Generated, "Deployment", pod(""), pod(", env: [{name: A}]"),
			"olm", fmt.Sprintf(variable, "A"), "overwritten",
		},
		"a user's variable": {
			edits.Generated, "Deployment", pod(""), pod(", env: [{name: A}]"),
			"kubectl-set", fmt.Sprintf(variable, "A"), "name: A",
		},
		"a user's token": {
			edits.Generated, "Deployment", pod(""), pod(", env: [{name: TOKEN, value: x}]"),
			"kubectl-set", fmt.Sprintf(variable, "TOKEN"), "blocks",
		},
		"an edited schema": {
			edits.Generated, crdKind, "spec: {versions: [{name: a}]}", "spec: {versions: [{name: b}]}",
			"kubectl-edit", `"f:spec": {"f:versions": {}}`, "blocks",
		},
	} {
		manifest := objectOf(t, test.kind, test.manifest, nil)
		live := objectOf(t, test.kind, test.live, map[string]string{test.manager: test.owns})
		p, got := installer.Compare(manifest, manifest, live, test.provenance), "overwritten"
		switch {
		case len(obstaclesIn(p)) > 0:
			got = "blocks"
		case len(p.Edits()) > 0:
			patch, err := p.Patch()
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			got = patch.Patch
		case fmt.Sprint(p.After()) == fmt.Sprint(installer.ContentOf(live)):
			got = "stays"
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAPatchRepeatsTheEdit(t *testing.T) {
	const ports = `"f:spec": {"f:ports": {'k:{"port":81,"protocol":"TCP"}': {".": {}}}}`
	// wanted is what the API server makes of shipped.
	for _, test := range []struct{ kind, shipped, wanted, live, owns string }{
		{
			"Service", "spec: {ports: [{name: web, port: 80}]}",
			"spec: {ports: [{name: web, port: 80, protocol: TCP}]}",
			"spec: {ports: [{name: web, port: 81, protocol: TCP}]}", ports,
		},
		{"ConfigMap", `data: {a: x, b: x, c: x, d: x}`, "", `data: {a: "true", b: "1.20", c: "one\ntwo: \n"}`, ""},
		{"ServiceAccount", "imagePullSecrets: [{name: a}]", "", "imagePullSecrets: [{name: b}]", `"f:imagePullSecrets": {}`},
	} {
		manifest := objectOf(t, test.kind, test.shipped, nil)
		wanted := objectOf(t, test.kind, cmp.Or(test.wanted, test.shipped), nil)
		live := objectOf(t, test.kind, test.live, map[string]string{"kubectl-edit": test.owns})
		patch, patchErr := installer.Compare(manifest, wanted, live, edits.Copied).Patch()
		shipped, err := manifest.MarshalJSON()
		if err := errors.Join(patchErr, err); err != nil {
			t.Fatal(err)
		}
		b := widgetFacts(t, fixture.WithManifests(string(shipped))).bundle
		config := render.Config{Patches: []render.Patch{patch}}
		result, err := render.Render(b, render.Options{Namespace: "ops", Config: config})
		if err != nil {
			t.Fatalf("%s: %v", patch.Patch, err)
		}
		isEdited := func(o *unstructured.Unstructured) bool { return o.GetName() == "a" }
		got := result.Objects[slices.IndexFunc(result.Objects, isEdited)]
		if !reflect.DeepEqual(installer.ContentOf(got), installer.ContentOf(live)) {
			t.Errorf("%s gave %v, want %v", patch.Patch, installer.ContentOf(got), installer.ContentOf(live))
		}
	}
}

func TestAnUndoRevertsOnlyWhatRevisorDid(t *testing.T) {
	saved := objectOf(t, "Service", "metadata: {annotations: {role: a}}, spec: {type: NodePort, externalName: a}", nil)
	const now = "metadata: {labels: {later: b}}, spec: {type: ClusterIP, externalName: b}"
	live := objectOf(t, "Service", now, map[string]string{
		"revisor":      `"f:spec": {"f:type": {}}`,
		"kubectl-edit": `"f:spec": {"f:externalName": {}}, "f:metadata": {"f:labels": {"f:later": {}}}`,
	})
	revertAdoption(live, saved)
	const want = "map[role:a] map[later:b] map[externalName:b type:NodePort]"
	if got := fmt.Sprint(live.GetAnnotations(), live.GetLabels(), live.Object["spec"]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
