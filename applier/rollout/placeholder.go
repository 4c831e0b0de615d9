package rollout

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// To establish a CRD, the API server writes it twice more, whole, and one CRD at a time. So a large one begins as
// a placeholder that has its names, serves no version and so holds no object. It gets its schemas once it is established.

// placeholderDigest stands in a placeholder for the digest of its manifest.
const placeholderDigest = "placeholder"

// IsPlaceholder reports whether a CRD only reserves its names, until the Engine writes it in full. It has no objects.
func IsPlaceholder(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return crd.Annotations[v1.ManifestDigestAnnotation] == placeholderDigest &&
		!slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Served })
}

func (l *live) isPlaceholder() bool { return l.digest == placeholderDigest }

func versionsOf(crd *unstructured.Unstructured) []any {
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	return versions
}

// firstVersion returns the name of a CRD's first version that is marked "served" or "storage".
func firstVersion(crd *unstructured.Unstructured, mark string) string {
	for _, item := range versionsOf(crd) {
		if version, ok := item.(map[string]any); ok && version[mark] == true {
			return text(version, "name")
		}
	}
	return ""
}

func placeholderFor(crd *unstructured.Unstructured) *unstructured.Unstructured {
	names, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "names")
	placeholder := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
		"group": text(crd.Object, "spec", "group"), "scope": text(crd.Object, "spec", "scope"), "names": names,
		"versions": []any{map[string]any{
			"name": firstVersion(crd, "storage"), "storage": true, "served": false,
			"schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}},
		}},
	}}}
	placeholder.SetGroupVersionKind(crd.GroupVersionKind())
	placeholder.SetName(crd.GetName())
	placeholder.SetLabels(crd.GetLabels())
	annotations := map[string]string{v1.ManifestDigestAnnotation: placeholderDigest}
	if approval, ok := crd.GetAnnotations()[apiextensionsv1.KubeAPIApprovedAnnotation]; ok {
		annotations[apiextensionsv1.KubeAPIApprovedAnnotation] = approval
	}
	placeholder.SetAnnotations(annotations)
	return placeholder
}

// reserve creates a placeholder. It reports false if the cluster refuses one, as an admission policy may.
func (f *enforcer) reserve(ctx context.Context, k *kind, it *item, crd *unstructured.Unstructured) (outcome, bool) {
	object, err := f.apply(ctx, f.extension, k, placeholderFor(crd), nil, false)
	if err != nil {
		return outcome{err: err}, isFleeting(err)
	}
	it.probed, it.unestablished = object.resourceVersion, ""
	return outcome{object: f.inventory.learn(object)}, true
}

// servedKind returns a kind that a CRD makes the API server serve. It is empty if there is none.
func servedKind(crd *unstructured.Unstructured) schema.GroupVersionKind {
	version := firstVersion(crd, "served")
	if version == "" {
		return schema.GroupVersionKind{}
	}
	return schema.GroupVersionKind{Group: text(crd.Object, "spec", "group"), Version: version, Kind: text(crd.Object, "spec", "names", "kind")}
}

// confirmServed keeps a report from being complete until discovery lists each CRD that has replaced its placeholder.
// The later phases need not wait: the lag is as short as after any update of a CRD.
func (e *Engine) confirmServed(p *plan, report *Report) {
	for i, current := range p.phases {
		for _, it := range current.items {
			if it.unserved.Empty() {
				continue
			}
			if k, _ := e.kinds.discover(it.unserved); k != nil { // Any error means not yet.
				it.unserved = schema.GroupVersionKind{}
				continue
			}
			status := &report.Phases[i]
			status.Unready = append(status.Unready, v1.ObjectStatus{ObjectIdentity: it.identity, Message: "not served yet"})
			status.State, report.Complete, report.Routine, report.Retry = v1.PhaseProgressing, false, false, true
		}
	}
}
