package olmv0

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const componentPrefix = "operators.coreos.com/"

var managed = labels.Set{"olm.managed": "true"}

func ownerLabels(owner *csv) labels.Set {
	return labels.Set{"olm.owner": owner.Name, "olm.owner.namespace": owner.Namespace, "olm.owner.kind": v1alpha1.ClusterServiceVersionKind}
}

func label(object metav1.Object, sets ...labels.Set) {
	for _, set := range sets {
		object.SetLabels(labels.Merge(object.GetLabels(), set))
	}
}

func has(object metav1.Object, set labels.Set) bool {
	return labels.SelectorFromSet(set).Matches(labels.Set(object.GetLabels()))
}

func isOwnedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(reference metav1.OwnerReference) bool { return reference.UID == owner.GetUID() })
}

// own adds a reference that neither controls nor blocks.
func own(object metav1.Object, owner *csv) {
	if label(object, managed); !isOwnedBy(object, owner) {
		object.SetOwnerReferences(append(object.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: v1alpha1.ClusterServiceVersionAPIVersion, Kind: v1alpha1.ClusterServiceVersionKind, Name: owner.Name, UID: owner.UID,
			Controller: new(false), BlockOwnerDeletion: new(false),
		}))
	}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// put creates or updates the object that has this one's name.
func put(ctx context.Context, c client.Client, object client.Object, shape func()) error {
	_, err := controllerutil.CreateOrUpdate(ctx, c, object, func() error { shape(); return nil })
	return err
}

// grant puts a role and its binding, which are cluster-wide without a namespace.
func grant(ctx context.Context, c client.Client, meta metav1.ObjectMeta, rules []rbacv1.PolicyRule, subjects []rbacv1.Subject, mark func(metav1.Object)) error {
	if meta.Namespace == "" {
		role := &rbacv1.ClusterRole{ObjectMeta: meta}
		return errors.Join(put(ctx, c, role, func() { role.Rules = rules; mark(role) }), bind(ctx, c, meta, "ClusterRole", meta.Name, subjects, mark))
	}
	role := &rbacv1.Role{ObjectMeta: meta}
	return errors.Join(put(ctx, c, role, func() { role.Rules = rules; mark(role) }), bind(ctx, c, meta, "Role", meta.Name, subjects, mark))
}

func bind(ctx context.Context, c client.Client, meta metav1.ObjectMeta, kind, role string, subjects []rbacv1.Subject, mark func(metav1.Object)) error {
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role}
	if meta.Namespace == "" {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta}
		return put(ctx, c, binding, func() { binding.RoleRef, binding.Subjects = ref, subjects; mark(binding) })
	}
	binding := &rbacv1.RoleBinding{ObjectMeta: meta}
	return put(ctx, c, binding, func() { binding.RoleRef, binding.Subjects = ref, subjects; mark(binding) })
}

func accounts(namespace string, names ...string) (subjects []rbacv1.Subject) {
	for _, name := range names {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name})
	}
	return subjects
}

func hashOf(value any) string {
	hash := sha256.New224()
	_ = json.NewEncoder(hash).Encode(value) // API types always encode.
	return new(big.Int).SetBytes(hash.Sum(nil)).Text(62)
}

func hashedName(prefix string, value any) string {
	hash := hashOf(value)
	if len(prefix)+len(hash) > 63 {
		prefix = prefix[:62-len(hash)]
	}
	return prefix + "-" + hash
}

func componentLabel(pkg, namespace string) string {
	name := pkg + "." + namespace
	return componentPrefix + strings.TrimRight(name[:min(len(name), 63)], ".-")
}

var componentKinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("Deployment"), corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("Secret"),
	corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	rbacv1.SchemeGroupVersion.WithKind("Role"), rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
	apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), {Group: operatorsv1.GroupVersion.Group, Version: "v2", Kind: "OperatorCondition"},
}

// syncComponents spreads each CSV's component label, and keeps an Operator for as long as anything has that.
func (o *OLM) syncComponents(ctx context.Context) error {
	originals, _, err := o.listCSVs(ctx)
	for _, kind := range componentKinds {
		objects, listErr := kube.ListMetadata(ctx, o.olm, kind, client.MatchingLabels(managed))
		err = errors.Join(err, listErr)
		for _, object := range objects {
			err = errors.Join(err, client.IgnoreNotFound(kube.Edit(ctx, o.olm, object, func() {
				for _, owner := range originals {
					if isOwnedBy(object, owner) || has(object, ownerLabels(owner)) || kind.Kind == "CustomResourceDefinition" && owner.OwnsCRD(object.Name) {
						label(object, componentsOf(owner))
					}
				}
			})))
			for key := range componentsOf(object) {
				if kind.Kind == "Deployment" || kind.Kind == "CustomResourceDefinition" || kind.Kind == "ServiceAccount" {
					err = errors.Join(err, put(ctx, o.olm, &operatorsv1.Operator{ObjectMeta: named("", strings.TrimPrefix(key, componentPrefix))}, func() {}))
				}
			}
		}
	}
	return err
}

func componentsOf(object metav1.Object) labels.Set {
	found := labels.Set{}
	for key := range object.GetLabels() {
		if strings.HasPrefix(key, componentPrefix) {
			found[key] = ""
		}
	}
	return found
}
