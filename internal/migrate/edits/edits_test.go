package edits

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var helm = Installer{IsManager: func(name string) bool { return name == "helm" }, IsMark: func(string) bool { return false }}

// pairOf takes two objects of a kind, and the fields that a manager holds in the second, all in YAML.
func pairOf(t *testing.T, provenance Provenance, kind, manifest, live, manager, owns string) Pair {
	t.Helper()
	objects := []*object{{}, {}}
	for i, fields := range []string{manifest, live} {
		if err := yaml.Unmarshal([]byte("{apiVersion: apps/v1, kind: "+kind+", "+fields+"}"), objects[i]); err != nil {
			t.Fatal(err)
		}
	}
	held, err := yaml.YAMLToJSON([]byte("{" + owns + "}"))
	if err != nil {
		t.Fatal(err)
	}
	objects[1].SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(string(held))}})
	return helm.Compare(objects[0], objects[0], objects[1], provenance)
}

func TestVariablesKeepTheirLiveOrder(t *testing.T) {
	const owns = `"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"c"}':
		{"f:env": {'k:{"name":"A"}': {".": {}}}}}}}}`
	pod := func(names string) string {
		env := "{name: " + strings.Join(strings.Split(names, ""), "}, {name: ") + "}"
		return "spec: {template: {spec: {containers: [{name: c, env: [" + env + "]}]}}}"
	}
	// A variable that the manifest lacks is a controller's, and an apply leaves it in its place.
	for _, test := range []struct{ manifest, live, want string }{
		{"ABC", "ABC", ""},
		{"CAB", "ABC", "0"},
		{"CAB", "ACB", "0 1"},
		{"CBA", "ABC", "1 0"},
		{"AB", "AXB", ""},
	} {
		p := pairOf(t, Copied, "Deployment", pod(test.manifest), pod(test.live), "injector", owns)
		var from []string
		for _, moved := range p.moves() {
			from = append(from, strings.TrimPrefix(moved.From, "/spec/template/spec/containers/0/env/"))
		}
		if got := strings.Join(from, " "); got != test.want || p.ChangesPods() != (test.want != "") {
			t.Errorf("%s to %s: it moves %q, and ChangesPods is %t", test.manifest, test.live, got, p.ChangesPods())
		}
	}
}

func TestWhoseChangeBecomesWhat(t *testing.T) {
	const (
		policy   = `"f:webhooks": {'k:{"name":"a"}': {"f:failurePolicy": {}}}`
		replicas = `"f:spec": {"f:replicas": {}}`
		mode     = `"f:spec": {"f:volumeMode": {}}`
	)
	webhook := func(policy string) string { return "webhooks: [{name: a, failurePolicy: " + policy + "}]" }
	workload := func(replicas string) string { return "spec: {template: {spec: {}}, replicas: " + replicas + "}" }
	// want is the pointers that are left to a program, and then the edits.
	for name, test := range map[string]struct {
		provenance                                Provenance
		kind, manifest, live, manager, owns, want string
	}{
		"an operator's": {
			Copied, "Hook", webhook("Ignore"), webhook("Fail"), "pilot", policy, "[/webhooks/*/failurePolicy] []",
		},
		"a person's": {
			Copied, "Hook", webhook("Ignore"), webhook("Fail"), "kubectl-edit", policy, "[] [webhooks[a].failurePolicy]",
		},
		"in a workload": {Copied, "Deployment", workload("1"), workload("2"), "k9s", replicas, "[] [spec.replicas]"},
		"a default":     {Undefaulted, "Claim", "spec: {}", "spec: {volumeMode: Filesystem}", "helm", mode, "[] []"},
		"beside defaults": {
			Undefaulted, "Claim", "spec: {volumeMode: a}", "spec: {volumeMode: b}", "kubectl", mode, "[] [spec.volumeMode]",
		},
	} {
		p := pairOf(t, test.provenance, test.kind, test.manifest, test.live, test.manager, test.owns)
		left := p.LeaveToPrograms()
		if got := fmt.Sprint(left, p.Edits()); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
