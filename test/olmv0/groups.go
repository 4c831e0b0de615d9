package olmv0

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// syncGroups finds each OperatorGroup's namespaces, and labels those.
func (o *OLM) syncGroups(ctx context.Context) error {
	var groups operatorsv1.OperatorGroupList
	var namespaces corev1.NamespaceList
	if err := errors.Join(o.olm.List(ctx, &groups), o.olm.List(ctx, &namespaces)); err != nil {
		return err
	}
	var err error
	wanted := map[string]labels.Set{}
	for _, group := range groups.Items {
		targets := slices.Clone(group.Spec.TargetNamespaces)
		if selector, _ := metav1.LabelSelectorAsSelector(group.Spec.Selector); len(targets) == 0 && group.Spec.Selector != nil {
			for _, namespace := range namespaces.Items {
				if selector.Matches(labels.Set(namespace.Labels)) {
					targets = append(targets, namespace.Name)
				}
			}
		} else if len(targets) == 0 {
			targets = []string{metav1.NamespaceAll}
		}
		slices.Sort(targets)
		for _, target := range targets {
			wanted[target] = labels.Merge(wanted[target], labels.Set{operatorsv1.OperatorGroupLabelPrefix + string(group.UID): ""})
		}
		if !slices.Equal(group.Status.Namespaces, targets) {
			group.Status.Namespaces, group.Status.LastUpdated = targets, new(metav1.Now())
			err = errors.Join(err, o.olm.Status().Update(ctx, &group))
		}
	}
	for _, namespace := range namespaces.Items {
		err = errors.Join(err, kube.Edit(ctx, o.olm, &namespace, func() {
			maps.DeleteFunc(namespace.Labels, func(key, _ string) bool { return operatorsv1.IsOperatorGroupLabel(key) })
			label(&namespace, wanted[namespace.Name])
		}))
	}
	return err
}

func (o *OLM) groupOf(ctx context.Context, owner *csv) (*operatorsv1.OperatorGroup, error) {
	var groups operatorsv1.OperatorGroupList
	if err := o.olm.List(ctx, &groups, client.InNamespace(owner.Namespace)); err != nil || len(groups.Items) != 1 {
		return nil, errors.Join(err, fmt.Errorf("the namespace %s has %d OperatorGroups", owner.Namespace, len(groups.Items)))
	}
	return &groups.Items[0], nil
}

// targetsOf returns nil for all namespaces.
func targetsOf(owner *csv) []string {
	return strings.FieldsFunc(owner.Annotations[operatorsv1.OperatorGroupTargetsAnnotationKey], func(r rune) bool { return r == ',' })
}

// copyCSV returns the copies in the namespaces that a CSV watches. Of all namespaces, only "default" gets one, to save time.
func (o *OLM) copyCSV(ctx context.Context, original *csv, existing []*csv) (copies []*csv, err error) {
	targets := targetsOf(original)
	if len(targets) == 0 {
		targets = []string{metav1.NamespaceDefault}
	}
	for _, namespace := range slices.DeleteFunc(targets, func(namespace string) bool { return namespace == original.Namespace }) {
		if at := slices.IndexFunc(existing, func(c *csv) bool { return c.Namespace == namespace && c.Name == original.Name }); at >= 0 {
			copies = append(copies, existing[at])
			continue
		}
		copied := &csv{ObjectMeta: named(namespace, original.Name), Spec: original.Spec}
		copied.Labels, copied.Annotations = labels.Set{v1alpha1.CopiedLabelKey: original.Namespace}, maps.Clone(original.Annotations)
		delete(copied.Annotations, operatorsv1.OperatorGroupTargetsAnnotationKey)
		if err := o.olm.Create(ctx, copied); err != nil {
			return nil, err
		}
		copied.Status.Phase, copied.Status.Reason = original.Status.Phase, v1alpha1.CSVReasonCopied
		copies, err = append(copies, copied), errors.Join(err, o.olm.Status().Update(ctx, copied))
	}
	return copies, err
}

// copyRoles carries a CSV's permissions to where it watches.
func (o *OLM) copyRoles(ctx context.Context, owner *csv, copies []*csv) (err error) {
	for _, permission := range owner.Spec.InstallStrategy.StrategySpec.Permissions {
		name, subjects := roleName(owner, permission), accounts(owner.Namespace, permission.ServiceAccountName)
		if len(targetsOf(owner)) == 0 {
			rules := append(slices.Clip(permission.Rules), rbacv1.PolicyRule{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{""}, Resources: []string{"namespaces"}})
			err = errors.Join(err, grant(ctx, o.olm, named("", name), rules, subjects, func(object metav1.Object) { label(object, permissionLabels(owner, permission)) }))
			continue
		}
		for _, copied := range copies {
			err = errors.Join(err, grant(ctx, o.olm, named(copied.Namespace, name), permission.Rules, subjects, func(object metav1.Object) {
				label(object, permissionLabels(copied, permission), labels.Set{v1alpha1.CopiedLabelKey: owner.Namespace})
				own(object, copied)
			}))
		}
	}
	return err
}

func (o *OLM) putUserRoles(ctx context.Context, owner *csv) (err error) {
	for _, owned := range owner.Spec.CustomResourceDefinitions.Owned {
		crd := kube.Metadata(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		if err := o.olm.Get(ctx, client.ObjectKey{Name: owned.Name}, crd); err != nil {
			return err
		}
		plural, group, _ := strings.Cut(owned.Name, ".")
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(owned.Kind + "." + owned.Version + "." + group)) // A hash takes every write.
		for suffix, verbs := range map[string][]string{"admin": {"*"}, "edit": {"create", "update", "patch", "delete"}, "view": {"get", "list", "watch"}, "crdview": {"get"}} {
			rule, feeds := rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: []string{plural}}, strings.TrimPrefix(suffix, "crd")
			if suffix == "crdview" {
				rule.APIGroups, rule.Resources, rule.ResourceNames = []string{apiextensionsv1.GroupName}, []string{"customresourcedefinitions"}, []string{owned.Name}
			}
			role := &rbacv1.ClusterRole{ObjectMeta: named("", owned.Name+"-"+owned.Version+"-"+suffix)}
			err = errors.Join(err, put(ctx, o.olm, role, func() {
				role.Rules = []rbacv1.PolicyRule{rule}
				role.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apiextensions.k8s.io/v1", Kind: "customresourcedefinition", Name: crd.Name, UID: crd.UID}}
				label(role, managed, labels.Set{
					"rbac.authorization.k8s.io/aggregate-to-" + feeds: "true", fmt.Sprintf("olm.opgroup.permissions/aggregate-to-%x-%s", hash.Sum64(), feeds): "true",
				})
			}))
		}
	}
	return err
}
