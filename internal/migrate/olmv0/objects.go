package olmv0

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

type metadata = *metav1.PartialObjectMetadata

// listAll lists every kind that a bundle can install and the cluster serves, once for each set of options.
func listAll(ctx context.Context, c client.Client, options func(namespaced bool) [][]client.ListOption) (found []metadata, _ error) {
	for _, kind := range revision.KnownKinds() {
		mapping, err := c.RESTMapper().RESTMapping(kind)
		if meta.IsNoMatchError(err) || kind.Kind == "ReplicaSet" || kind.Kind == "Namespace" {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, each := range options(mapping.Scope.Name() == meta.RESTScopeNameNamespace) {
			objects, err := kube.ListMetadata(ctx, c, mapping.GroupVersionKind, each...)
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, err
			}
			found = append(found, objects...)
		}
	}
	return found, nil
}

// findMarked returns what has the operator's marks. An owner reference cannot be selected by, so its whole namespace is read.
func (o operator) findMarked(ctx context.Context, c client.Client) (found []v1.ObjectIdentity, _ error) {
	objects, err := listAll(ctx, c, func(namespaced bool) [][]client.ListOption {
		byOwner := []client.ListOption{client.MatchingLabels{ownerLabel: o.csv}}
		if namespaced {
			return [][]client.ListOption{byOwner, {client.InNamespace(o.namespace)}}
		}
		return [][]client.ListOption{byOwner, {client.HasLabels{o.componentLabel()}}}
	})
	for _, object := range objects {
		if o.marks(object) {
			found = append(found, identityOf(object))
		}
	}
	return found, err
}

func identityOf(object client.Object) v1.ObjectIdentity {
	return identity(object.GetObjectKind().GroupVersionKind(), object.GetNamespace(), object.GetName())
}

func identity(kind schema.GroupVersionKind, namespace, name string) v1.ObjectIdentity {
	return v1.ObjectIdentity{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: namespace, Name: name}
}

// distinct sorts objects in rollout order, and keeps each once.
func distinct(identities []v1.ObjectIdentity) []v1.ObjectIdentity {
	return slices.Compact(slices.SortedFunc(slices.Values(identities), revision.CompareObjects))
}

// get returns nil if there is no such object.
func get(ctx context.Context, c client.Reader, id v1.ObjectIdentity) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(id.GroupVersionKind())
	err := c.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return object, nil
}

// byName returns what OLMv0 makes for an operator and gives no sure mark: the rights that come with each webhook's Service,
// and those to its OperatorCondition.
func (o operator) byName(certificates []Certificate) []v1.ObjectIdentity {
	kind := rbacv1.SchemeGroupVersion.WithKind
	found := []v1.ObjectIdentity{identity(kind("Role"), o.namespace, o.csv), identity(kind("RoleBinding"), o.namespace, o.csv)}
	for _, c := range certificates {
		found = append(found,
			v1.ObjectIdentity{APIVersion: "v1", Kind: "Secret", Namespace: o.namespace, Name: c.Theirs},
			identity(kind("Role"), o.namespace, c.Theirs), identity(kind("RoleBinding"), o.namespace, c.Theirs),
			identity(kind("ClusterRoleBinding"), "", c.Service+"-system:auth-delegator"),
			identity(kind("RoleBinding"), metav1.NamespaceSystem, c.Service+"-auth-reader"))
	}
	return found
}

// certificatesIn returns the certificates that some manifests ask for.
func certificatesIn(manifests []*unstructured.Unstructured) (found []Certificate) {
	for _, manifest := range manifests {
		if service := manifest.GetAnnotations()[v1.ServingCertForAnnotation]; service != "" {
			found = append(found, Certificate{Service: service, Theirs: service + "-cert", Ours: manifest.GetName()})
		}
	}
	return found
}

// keptPrefix is how much of a CSV's name is sure to be left in the name of a role that OLMv0 generates.
const keptPrefix = 20

// sortOut gives each live object its handling beside the extension's manifests. It leaves out those that have nothing to do with the operator.
func (o operator) sortOut(live, manifests []*unstructured.Unstructured) (saved []Saved) {
	wanted := map[v1.ObjectIdentity]bool{}
	for _, manifest := range manifests {
		wanted[identityOf(manifest)] = true
	}
	theirs := o.byName(certificatesIn(manifests))
	keepsCondition := slices.ContainsFunc(manifests, func(m *unstructured.Unstructured) bool { return m.GetKind() == conditionKind })
	for _, object := range live {
		id, isRBAC := identityOf(object), object.GroupVersionKind().Group == rbacv1.GroupName
		var handling Handling
		switch {
		case wanted[id]:
			handling = Adopted
		case isRBAC && id.Name == o.csv && keepsCondition:
			continue // OLMv0 keeps these for any OperatorCondition.
		case slices.Contains(theirs, id) && (id.Namespace == o.namespace || o.bindsOnlyOwn(object)),
			id.Kind == conditionKind && id.Name == o.csv,
			o.hasOwnerLabels(object) && (object.GetLabels()[webhookLabel] != "" || isRBAC && strings.HasPrefix(id.Name, o.csv[:min(len(o.csv), keptPrefix)])):
			handling = Superseded
		case o.marks(object):
			handling = Left
		default:
			continue
		}
		saved = append(saved, Saved{handling, object})
	}
	return saved
}

// bindsOnlyOwn is false for a binding that an operator with a Deployment of the same name has overwritten.
func (o operator) bindsOnlyOwn(binding *unstructured.Unstructured) bool {
	policy, _ := rbac.PolicyOf([]*unstructured.Unstructured{binding}) // The API server has validated it.
	return len(policy.Bindings) == 1 && !slices.ContainsFunc(policy.Bindings[0].Subjects, func(s rbacv1.Subject) bool { return s.Namespace != o.namespace })
}

// toSave returns as much of an object as an undo may write. It neither creates nor fills again what holds data.
func toSave(saved Saved) Saved {
	live, object := saved.Object, &unstructured.Unstructured{}
	if saved.Handling == Superseded || saved.Handling == Adopted && !holdsValues(live) {
		object = live.DeepCopy()
		delete(object.Object, "status")
		delete(object.Object, "metadata")
	}
	object.SetGroupVersionKind(live.GroupVersionKind())
	object.SetNamespace(live.GetNamespace())
	object.SetName(live.GetName())
	object.SetLabels(live.GetLabels())
	annotations := live.GetAnnotations()
	delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	object.SetAnnotations(annotations)
	object.SetOwnerReferences(live.GetOwnerReferences())
	return Saved{saved.Handling, object}
}

func holdsValues(object *unstructured.Unstructured) bool {
	return object.GetKind() == crdKind || guard.HoldsValues(object.GroupVersionKind().GroupKind())
}

// compareRights returns what the operator's ServiceAccounts would lose and gain.
// The right to an OperatorCondition goes with that, and the right to a certificate with its Secret's name.
func (o operator) compareRights(saved []Saved, manifests []*unstructured.Unstructured) (lost, gained []rbac.Grant, _ error) {
	var running []*unstructured.Unstructured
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
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m *unstructured.Unstructured) bool {
		rules, _, _ := unstructured.NestedSlice(m.Object, "rules")
		return slices.Contains(renamed, m.GetName()) || strings.HasSuffix(m.GetName(), "-condition") && (len(rules) == 1 || m.GetKind() == "RoleBinding")
	})
	var grants [2]rbac.Grants
	for i, objects := range [][]*unstructured.Unstructured{running, manifests} {
		policy, err := rbac.PolicyOf(objects)
		if err != nil {
			return nil, nil, err
		}
		grants[i] = policy.Grants()
	}
	foreign := func(grant rbac.Grant) bool {
		return !strings.HasPrefix(grant.Subject, rbacv1.ServiceAccountKind+" "+o.namespace+"/")
	}
	// Whoever was added to one of OLMv0's bindings loses its rights with that.
	aggregate := func(grant rbac.Grant) bool { return strings.HasPrefix(grant.Subject, "Holders") }
	lost = slices.DeleteFunc(grants[0].Without(grants[1]), aggregate)
	return lost, slices.DeleteFunc(grants[1].Without(grants[0]), foreign), nil
}

func describeGrants(grants []rbac.Grant) string {
	const shown = 3
	var parts []string
	for _, grant := range grants[:min(len(grants), shown)] {
		parts = append(parts, grant.Describe())
	}
	if len(grants) > shown {
		parts = append(parts, fmt.Sprintf("%d more", len(grants)-shown))
	}
	return strings.Join(parts, " and ")
}
