package steps

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
)

// restoredAnnotation marks a restored revision, as backup tools mark what they restore.
const restoredAnnotation = "example.com/restored"

// The parts of a backup.
const (
	partExtensions = "extensions"
	partRevisions  = "revisions"
	partStore      = "store"
	partObjects    = "objects"
)

type backedUp struct {
	part   string
	object unstructured.Unstructured
}

func (m *mishaps) backUp() error {
	extensions, extensionsErr := m.listKind(revisorv1.GroupVersion.WithKind(revisorv1.ClusterExtensionKind))
	revisions, revisionsErr := m.listKind(revisorv1.GroupVersion.WithKind(revisorv1.ClusterExtensionRevisionKind))
	store, storeErr := m.listKind(corev1.SchemeGroupVersion.WithKind("Secret"), client.HasLabels{applier.StoreLabel})
	objects, objectsErr := m.managedObjects()
	m.backup = nil
	add := func(part string, all []unstructured.Unstructured) {
		for _, object := range all {
			m.backup = append(m.backup, backedUp{part, object})
		}
	}
	add(partRevisions, revisions)
	add(partExtensions, extensions)
	add(partStore, store)
	// A CRD would take its custom resources along, and the scenario is to show that nothing does.
	add(partObjects, slices.DeleteFunc(objects, func(object unstructured.Unstructured) bool { return m.audit.holdsCustomResources(&object) }))
	return cmp.Or(extensionsErr, revisionsErr, storeErr, objectsErr)
}

// loseEverything deletes what was backed up while no controller looks, and starts a new one. ReplicaSets stay, so
// that a Deployment which comes back with another pod template shows as a restart.
func (m *mishaps) loseEverything() error {
	m.controller.Kill()
	for _, item := range m.backup {
		object, propagation := item.object.DeepCopy(), metav1.DeletePropagationBackground
		if object.GetKind() == "Deployment" {
			propagation = metav1.DeletePropagationOrphan
		}
		if item.part == partExtensions {
			if err := m.client.Patch(m.ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))); err != nil {
				return err
			}
		}
		if err := m.client.Delete(m.ctx, object, client.PropagationPolicy(propagation)); err != nil {
			return err
		}
	}
	for _, item := range m.backup {
		if err := m.eventually(func() error {
			if err := m.client.Get(m.ctx, client.ObjectKeyFromObject(&item.object), item.object.DeepCopy()); !apierrors.IsNotFound(err) {
				return cmp.Or(err, fmt.Errorf("%s %s still exists", item.object.GetKind(), item.object.GetName()))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	// Until its revisions are back, the controller cannot know which numbers were used.
	if err := m.audit.checkNumbers(); err != nil {
		return err
	}
	clear(m.audit.numbers)
	if err := m.start(); err != nil {
		return err
	}
	return m.awaitReady(m.controller)
}

// restoreParts lets the controller act on each part before the next one comes.
func (m *mishaps) restoreParts(parts string) error {
	for _, part := range unquote(parts) {
		items := slices.DeleteFunc(slices.Clone(m.backup), func(item backedUp) bool { return item.part != part })
		if len(items) == 0 {
			return fmt.Errorf("the backup has no %s", part)
		}
		if err := cmp.Or(m.restore(items), m.awaitIdle()); err != nil {
			return err
		}
	}
	return nil
}

// restore creates objects without UID, status, owner references or field managers, and skips those that exist.
func (m *mishaps) restore(items []backedUp) error {
	for _, item := range items {
		object := item.object.DeepCopy()
		delete(object.Object, "status")
		object.Object["metadata"] = map[string]any{"name": item.object.GetName()}
		object.SetNamespace(item.object.GetNamespace())
		object.SetLabels(item.object.GetLabels())
		object.SetFinalizers(item.object.GetFinalizers())
		object.SetAnnotations(item.object.GetAnnotations())
		if item.part == partRevisions {
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{restoredAnnotation: "true"}))
		}
		if err := m.client.Create(m.ctx, object, client.FieldOwner("backup-tool")); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		if item.part == partStore {
			m.audit.restored = append(m.audit.restored, object.GetUID())
		}
	}
	return nil
}
