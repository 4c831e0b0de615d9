package render

import (
	"fmt"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

func generateNamespace(in *installation) ([]object, error) {
	if !in.CreateNamespace {
		return nil, nil
	}
	return []object{&corev1.Namespace{
		TypeMeta:   typeMeta(corev1.SchemeGroupVersion, "Namespace"),
		ObjectMeta: metav1.ObjectMeta{Name: in.Namespace},
	}}, nil
}

// generateBundled returns the bundle's own manifests, with only the metadata that is theirs to set.
func generateBundled(in *installation) ([]object, error) {
	var objects []object
	for _, manifest := range in.bundle.Objects {
		u := &unstructured.Unstructured{}
		if err := kjson.Unmarshal(manifest.JSON, &u.Object); err != nil {
			return nil, fmt.Errorf("%s %s: %w", manifest.Kind, manifest.Name, err)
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
		objects = append(objects, u)
	}
	return objects, nil
}

// finish makes manifests of the objects, each identity once.
func finish(in *installation, objects []object) ([]*unstructured.Unstructured, error) {
	var manifests []*unstructured.Unstructured
	position := map[string]int{}
	for _, o := range objects {
		manifest, ok := o.(*unstructured.Unstructured)
		if !ok {
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", describe(o), err)
			}
			manifest = &unstructured.Unstructured{Object: content}
		}
		maps.DeleteFunc(manifest.Object, func(key string, value any) bool { return key == "status" || value == nil })

		i, repeated := position[describe(o)]
		if !repeated {
			position[describe(o)] = len(manifests)
			manifests = append(manifests, manifest)
			continue
		}
		if kindOf(o) != "ServiceAccount" && !reflect.DeepEqual(manifests[i], manifest) {
			in.warn("%s is in the bundle and is also generated from its CSV; only one is installed", describe(o))
		}
		manifests[i] = manifest
	}
	return manifests, nil
}

func typeMeta(version schema.GroupVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: kind}
}

func kindOf(o object) string { return o.GetObjectKind().GroupVersionKind().Kind }

func describe(o object) string {
	if o.GetNamespace() == "" {
		return kindOf(o) + " " + o.GetName()
	}
	return kindOf(o) + " " + o.GetNamespace() + "/" + o.GetName()
}

func annotate(o metav1.Object, key, value string) {
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), map[string]string{key: value}))
}
