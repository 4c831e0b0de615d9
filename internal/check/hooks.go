package check

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/revision"
)

// mayDelete returns the first of some objects that a hook's pods have the right to delete, or nil.
// That counts the roles and bindings among the other hooks, which do not exist yet.
func (ch Checker) mayDelete(
	ctx context.Context, hook *unstructured.Unstructured, hooks []*unstructured.Unstructured, objects []guard.Object,
) (*guard.Object, error) {
	name, _, _ := unstructured.NestedString(revision.PodTemplate(hook), "spec", "serviceAccountName")
	older, _, _ := unstructured.NestedString(revision.PodTemplate(hook), "spec", "serviceAccount")
	account := Account{hook.GetNamespace(), cmp.Or(name, older, rbac.DefaultAccount)}
	brought, err := rbac.PolicyOf(hooks)
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, object := range objects {
		namespaces = append(namespaces, object.Namespace)
	}
	cluster, err := ch.policyIn(ctx, slices.Compact(slices.Sorted(slices.Values(namespaces))))
	if err != nil {
		return nil, err
	}
	held := rbac.Rules{}
	for _, binding := range slices.Concat(brought.Bindings, cluster.Bindings) {
		if slices.ContainsFunc(binding.Subjects, account.is) {
			held.Add(binding.Namespace, slices.Concat(brought.Roles[binding.Role].Rules, cluster.Roles[binding.Role].Rules)...)
		}
	}
	for i, object := range objects {
		for _, verb := range []string{"delete", "deletecollection"} {
			rule := namedRule(object.Resource.Group, object.Resource.Resource, object.Name, verb)
			if held.Covers(object.Namespace, rule) {
				return &objects[i], nil
			}
			// An authorizer other than RBAC may allow it.
			if allowed, err := ch.allowed(ctx, account, object.Namespace, rule); allowed || err != nil {
				return &objects[i], err
			}
		}
	}
	return nil, nil
}
