package rollout

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

var (
	crdKind         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	deploymentKind  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	namespaceKind   = schema.GroupKind{Kind: "Namespace"}
	serviceKind     = schema.GroupKind{Kind: "Service"}
	replicaSetKind  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	clusterRoleKind = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
)

// objectID identifies an object whichever API version it is read at.
type objectID struct {
	kind            schema.GroupKind
	namespace, name string
}

func idOf(identity v1.ObjectIdentity) objectID {
	return objectID{kind: identity.GroupKind(), namespace: identity.Namespace, name: identity.Name}
}

// live is the little that is kept of an object in the cluster. It never changes once it is in the inventory.
type live struct {
	kind            *kind
	id              objectID
	uid             types.UID
	resourceVersion string
	// owner is the extension that its labels name.
	owner string
	// olmOwner is the extension of an OLMv1 beside us that its labels name.
	olmOwner   string
	controller *metav1.OwnerReference
	deleting   bool
	finalizers []string
	// digest is that of the manifest last applied.
	digest string
	// stamp says for which revision that was.
	stamp string
	// fields is our entry in managedFields. Whoever changes or removes one of our fields takes it out of that entry.
	fields []byte
	// lastWriter is the latest other manager to write the object.
	lastWriter string
	// additions is what others have put into a workload's pods.
	additions string
	health    health
	// selector is a Service's or a workload's, and podLabels a workload's.
	selector, podLabels map[string]string
	// marks is those of its annotations in which the Engine keeps state.
	marks map[string]string
	// requester is the Service or Certificate for which another provider has issued a Secret.
	requester objectID
	// rewritten is true while a rewrite's fields are not ours yet.
	rewritten bool
	// headless is for a Service, and available for a workload that has such a replica.
	headless, available bool

	// matched is true once fields is known to cover the manifest with this digest.
	matched bool
	// asCreated is true for the reply to our create, which no controller has acted on.
	asCreated bool
}

var markKeys = []string{
	v1.ReplacedDeploymentAnnotation, v1.OwnEntriesAnnotation, v1.KeptKeysAnnotation, v1.WebhookNameAnnotation, v1.ExemptionAnnotation,
}

func observe(k *kind, object metav1.Object) *live {
	l := &live{
		kind: k, id: objectID{kind: k.gvk.GroupKind(), namespace: object.GetNamespace(), name: object.GetName()},
		uid: object.GetUID(), resourceVersion: object.GetResourceVersion(),
		controller: metav1.GetControllerOf(object), deleting: object.GetDeletionTimestamp() != nil, finalizers: object.GetFinalizers(),
		digest: object.GetAnnotations()[v1.ManifestDigestAnnotation], stamp: object.GetAnnotations()[v1.WrittenForAnnotation],
		health: probe(k.gvk.GroupKind(), object), lastWriter: kube.RivalOf(object), requester: requesterOf(object),
	}
	if labels := object.GetLabels(); labels[v1.OwnerKindLabel] == v1.OwnerKind() {
		l.owner = labels[v1.OwnerNameLabel]
	} else if labels[v1.OwnerKindLabel] == v1.ClusterExtensionKind {
		l.olmOwner = labels[v1.OwnerNameLabel]
	}
	for _, entry := range object.GetManagedFields() {
		if isOurs(entry) {
			l.fields = entry.FieldsV1.GetRawBytes()
		}
		l.rewritten = l.rewritten || isRewrite(entry)
	}
	for key, value := range object.GetAnnotations() {
		if slices.Contains(markKeys, key) || l.id.kind == clusterRoleKind && strings.HasPrefix(key, v1.SharedWithAnnotationPrefix) {
			l.marks = labels.Merge(l.marks, labels.Set{key: value})
		}
	}
	if body, ok := object.(*unstructured.Unstructured); ok {
		if l.id.kind == serviceKind {
			l.selector, _, _ = unstructured.NestedStringMap(body.Object, "spec", "selector")
			l.headless = text(body.Object, "spec", "clusterIP") == corev1.ClusterIPNone
		} else {
			l.additions = additionsTo(object)
			l.available = integer(body, "status", "availableReplicas") > 0
			l.selector, _, _ = unstructured.NestedStringMap(body.Object, "spec", "selector", "matchLabels")
			l.podLabels, _, _ = unstructured.NestedStringMap(body.Object, "spec", "template", "metadata", "labels")
		}
	}
	return l
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == v1.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply &&
		entry.Subresource == "" && entry.FieldsV1 != nil
}

func (l *live) identity() v1.ObjectIdentity {
	return v1.ObjectIdentity{APIVersion: l.kind.gvk.GroupVersion().String(), Kind: l.id.kind.Kind, Namespace: l.id.namespace, Name: l.id.name}
}

// inherit carries over what was learnt about an earlier state of the object and still holds.
func (l *live) inherit(earlier *live) {
	if earlier == nil || earlier.uid != l.uid {
		return
	}
	l.matched = l.matched || earlier.matched && earlier.digest == l.digest && bytes.Equal(earlier.fields, l.fields) &&
		l.keepsSameKeys(earlier)
	l.deleting = l.deleting || earlier.deleting
	// A CRD never stops being established.
	if earlier.health.established {
		l.health.established = true
	}
}

// looksLike reports whether a pass would do and report the same for both.
func (l *live) looksLike(other *live) bool {
	return l.uid == other.uid && l.owner == other.owner && l.digest == other.digest && bytes.Equal(l.fields, other.fields) &&
		l.deleting == other.deleting && slices.Equal(l.finalizers, other.finalizers) && l.health == other.health &&
		maps.Equal(l.marks, other.marks) && l.additions == other.additions && (l.controller == nil) == (other.controller == nil) &&
		(l.id.kind != crdKind || l.health.established && l.hasSameVersions(other)) && l.keepsSameKeys(other)
}

// keepsSameKeys is false after any change to an object with kept keys, since our own fields do not show when one is removed.
func (l *live) keepsSameKeys(other *live) bool {
	return l.marks[v1.KeptKeysAnnotation] == "" || l.resourceVersion == other.resourceVersion
}

// isAlmostGone is true for an object whose deletion waits for nothing but the garbage collector.
func (l *live) isAlmostGone() bool {
	return l.deleting && !slices.ContainsFunc(l.finalizers, func(name string) bool { return name != metav1.FinalizerOrphanDependents })
}
