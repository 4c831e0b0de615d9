package olmv0

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/revision"
)

type (
	object   = unstructured.Unstructured
	metadata = *metav1.PartialObjectMetadata
)

// listAll lists every kind that a bundle can install and the cluster serves.
func listAll(ctx context.Context, c client.Client, options ...client.ListOption) ([]metadata, error) {
	kinds := slices.DeleteFunc(revision.KnownKinds(), func(kind schema.GroupKind) bool {
		return kind.Kind == "ReplicaSet" || kind.Kind == "Namespace"
	})
	return migrate.ListKinds(ctx, c, kinds, options...)
}

// findMarked returns what has the operator's marks. An owner reference cannot be selected by, so its whole namespace
// is read, with what is in none.
func (o operator) findMarked(ctx context.Context, c client.Client) (found []v1.ObjectIdentity, _ error) {
	near, nearErr := listAll(ctx, c, client.InNamespace(o.namespace))
	copies, err := listAll(ctx, c, client.MatchingLabels{ownerLabel: o.csv})
	for _, candidate := range slices.Concat(near, copies) {
		if o.marks(candidate) {
			found = append(found, move.IdentityOf(candidate))
		}
	}
	return found, cmp.Or(nearErr, err)
}

func identity(kind schema.GroupVersionKind, namespace, name string) v1.ObjectIdentity {
	return kube.IdentityOf(kind, &metav1.ObjectMeta{Namespace: namespace, Name: name})
}

// distinct sorts objects in rollout order, and keeps each once.
func distinct(identities []v1.ObjectIdentity) []v1.ObjectIdentity {
	return slices.Compact(slices.SortedFunc(slices.Values(identities), revision.CompareObjects))
}

func asMap(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func asList(value any) []any {
	items, _ := value.([]any)
	return items
}

// field returns nil for one that is absent.
func field(of *object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(of.Object, path...)
	return value
}

func text(of *object, path ...string) string {
	value, _ := field(of, path...).(string)
	return value
}

func set(in *object, value any, path ...string) {
	_ = unstructured.SetNestedField(in.Object, value, path...) // The kind's schema has only maps on the way.
}

// byName returns what OLMv0 makes for an operator and gives no sure mark: the rights that come with each webhook's
// Service, and those to its OperatorCondition.
func (o operator) byName(certificates []Certificate) []v1.ObjectIdentity {
	kind := rbacv1.SchemeGroupVersion.WithKind
	role, binding := kind("Role"), kind("RoleBinding")
	found := []v1.ObjectIdentity{identity(role, o.namespace, o.csv), identity(binding, o.namespace, o.csv)}
	for _, c := range certificates {
		found = append(found, identity(secretType, o.namespace, c.Theirs),
			identity(role, o.namespace, c.Theirs), identity(binding, o.namespace, c.Theirs),
			identity(kind("ClusterRoleBinding"), "", c.Service+"-system:auth-delegator"),
			identity(binding, metav1.NamespaceSystem, c.Service+"-auth-reader"))
	}
	return found
}

// certificatesIn returns the certificates that some manifests ask for.
func certificatesIn(manifests []*object) (found []Certificate) {
	for _, manifest := range manifests {
		if service := manifest.GetAnnotations()[v1.ServingCertForAnnotation]; service != "" {
			found = append(found, Certificate{Service: service, Theirs: service + "-cert", Ours: manifest.GetName()})
		}
	}
	return found
}

// keptPrefix is how much of a CSV's name is sure to be left in the name of a role that OLMv0 generates.
const keptPrefix = 20

// handlingOf says what a move does with a live object, or is "" for one that has nothing to do with the operator.
func (o operator) handlingOf(live *object, manifests []*object) Handling {
	isWanted := func(id v1.ObjectIdentity) bool {
		return slices.ContainsFunc(manifests, func(manifest *object) bool { return move.IdentityOf(manifest) == id })
	}
	id, isRBAC := move.IdentityOf(live), live.GroupVersionKind().Group == rbacv1.GroupName
	isGenerated := isRBAC && strings.HasPrefix(id.Name, o.csv[:min(len(o.csv), keptPrefix)])
	switch {
	case isWanted(id):
		return Adopted
	case isRBAC && id.Name == o.csv && isWanted(o.condition()):
		return "" // OLMv0 keeps these for any OperatorCondition.
	case slices.Contains(o.byName(certificatesIn(manifests)), id) && (id.Namespace == o.namespace || o.bindsOnlyOwn(live)),
		id.Kind == conditionKind && id.Name == o.csv,
		o.hasOwnerLabels(live) && (live.GetLabels()[webhookLabel] != "" || isGenerated):
		return Superseded
	case o.marks(live):
		return Left
	}
	return ""
}

// bindsOnlyOwn is false for a binding that an operator with a Deployment of the same name has overwritten.
func (o operator) bindsOnlyOwn(binding *object) bool {
	policy, _ := rbac.PolicyOf([]*object{binding}) // The API server has validated it.
	isForeign := func(s rbacv1.Subject) bool { return s.Namespace != o.namespace }
	return len(policy.Bindings) == 1 && !slices.ContainsFunc(policy.Bindings[0].Subjects, isForeign)
}

// headOf returns an object with no content, and with the metadata that one may create it with.
func headOf(whole client.Object) *object {
	head := &object{}
	head.SetGroupVersionKind(whole.GetObjectKind().GroupVersionKind())
	head.SetNamespace(whole.GetNamespace())
	head.SetName(whole.GetName())
	head.SetLabels(whole.GetLabels())
	head.SetAnnotations(whole.GetAnnotations())
	head.SetOwnerReferences(whole.GetOwnerReferences())
	return head
}

// toSave returns as much of an object as an undo may write. It neither creates nor fills again what holds data.
func toSave(saved Saved) Saved {
	kept := headOf(saved.Object)
	delete(asMap(field(kept, "metadata", "annotations")), corev1.LastAppliedConfigAnnotation)
	if saved.Handling == Superseded || saved.Handling == Adopted && !holdsValues(saved.Object) {
		whole := saved.Object.DeepCopy().Object
		delete(whole, "status")
		delete(whole, "metadata")
		maps.Copy(kept.Object, whole)
	}
	return Saved{saved.Handling, kept}
}

func holdsValues(of *object) bool {
	return of.GetKind() == crdKind || guard.HoldsValues(of.GroupVersionKind().GroupKind())
}

// compareRights returns what the operator's ServiceAccounts would lose and gain.
// The right to an OperatorCondition goes with that, and the right to a certificate with its Secret's name.
func (o operator) compareRights(saved []Saved, manifests []*object) (lost, gained []rbac.Grant, _ error) {
	var running []*object
	var renamed []string
	for _, c := range certificatesIn(manifests) {
		if c.Theirs != c.Ours {
			renamed = append(renamed, c.Theirs, c.Ours+"-reader")
		}
	}
	for _, s := range saved {
		if name := s.Object.GetName(); s.Handling != Left && name != o.csv && !slices.Contains(renamed, name) {
			running = append(running, s.Object)
		}
	}
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m *object) bool {
		isOneRight := len(asList(m.Object["rules"])) == 1 || m.GetKind() == "RoleBinding"
		return slices.Contains(renamed, m.GetName()) || strings.HasSuffix(m.GetName(), "-condition") && isOneRight
	})
	theirs, theirErr := rbac.PolicyOf(running)
	ours, err := rbac.PolicyOf(manifests)
	before, after := theirs.Grants(), ours.Grants()
	foreign := func(grant rbac.Grant) bool {
		return !strings.HasPrefix(grant.Subject, rbacv1.ServiceAccountKind+" "+o.namespace+"/")
	}
	// Whoever was added to one of OLMv0's bindings loses its rights with that.
	aggregate := func(grant rbac.Grant) bool { return strings.HasPrefix(grant.Subject, "Holders") }
	lost = slices.DeleteFunc(before.Without(after), aggregate)
	return lost, slices.DeleteFunc(after.Without(before), foreign), cmp.Or(theirErr, err)
}

func describeGrants(grants []rbac.Grant) string { return move.FirstOf(grants, 3, " and ") }
