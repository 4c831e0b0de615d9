package render

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/concurrently"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// An object is typed if we generate it, and unstructured if it comes from the bundle.
type object interface {
	metav1.Object
	runtime.Object
}

// add makes a manifest of an object. Of two with the same identity, the later one is kept.
func (in *installation) add(o object) {
	manifest := manifestOf(o)
	i, repeated := in.position[describe(o)]
	if !repeated {
		in.position[describe(o)] = len(in.Objects)
		in.Objects = append(in.Objects, manifest)
		return
	}
	if manifest.GetKind() != "ServiceAccount" && !reflect.DeepEqual(in.Objects[i], manifest) {
		in.warn("%s is in the bundle and is also generated from its CSV; only one is installed", describe(o))
	}
	in.Objects[i] = manifest
}

func manifestOf(o object) *unstructured.Unstructured {
	if kinds, _, err := scheme.Scheme.ObjectKinds(o); err == nil {
		o.GetObjectKind().SetGroupVersionKind(kinds[0])
	}
	manifest := &unstructured.Unstructured{Object: unstructuredOf(o)}
	maps.DeleteFunc(manifest.Object, func(key string, value any) bool { return key == "status" || value == nil })
	return manifest
}

// addCustom adds an object of a kind whose Go type we lack.
func (in *installation) addCustom(apiVersion, kind, name string, spec map[string]any) {
	metadata := map[string]any{"name": name, "namespace": in.Namespace}
	in.add(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": spec,
	}})
}

// addBundled adds the bundle's own manifests, with only the metadata that is theirs to set.
func (in *installation) addBundled() error {
	type decoding struct {
		object unstructured.Unstructured
		err    error
	}
	decoded := concurrently.Map(concurrently.Cores(), in.bundle.Objects, func(manifest bundle.Object) (d decoding) {
		d.err = kjson.Unmarshal(manifest.JSON, &d.object.Object)
		return d
	})
	var crds []*unstructured.Unstructured
	for i, manifest := range in.bundle.Objects {
		u, err := &decoded[i].object, decoded[i].err
		if err != nil {
			return fmt.Errorf("%s %s: %w", manifest.Kind, manifest.Name, err)
		}
		own, annotations := u.GetLabels(), u.GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		delete(u.Object, "metadata")
		u.SetName(manifest.Name)
		if manifest.Namespaced() {
			u.SetNamespace(in.Namespace)
		}
		if len(own) > 0 {
			u.SetLabels(own)
		}
		if len(annotations) > 0 {
			u.SetAnnotations(annotations)
		}
		switch {
		case manifest.Kind == bundle.KindCRD:
			crds = append(crds, u)
		case manifest.Kind == "ConfigMap" && own[proxy.InjectCALabel] == "true":
			// The injector owns this key. A placeholder in the manifest would be put back as drift, for ever.
			unstructured.RemoveNestedField(u.Object, "data", proxy.CABundleKey)
		}
		in.add(u)
	}
	return in.configureConversion(crds)
}

// unstructuredOf copies a typed value, and shares the content of an unstructured one.
func unstructuredOf(value any) map[string]any {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value) // Kubernetes' own types always convert.
	return content
}

// named is the metadata of an object in the install namespace.
func (in *installation) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: in.Namespace}
}

func describe(o object) string {
	name := strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
	return o.GetObjectKind().GroupVersionKind().Kind + " " + name
}

func annotate(o metav1.Object, key, value string) {
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), map[string]string{key: value}))
}
