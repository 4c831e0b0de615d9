package helm

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
)

// Helm's names.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	// fieldManager is the name of Helm's program. Whatever has Helm built in writes under its own.
	fieldManager = "helm"

	fluxPrefix = "helm.toolkit.fluxcd.io/"
)

// installer is Helm, for objects that have been through renameManagers.
var installer = edits.Installer{
	IsManager: func(manager string) bool { return manager == fieldManager || manager == "before-first-apply" },
	IsMark: func(key string) bool {
		return key == managedByLabel || key == nameAnnotation || key == namespaceAnnotation ||
			strings.HasPrefix(key, fluxPrefix)
	},
}

func setLabel(on metav1.Object, key, value string) {
	on.SetLabels(labels.Merge(on.GetLabels(), labels.Set{key: value}))
}

// releaseOf returns the release that an object's marks name. It is empty if there are none.
func releaseOf(live metav1.Object) client.ObjectKey {
	annotations := live.GetAnnotations()
	return client.ObjectKey{Namespace: annotations[namespaceAnnotation], Name: annotations[nameAnnotation]}
}

// managersOf returns the field managers that have written Helm's marks, but for people who did so by hand.
func managersOf(objects []*object) (managers []string) {
	mark := fieldpath.MakePathOrDie("metadata", "annotations", nameAnnotation)
	for _, live := range objects {
		for _, entry := range live.GetManagedFields() {
			isOthers := strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "before-first-apply"
			if !isOthers && !slices.Contains(managers, entry.Manager) && kube.FieldsOf(entry).Has(mark) {
				managers = append(managers, entry.Manager)
			}
		}
	}
	if len(managers) == 0 {
		return []string{fieldManager}
	}
	return managers
}

// renameManagers gives the release's fields, in memory, to the manager from which an adoption takes them.
func renameManagers(live *object, managers []string) { managed.Transfer(live, managers, fieldManager) }

// dropRevisorsMarks removes them from an object's metadata, in memory.
func dropRevisorsMarks(from *object) {
	isRevisors := func(key, _ string) bool {
		return strings.HasPrefix(key, v1.OLMGroup+"/") || strings.HasPrefix(key, v1.GroupVersion.Group+"/") ||
			strings.HasPrefix(key, v1.SharedWithAnnotationPrefix)
	}
	set, annotations := from.GetLabels(), from.GetAnnotations()
	maps.DeleteFunc(set, isRevisors)
	maps.DeleteFunc(annotations, isRevisors)
	from.SetLabels(set)
	from.SetAnnotations(annotations)
}

// giveBack makes an object Helm's again, in memory. It changes only the metadata.
func (r *Record) giveBack(live *object, isInManifest bool) {
	name := r.Extension.Name
	if owner := live.GetLabels()[v1.OwnerNameLabel]; owner != "" && owner != name {
		annotations := live.GetAnnotations()
		delete(annotations, v1.SharedWithAnnotationPrefix+name)
		live.SetAnnotations(annotations)
		return
	}
	dropRevisorsMarks(live)
	managed.Transfer(live, []string{v1.FieldManager, fieldManager}, r.Managers[0])
	if isInManifest && releaseOf(live).Name == "" {
		setLabel(live, managedByLabel, "Helm")
		kube.Annotate(live, nameAnnotation, r.Release.Name)
		kube.Annotate(live, namespaceAnnotation, r.Extension.Spec.Namespace)
	}
}
