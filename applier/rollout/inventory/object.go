package inventory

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
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// ReleasedDigest is on an object that is kept only for its data.
const ReleasedDigest = guard.ReleasedDigest

// HookDigestPrefix begins what a hook's object has in place of a manifest's digest.
const HookDigestPrefix = "hook/"

// ID identifies an object whichever API version it is read at.
type ID struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// IDOf drops an identity's version.
func IDOf(identity v1.ObjectIdentity) ID {
	return ID{identity.GroupKind(), identity.Namespace, identity.Name}
}

// Object is the little that is kept of an object in the cluster. It never changes once it is in the inventory.
type Object struct {
	ID
	API             *kube.API
	UID             types.UID
	ResourceVersion string
	// Owner is the extension that its labels name, and OLMOwner that of an OLMv1 beside us.
	Owner, OLMOwner string
	Controller      *metav1.OwnerReference
	Deleting        bool
	Finalizers      []string
	// Digest is that of the manifest last applied, and Stamp says for which revision that was.
	Digest, Stamp string
	Fields        managed.Fields
	// LastWriter is the latest other manager to write the object.
	LastWriter string
	Health     Health
	// Marks is those of its annotations in which the engine keeps state.
	Marks map[string]string
	// Requester is the Service or Certificate for which another provider has issued a Secret.
	Requester ID
	// Rewritten is true while a rewrite's fields are not ours yet.
	Rewritten bool

	// Selector is a Service's or a workload's, and Headless is for a Service.
	Selector map[string]string
	Headless bool
	// These are a workload's. Additions is what others have put into its pods.
	PodLabels map[string]string
	Replicas  Replicas
	Additions string

	// Matched is true once Fields is known to cover the manifest with this digest.
	Matched bool
}

var markKeys = []string{
	v1.ReplacedDeploymentAnnotation, v1.OwnEntriesAnnotation, v1.KeptKeysAnnotation,
	v1.ExemptionAnnotation, v1.WithheldTTLAnnotation, v1.GoesWithClaimsAnnotation, guard.ResourcePolicyAnnotation,
}

// Observe reduces an object, or its metadata, to what the engine needs.
func Observe(api *kube.API, object metav1.Object) *Object {
	kind, annotations := api.Kind.GroupKind(), object.GetAnnotations()
	o := &Object{
		ID: ID{kind, object.GetNamespace(), object.GetName()}, API: api,
		UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(), Controller: metav1.GetControllerOf(object),
		Deleting: object.GetDeletionTimestamp() != nil, Finalizers: object.GetFinalizers(),
		Digest: annotations[v1.ManifestDigestAnnotation], Stamp: annotations[v1.WrittenForAnnotation],
		Fields: managed.Of(object), Rewritten: managed.IsRewritten(object), LastWriter: kube.RivalOf(object),
		Health: probe(kind, object),
	}
	if set := object.GetLabels(); set[v1.OwnerKindLabel] == v1.OwnerKind() {
		o.Owner = set[v1.OwnerNameLabel]
	} else if set[v1.OwnerKindLabel] == v1.ClusterExtensionKind {
		o.OLMOwner = set[v1.OwnerNameLabel]
	}
	if issuer, name := webhook.IssuerOf(object); name != "" {
		o.Requester = ID{webhook.RequestKinds[issuer].GroupKind(), o.Namespace, name}
	}
	for key, value := range annotations {
		isSharers := kind == kube.ClusterRole && strings.HasPrefix(key, v1.SharedWithAnnotationPrefix)
		if isSharers || slices.Contains(markKeys, key) {
			o.Marks = labels.Merge(o.Marks, labels.Set{key: value})
		}
	}
	body, whole := object.(*unstructured.Unstructured)
	if whole && kind == kube.Service {
		o.Selector, _, _ = unstructured.NestedStringMap(body.Object, "spec", "selector")
		o.Headless = Text(body.Object, "spec", "clusterIP") == corev1.ClusterIPNone
	} else if whole && countsPods(kind) {
		o.Selector, _, _ = unstructured.NestedStringMap(body.Object, "spec", "selector", "matchLabels")
		o.PodLabels, _, _ = unstructured.NestedStringMap(body.Object, "spec", "template", "metadata", "labels")
		o.Replicas, o.Additions = replicasOf(body), managed.PodAdditions(body)
	}
	return o
}

func countsPods(kind schema.GroupKind) bool {
	return kind == kube.Job || revision.TraitsOf(kind).Probe == revision.ProbeReplicas
}

// IsWorkload reports whether the object keeps pods running.
func (o *Object) IsWorkload() bool { return revision.TraitsOf(o.Kind).Workload }

// IsOfManifests reports whether the object was last written for a chart or for plain manifests.
func (o *Object) IsOfManifests() bool { return revision.ParseStamp(o.Stamp).IsManifests() }

// Text returns a nested string, or "".
func Text(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

// Identity names the object at the version at which it was read.
func (o *Object) Identity() v1.ObjectIdentity {
	version := o.API.Kind.GroupVersion().String()
	return v1.ObjectIdentity{APIVersion: version, Kind: o.Kind.Kind, Namespace: o.Namespace, Name: o.Name}
}

// IsHook reports whether the object was last written as a hook.
func (o *Object) IsHook() bool { return strings.HasPrefix(o.Digest, HookDigestPrefix) }

// ForGuard describes the object for a deletion. The manifest may be nil.
func (o *Object) ForGuard(manifest *unstructured.Unstructured) guard.Object {
	object := guard.Object{ObjectIdentity: o.Identity(), UID: o.UID, Resource: o.API.Resource, Manifest: manifest}
	// An OLM bundle that was made from a chart may have the annotation by accident.
	// A hook's object has no stamp, and loses its mark once it is released.
	wasHook := o.IsHook() || o.Stamp == "" && o.Digest == ReleasedDigest
	object.MarkedKeep = guard.IsMarkedKeep(o.Marks) && (o.IsOfManifests() || wasHook)
	if o.Marks[v1.GoesWithClaimsAnnotation] != "" {
		object.Needed = "its pods had a claim, whose data may need it"
	}
	if o.Kind == kube.ReplicaSet {
		object.ResourceVersion = o.ResourceVersion // A Deployment may have taken it back.
	}
	return object
}

// Sharers returns the extensions that need a ClusterRole without owning it.
func (o *Object) Sharers() (extensions []string) {
	for key := range o.Marks {
		if name, ok := strings.CutPrefix(key, v1.SharedWithAnnotationPrefix); ok && name != o.Owner {
			extensions = append(extensions, name)
		}
	}
	slices.Sort(extensions)
	return extensions
}

// inherit carries over what was learnt about an earlier state of the object and still holds.
func (o *Object) inherit(earlier *Object) {
	if earlier == nil || earlier.UID != o.UID {
		return
	}
	// Our own fields do not show when a key that we kept for others is removed.
	sameKeys := o.Marks[v1.KeptKeysAnnotation] == "" || o.ResourceVersion == earlier.ResourceVersion
	if earlier.Matched && earlier.Digest == o.Digest && bytes.Equal(earlier.Fields, o.Fields) && sameKeys {
		o.Matched = true
	}
	o.Deleting = o.Deleting || earlier.Deleting
	o.Health.Established = o.Health.Established || earlier.Health.Established // A CRD never stops being so.
}

// looksLike reports whether a pass would do and report the same for both.
func (o *Object) looksLike(other *Object) bool {
	if o.ResourceVersion != other.ResourceVersion && o.hidesChanges() {
		return false
	}
	return o.UID == other.UID && o.Owner == other.Owner && o.Digest == other.Digest && o.Health == other.Health &&
		o.Deleting == other.Deleting && o.Replicas == other.Replicas && o.Additions == other.Additions &&
		bytes.Equal(o.Fields, other.Fields) && slices.Equal(o.Finalizers, other.Finalizers) &&
		maps.Equal(o.Marks, other.Marks) && (o.Controller == nil) == (other.Controller == nil)
}

// hidesChanges is true where a pass depends on what the inventory does not keep: others' keys in a Secret or a
// ConfigMap, the status of a new CRD, or the versions of a widened one.
func (o *Object) hidesChanges() bool {
	return o.Marks[v1.KeptKeysAnnotation] != "" || o.Digest == ReleasedDigest ||
		o.Kind == kube.CRD && (!o.Health.Established || !o.Fields.Has("spec", "versions"))
}

// NeedsBody reports whether Observe needs whole objects of a kind. Of any other, only metadata is asked for.
func NeedsBody(api *kube.API) bool {
	return bodyProbes[revision.TraitsOf(api.Kind.GroupKind()).Probe] != nil || api.Kind.GroupKind() == kube.Service
}
