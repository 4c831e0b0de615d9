package olmv0

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/render"
)

// OLMv0's names.
const (
	managedLabel          = "olm.managed"
	ownerLabel            = "olm.owner"
	ownerKindLabel        = "olm.owner.kind"
	ownerNamespaceLabel   = "olm.owner.namespace"
	copiedFromLabel       = v1alpha1.CopiedLabelKey
	webhookLabel          = "olm.webhook-description-generate-name"
	componentPrefix       = "operators.coreos.com/"
	alongsidePrefix       = "operatorframework.io/installed-alongside-"
	generatedByAnnotation = "olm.generated-by"
	cleanupFinalizer      = "operators.coreos.com/csv-cleanup"
	fieldManager          = "olm"

	csvKind       = v1alpha1.ClusterServiceVersionKind
	conditionKind = "OperatorCondition"
	crdKind       = "CustomResourceDefinition"
)

var (
	csvType          = v1alpha1.SchemeGroupVersion.WithKind(csvKind)
	subscriptionType = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind)
	planType         = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.InstallPlanKind)
	secretType       = corev1.SchemeGroupVersion.WithKind("Secret")
	operatorType     = operatorsv1.GroupVersion.WithKind("Operator")

	// ownerLabels belong together, and to one CSV.
	ownerLabels = []string{
		ownerLabel, ownerKindLabel, ownerNamespaceLabel, copiedFromLabel,
		"olm.permissions.hash", "olm.deployment-spec-hash", "olm.webhook-description-hash",
	}
)

// operator is what OLMv0's marks on an operator's objects are made of.
type operator struct{ namespace, csv, pkg string }

// name is that of its Operator object.
func (o operator) name() string { return o.pkg + "." + o.namespace }

func (o operator) condition() v1.ObjectIdentity {
	return identity(render.OperatorConditionKind, o.namespace, o.csv)
}

func (o operator) componentLabel() string {
	name := o.name()
	return componentPrefix + strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "._-")
}

// isCopy reports whether an object is a role or a binding of the operator's in a namespace that it watches.
func (o operator) isCopy(object metav1.Object) bool {
	return object.GetLabels()[ownerLabel] == o.csv && object.GetLabels()[copiedFromLabel] == o.namespace
}

func (o operator) hasOwnerLabels(object metav1.Object) bool {
	set := object.GetLabels()
	return set[ownerLabel] == o.csv && cmp.Or(set[copiedFromLabel], set[ownerNamespaceLabel]) == o.namespace
}

func (o operator) isOwner(object metav1.Object, owner metav1.OwnerReference) bool {
	return owner.Kind == csvKind && owner.Name == o.csv && (object.GetNamespace() == o.namespace || o.isCopy(object))
}

func (o operator) marks(object metav1.Object) bool {
	_, component := object.GetLabels()[o.componentLabel()]
	isOwner := func(owner metav1.OwnerReference) bool { return o.isOwner(object, owner) }
	return component || o.hasOwnerLabels(object) || slices.ContainsFunc(object.GetOwnerReferences(), isOwner)
}

// unmark removes, in memory, all by which OLMv0 or the garbage collector would take an object for the operator's.
func (o operator) unmark(object metav1.Object) {
	object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return o.isOwner(object, owner) || owner.Kind == strings.ToLower(crdKind) // OLMv0 spells it so on user roles.
	}))
	owned, set, annotations := o.hasOwnerLabels(object), object.GetLabels(), object.GetAnnotations()
	maps.DeleteFunc(set, func(key, _ string) bool {
		return key == o.componentLabel() || owned && slices.Contains(ownerLabels, key)
	})
	object.SetLabels(set)
	if len(otherOwners(object)) == 0 {
		delete(set, managedLabel)
		object.SetLabels(set)
	}
	maps.DeleteFunc(annotations, func(key, value string) bool {
		return strings.HasPrefix(key, alongsidePrefix) && strings.HasPrefix(value, o.namespace+"/")
	})
	object.SetAnnotations(annotations)
}

// otherOwners returns the CSVs that an unmarked object still names.
func otherOwners(object metav1.Object) (owners []operator) {
	if set := object.GetLabels(); set[ownerKindLabel] == csvKind {
		owners = append(owners, operator{namespace: set[ownerNamespaceLabel], csv: set[ownerLabel]})
	}
	for _, owner := range object.GetOwnerReferences() {
		if owner.Kind == csvKind {
			owners = append(owners, operator{namespace: object.GetNamespace(), csv: owner.Name})
		}
	}
	return owners
}

// isMark reports whether a label or an annotation is OLMv0's.
func isMark(key string) bool {
	return key == managedLabel || key == webhookLabel || slices.Contains(ownerLabels, key) ||
		strings.HasPrefix(key, componentPrefix) || strings.HasPrefix(key, alongsidePrefix)
}

// remark gives an object, in memory, the marks that it was saved with. The owners must have today's UIDs.
func remark(object, saved metav1.Object) {
	marksIn := func(set map[string]string) labels.Set {
		set = maps.Clone(set)
		maps.DeleteFunc(set, func(key, _ string) bool { return !isMark(key) })
		return set
	}
	object.SetLabels(labels.Merge(object.GetLabels(), marksIn(saved.GetLabels())))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), marksIn(saved.GetAnnotations())))
	owners := append(object.GetOwnerReferences(), saved.GetOwnerReferences()...)
	object.SetOwnerReferences(lastOfEach(owners, func(o metav1.OwnerReference) string { return o.Kind + "/" + o.Name }))
}

// isShared reports whether another extension than this one needs an object.
func isShared(object metav1.Object, extension string) bool {
	for key := range object.GetAnnotations() {
		if name, shares := strings.CutPrefix(key, v1.SharedWithAnnotationPrefix); shares && name != extension {
			return true
		}
	}
	set := labels.Set(object.GetLabels())
	return set[v1.OwnerNameLabel] != "" && !labels.SelectorFromSet(v1.OwnerLabels(extension)).Matches(set)
}

// disown removes, in memory, an extension's marks from an object. Its fields become OLMv0's, for a later move to take.
func disown(object metav1.Object, extension string) {
	set, annotations := object.GetLabels(), object.GetAnnotations()
	delete(annotations, v1.SharedWithAnnotationPrefix+extension)
	if object.SetAnnotations(annotations); isShared(object, extension) {
		return
	}
	isRevisors := func(key, _ string) bool { return strings.HasPrefix(key, v1.OLMGroup+"/") }
	maps.DeleteFunc(set, isRevisors)
	maps.DeleteFunc(annotations, isRevisors)
	object.SetLabels(set)
	object.SetAnnotations(annotations)
	renameManager(object, v1.FieldManager, fieldManager)
}

func renameManager(object metav1.Object, from, to string) {
	entries := object.GetManagedFields()
	for i := range entries {
		if entries[i].Manager == from {
			entries[i].Manager = to
		}
	}
	object.SetManagedFields(entries)
}
