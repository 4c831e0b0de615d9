package bundle

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// serverFields are the parts of metadata that a cluster fills in, and that kubectl get prints.
var serverFields = []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}

// A plainReader reads objects of any kind, in any namespace.
type plainReader struct {
	findings
	// unknown names the fields that our Kubernetes types lack. They stay, since a newer cluster may know them.
	unknown  []string
	file     string
	objects  map[plainIdentity]manifest
	expanded load
}

type plainIdentity struct{ kind, group, namespace, name string }

func readPlain(files Files) *plainReader {
	r := &plainReader{objects: map[plainIdentity]manifest{}}
	for _, r.file = range slices.Sorted(maps.Keys(files)) {
		r.add(r.file, document.Read(files[r.file], func(doc document.Document) *document.Problem {
			r.warnOfRepeatedKeys(r.file, doc)
			r.readValue(doc, metav1.TypeMeta{})
			return nil
		}))
	}
	switch {
	case r.expanded.exceeded():
		r.faults = []string{"the objects expand to " + loadLimit}
	case len(r.objects) == 0 && len(r.faults) == 0:
		r.faults = []string{"there is no Kubernetes object in it; give YAML or JSON as kubectl apply takes it"}
	}
	return r
}

func (r *plainReader) sorted() (objects []Object) {
	for _, id := range slices.SortedFunc(maps.Keys(r.objects), func(a, b plainIdentity) int {
		return slices.Compare([]string{a.kind, a.group, a.namespace, a.name}, []string{b.kind, b.group, b.namespace, b.name})
	}) {
		objects = append(objects, r.objects[id].Object)
	}
	return objects
}

// readValue reads an object or a list of them. The items of a list such as ConfigMapList need not repeat their type.
func (r *plainReader) readValue(doc document.Document, implied metav1.TypeMeta) {
	if !doc.Exists() || len(r.faults) > maxListed || r.expanded.exceeded() {
		return
	}
	written := metav1.TypeMeta{
		APIVersion: cmp.Or(doc.Field("apiVersion").Text(), implied.APIVersion),
		Kind:       cmp.Or(doc.Field("kind").Text(), implied.Kind),
	}
	items, implied := doc.Items(), metav1.TypeMeta{}
	itemKind, endsInList := strings.CutSuffix(written.Kind, "List")
	switch isNamed := doc.Field("metadata").Field("name").Exists(); {
	case items != nil:
	case written.Kind == "List" || endsInList && !isNamed: // A custom resource may be an AllowList.
		items = doc.Field("items").Items()
		if items == nil && doc.Field("items").Exists() {
			r.fault(r.file, doc.LineOf("items"), "items: must be a list")
		}
		if itemKind != "" {
			implied = metav1.TypeMeta{APIVersion: written.APIVersion, Kind: itemKind}
		}
	default:
		r.readObject(doc, written)
	}
	for _, item := range items {
		r.readValue(item, implied)
	}
}

func (r *plainReader) readObject(doc document.Document, written metav1.TypeMeta) {
	kind := written.GroupVersionKind()
	switch {
	case kind.Kind == "" || kind.Version == "":
		r.fault(r.file, doc.Line(), "not a Kubernetes object: it needs a kind, and an apiVersion such as apps/v1")
		return
	case kind.Group == "kustomize.config.k8s.io":
		r.fault(r.file, doc.Line(), "a %s is not for a cluster; %s", kind.Kind, kustomizeCure)
		return
	}
	shape := shapeOfKind(kind)
	converted := doc.Without("status").Convert(document.Options{Shape: shape})
	r.expanded.add(converted.JSON)
	for _, unknown := range converted.Unknown {
		if shape != foreignShape || strings.HasPrefix(unknown.Path, "metadata.") {
			r.unknown = append(r.unknown, unknown.In(r.file))
		}
	}
	var object unstructured.Unstructured
	if r.usable(r.file, converted) == nil || r.expanded.exceeded() {
		return
	}
	if err := kjson.Unmarshal(converted.JSON, &object.Object); err != nil {
		r.fault(r.file, doc.Line(), "%s: %v", kind.Kind, err)
		return
	}
	object.SetGroupVersionKind(kind)
	dropServerFields(&object)
	r.keep(&object, doc.Line())
}

// shapeOfKind returns the Go type by which a kind's values are judged.
func shapeOfKind(kind schema.GroupVersionKind) reflect.Type {
	if kind == apiextensionsv1.SchemeGroupVersion.WithKind(KindCRD) {
		return kinds[KindCRD].shape
	}
	if shape, known := scheme.Scheme.AllKnownTypes()[kind]; known {
		return shape
	}
	return foreignShape
}

// allocated are the fields that a cluster gives an object of a kind, and that another cluster would refuse.
var allocated = map[string][][]string{
	"Job.batch": {
		{"spec", "selector"},
		{"metadata", "labels", "controller-uid"}, {"metadata", "labels", batchv1.ControllerUidLabel},
		{"spec", "template", "metadata", "labels", "controller-uid"},
		{"spec", "template", "metadata", "labels", batchv1.ControllerUidLabel},
	},
	"Service": {{"spec", "clusterIP"}, {"spec", "clusterIPs"}},
}

func dropServerFields(object *unstructured.Unstructured) {
	address, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP")
	isManual, _, _ := unstructured.NestedBool(object.Object, "spec", "manualSelector")
	if object.GetUID() != "" && address != corev1.ClusterIPNone && !isManual {
		for _, path := range allocated[object.GroupVersionKind().GroupKind().String()] {
			unstructured.RemoveNestedField(object.Object, path...)
		}
	}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if annotations := object.GetAnnotations(); len(annotations) > 0 {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		if len(annotations) == 0 {
			annotations = nil
		}
		object.SetAnnotations(annotations)
	}
}

// keep adds an object. Of two that differ the later one stays, as under kubectl apply.
func (r *plainReader) keep(object *unstructured.Unstructured, line int) {
	m := manifest{file: r.file, line: line, Object: Object{
		Kind: object.GetKind(), Name: cmp.Or(object.GetName(), object.GetGenerateName()), JSON: encode(object.Object),
	}}
	id := plainIdentity{
		m.Kind, object.GroupVersionKind().Group, object.GetNamespace(), cmp.Or(object.GetName(), string(m.JSON)),
	}
	earlier, repeated := r.objects[id]
	first := fmt.Sprintf("%s:%d", earlier.file, earlier.line)
	isCRD := id.group == apiextensionsv1.GroupName && m.Kind == KindCRD
	switch {
	case m.Name == "":
		r.fault(r.file, line, "the %s has no metadata.name", m.Kind)
	case isCRD && object.GroupVersionKind().GroupVersion() != apiextensionsv1.SchemeGroupVersion:
		r.fault(r.file, line, "%s %s: Kubernetes does not serve %s; convert it to %s", m.Kind, m.Name,
			object.GetAPIVersion(), apiextensionsv1.SchemeGroupVersion)
	case len(m.JSON) > maxObject:
		r.fault(r.file, line, "%s %s: it takes %.1f MiB, and the API server accepts at most %d MiB; make it smaller",
			m.Kind, m.Name, float64(len(m.JSON))/(1<<20), maxObject>>20)
	case !repeated || bytes.Equal(earlier.JSON, m.JSON):
	case isCRD: // The wrong schema would prune stored data, so file names do not get to choose.
		r.fault(r.file, line, "%s %s is also defined at %s; remove one", m.Kind, m.Name, first)
	default:
		r.warn(r.file, line, "%s %s is defined twice; this one replaces the one at %s", m.Kind, m.Name, first)
	}
	r.objects[id] = m
}
