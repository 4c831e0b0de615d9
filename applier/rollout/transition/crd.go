package transition

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// stepCRD keeps a CRD from calling a conversion webhook that only the new pods serve.
func stepCRD(want, live *unstructured.Unstructured, stage Stage) (Decision, error) {
	switch {
	case !switchesConversion(want, live):
		return Decision{}, nil
	case stage == Starting:
		return Decision{Action: Keep}, nil
	case stage != Struggling:
		return stepCaller(stage), nil
	case !slices.Contains(versionsWith(want, "name"), storageOf(live)):
		return Decision{}, nil // The storage version cannot stay.
	}
	manifest := want.DeepCopy() // The new pods may not start without their new versions and schemas.
	return Decision{Action: Interim, Manifest: manifest}, holdConversion(manifest, live)
}

// switchesConversion also counts a new injector, which would not trust the old pods.
func switchesConversion(want, live *unstructured.Unstructured) bool {
	target := func(crd *unstructured.Unstructured) map[string]any {
		service, _, _ := unstructured.NestedMap(crd.Object, "spec", "conversion", "webhook", "clientConfig", "service")
		if service != nil && service["port"] == nil {
			service["port"] = int64(443)
		}
		return service
	}
	injection := webhook.ForeignInjection(want)
	return !reflect.DeepEqual(target(live), target(want)) ||
		injection != "" && injection != webhook.ForeignInjection(live) ||
		live.GetAnnotations()[v1.UnconvertedVersionsAnnotation] != "" ||
		len(addedVersions(want, live)) > 0 && storageOf(live) != storageOf(want)
}

// holdConversion edits a CRD's manifest so that what works today goes on working: the storage version stays, and so
// does a conversion that can. An annotation names the versions that are down meanwhile.
func holdConversion(manifest, live *unstructured.Unstructured) error {
	storage, added := storageOf(live), addedVersions(manifest, live)
	for _, version := range kube.Entries(manifest.Object, "spec", "versions") {
		version["storage"] = version["name"] == storage
	}
	// With no webhook at all, an object of a new version would be stored as it is.
	keepsConversion := len(added) == 0 || len(webhook.ServicesOf(live)) > 0
	down := added
	if !keepsConversion {
		down = versionsWith(manifest, "served")
	}
	down = slices.DeleteFunc(down, func(name string) bool { return name == storage })
	down = append(down, strings.Fields(live.GetAnnotations()[v1.UnconvertedVersionsAnnotation])...)
	slices.Sort(down)
	if len(down) > 0 {
		kube.Annotate(manifest, v1.UnconvertedVersionsAnnotation, strings.Join(slices.Compact(down), " "))
	}
	if !keepsConversion {
		return nil
	}
	webhook.InjectAs(manifest, live.GetAnnotations())
	conversion, _, _ := unstructured.NestedMap(live.Object, "spec", "conversion")
	return unstructured.SetNestedMap(manifest.Object, conversion, "spec", "conversion")
}

// versionsWith returns the names of the versions in which a field is set, and not false.
func versionsWith(crd *unstructured.Unstructured, field string) (names []string) {
	for _, version := range kube.Entries(crd.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version[field] != nil && version[field] != false {
			names = append(names, name)
		}
	}
	return names
}

func storageOf(crd *unstructured.Unstructured) string {
	return strings.Join(versionsWith(crd, "storage"), "")
}

func addedVersions(want, live *unstructured.Unstructured) []string {
	served := versionsWith(live, "served")
	return slices.DeleteFunc(versionsWith(want, "served"), func(name string) bool { return slices.Contains(served, name) })
}
