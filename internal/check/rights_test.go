package check_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

func objectsFrom(t *testing.T, texts []string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for _, text := range texts {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

type knownCluster struct {
	objects []*unstructured.Unstructured
	err     error
}

func (knownCluster) Writers(*apiextensionsv1.CustomResourceDefinition, []string) (string, error) {
	return "", nil
}

func (c knownCluster) Policy() (rbac.Policy, error) {
	policy, err := rbac.PolicyOf(c.objects)
	return policy, errors.Join(err, c.err)
}

func TestEffectiveRights(t *testing.T) {
	const api = "apiVersion: rbac.authorization.k8s.io/v1"
	role := func(name, labels, resource string) string {
		return fmt.Sprintf(`{%s, kind: ClusterRole, metadata: {name: %s, labels: {%s}},
			rules: [{apiGroups: [""], resources: [%s], verbs: [list]}]}`, api, name, labels, resource)
	}
	aggregate := func(name, labels string, selectors ...string) string {
		return fmt.Sprintf(`{%s, kind: ClusterRole, metadata: {name: %s, labels: {%s}},
			aggregationRule: {clusterRoleSelectors: [{matchLabels: {%s}}]}}`,
			api, name, labels, strings.Join(selectors, "}}, {matchLabels: {"))
	}
	binding := func(name, role, namespace, account string) string {
		return fmt.Sprintf(`{%s, kind: ClusterRoleBinding, metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %s},
			subjects: [{kind: ServiceAccount, namespace: %s, name: %s}]}`, api, name, role, namespace, account)
	}
	account := func(name string) string {
		return "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: ops, name: " + name + "}}"
	}
	runsAs := func(name string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: ops, name: d},
			spec: {template: {spec: {serviceAccountName: "` + name + `"}}}}`
	}
	type all = []string
	bound := func(more ...string) all { return append(more, account("op"), binding("b", "main", "ops", "op")) }
	const gains = "new permissions for ServiceAccount ops/op: "
	const secrets = "list on secrets (cluster-wide)"
	main, reader := aggregate("main", "", "to: main"), role("main", "", "secrets")

	for name, test := range map[string]struct {
		from, to, cluster all
		want              string
	}{
		"a new role feeds the aggregate": {
			from: bound(main), to: bound(main, role("more", "to: main", "secrets")), want: gains + secrets,
		},
		"a role gets the label": {
			from: bound(main, role("more", "", "secrets")), to: bound(main, role("more", "to: main", "secrets")),
			want: gains + secrets,
		},
		"through a second aggregate, in a cycle": {
			from: bound(aggregate("main", "to: mid", "to: main"), aggregate("mid", "to: main", "to: mid")),
			to: bound(aggregate("main", "to: mid", "to: main"), aggregate("mid", "to: main", "to: mid"),
				role("more", "to: mid", "secrets")),
			want: gains + secrets,
		},
		"a feeding role is renamed": {
			from: bound(main, role("a", "to: main", "secrets")), to: bound(main, role("b", "to: main", "secrets")),
		},
		"the selector widens to the cluster's roles": {
			from: bound(main), to: bound(aggregate("main", "", "to: main", "to: admin")),
			cluster: all{role("theirs", "to: admin", "secrets")},
			want:    gains + secrets + "; every ClusterRole labelled to=admin (cluster-wide)",
		},
		"the selector widens to nothing yet": {
			from: bound(main), to: bound(aggregate("main", "", "")), want: gains + "every ClusterRole (cluster-wide)",
		},
		"the selector narrows": {from: bound(main), to: bound(aggregate("main", "", "to: main, and: more"))},
		"a role becomes an aggregate": {
			from: bound(reader), to: bound(main), want: gains + "every ClusterRole labelled to=main (cluster-wide)",
		},
		"a role feeds one of the cluster's": {
			to: all{role("more", "to: monitor", "secrets")}, cluster: all{aggregate("monitor", "", "to: monitor")},
			want: "new permissions for Holders of ClusterRole monitor: " + secrets,
		},
		"a role that the cluster binds grows": {
			from: all{role("main", "", "pods")}, to: all{reader},
			cluster: all{role("main", "", "pods"), binding("theirs", "main", "team", "bot")},
			want:    "new permissions for ServiceAccount team/bot: " + secrets,
		},
		"the cluster already has the new objects": {
			from: bound(main), to: bound(main, role("more", "to: main", "secrets")),
			cluster: bound(main, role("more", "to: main", "secrets")), want: gains + secrets,
		},
		"the cluster's other bindings": {
			from: bound(reader), to: bound(reader), cluster: all{binding("theirs", "admin", "ops", "op")},
		},
		"a binding moves to another namespace": {
			from: bound(reader), to: all{reader, account("op"), binding("b", "main", "default", "default")},
			want: "new permissions for ServiceAccount default/default: " + secrets,
		},
		"a binding moves to the default account, which the bundle ships": {
			from: bound(reader), to: all{reader, account("default"), binding("b", "main", "ops", "default")},
			want: "new permissions for ServiceAccount ops/default: " + secrets,
		},
		"a binding moves to another of the bundle's accounts": {
			from: bound(reader, account("web")), to: all{reader, account("web"), binding("b", "main", "ops", "web")},
			want: "new permissions for ServiceAccount ops/web: " + secrets,
		},
		"a binding moves in from a stranger": {
			from: all{reader, binding("b", "main", "monitoring", "bot")}, to: bound(reader), want: gains + secrets,
		},
		"an account is renamed": {
			from: bound(reader, runsAs("op")),
			to:   all{reader, account("new"), binding("b", "main", "ops", "new"), runsAs("new")},
		},
		"a new account that the cluster has bound": {
			to: all{account("op")}, cluster: all{binding("theirs", "admin", "ops", "op")},
			want: gains + "ClusterRole admin (cluster-wide)",
		},
		"the pods run as someone else's account": {
			from: bound(reader, runsAs("op")), to: bound(reader, runsAs("installer")),
			want: "acts as ServiceAccount ops/installer, with whatever permissions that has already",
		},
		"a Secret asks for someone else's token": {
			to: all{`{apiVersion: v1, kind: Secret,
				metadata: {namespace: ops, name: s, annotations: {kubernetes.io/service-account.name: installer}}}`},
			want: "acts as ServiceAccount ops/installer, with whatever permissions that has already",
		},
	} {
		from := check.Release{Objects: objectsFrom(t, test.from), Cluster: knownCluster{objects: objectsFrom(t, test.cluster)}}
		risks, err := check.UpgradeRisks(from, check.Release{Objects: objectsFrom(t, test.to)})
		var got []string
		for _, risk := range risks {
			got = append(got, risk.Message)
		}
		if err != nil || strings.Join(got, "\n") != test.want {
			t.Errorf("%s:\n got %q, %v\nwant %q", name, got, err, test.want)
		}
	}
}

func TestRightsThatCannotBeReadAreNoVerdict(t *testing.T) {
	from := check.Release{Cluster: knownCluster{err: errors.New("timeout")}}
	if risks, err := check.UpgradeRisks(from, check.Release{}); err == nil {
		t.Errorf("got %v, and no error", risks)
	}
}
