package revision_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func TestLayout(t *testing.T) {
	var objects []*unstructured.Unstructured
	for _, text := range []string{
		"apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor",
		"apiVersion: monitoring.coreos.com/v1, kind: PodMonitor",
		"apiVersion: aggregated.example.com/v1, kind: Pool",
		"apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration",
		"apiVersion: apiregistration.k8s.io/v1, kind: APIService, spec: {group: aggregated.example.com}",
		"apiVersion: networking.k8s.io/v1, kind: Ingress",
		"apiVersion: apps/v1, kind: DaemonSet",
		"apiVersion: gateway.networking.k8s.io/v1, kind: Gateway",
		"apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, " +
			"spec: {group: monitoring.coreos.com, names: {kind: ServiceMonitor}}",
	} {
		objects = append(objects, parse(t, "{"+text+"}"))
	}
	for mediaType, want := range map[v1.MediaType][]string{
		v1.MediaTypeHelm: {
			"crds CustomResourceDefinition", "infrastructure Gateway PodMonitor", "deploy DaemonSet Ingress",
			"admission MutatingWebhookConfiguration APIService", "resources Pool ServiceMonitor",
		},
		v1.MediaTypeRegistry: {
			"crds CustomResourceDefinition", "deploy Pool DaemonSet Gateway", "publish PodMonitor ServiceMonitor Ingress",
			"admission MutatingWebhookConfiguration APIService",
		},
	} {
		layout := revision.LayoutOf(mediaType, objects)
		var phases []v1.Phase
		for _, object := range layout.Sorted(objects) {
			id := revision.IdentityOf(object)
			phases = layout.Add(phases, id.GroupKind(), v1.PhaseObject{Ref: &v1.ObjectRef{Target: id}})
		}
		var got []string
		for _, phase := range phases {
			words := []string{phase.Name}
			for _, entry := range phase.Objects {
				words = append(words, entry.Ref.Target.Kind)
			}
			got = append(got, strings.Join(words, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q", mediaType, got)
		}
	}
}

func TestSecretsOf(t *testing.T) {
	got := revision.SecretsOf(parse(t, `{apiVersion: apps/v1, kind: StatefulSet, spec: {template: {spec: {
		containers: [{name: main, env: [{name: A, valueFrom: {secretKeyRef: {name: a, key: k}}}],
			envFrom: [{secretRef: {name: b}}, {configMapRef: {name: other}}]}],
		volumes: [{name: v, secret: {secretName: c}}, {name: w, projected: {sources: [{secret: {name: d}}]}}]}}}}`))
	if slices.Sort(got); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("got %q", got)
	}
}
