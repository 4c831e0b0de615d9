package check

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/revision"
)

// gainedPermissions compares what each subject may do, whether the bundle or the cluster binds it.
func gainedPermissions(from, to Release) (risks []string, _ error) {
	old, oldErr := rbac.PolicyOf(from.Objects)
	next, err := rbac.PolicyOf(to.Objects)
	if err := cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	var cluster rbac.Policy
	if from.Cluster != nil {
		// Only a user's preview can be forbidden to read this. It goes on with what it got.
		cluster, err = from.Cluster.Policy()
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	others := cluster.Without(old).Without(next)
	before, after := old.GrantsBeside(others), next.GrantsBeside(others)
	for _, subject := range slices.Sorted(maps.Keys(after)) {
		gained := after[subject].Without(before[subject])
		if slices.Contains(next.Accounts, subject) && !slices.Contains(old.Accounts, subject) {
			// A new account may stand in for one of its namespace that has lost every right. It is then only renamed.
			for _, former := range slices.Sorted(maps.Keys(before)) {
				_, stays := after[former]
				over := after[subject].Without(before[former])
				if !stays && path.Dir(former) == path.Dir(subject) && len(over) < len(gained) {
					gained = over
				}
			}
		}
		var found summary
		for _, grant := range gained {
			if grant.Rule == nil || !to.isOnlyForItsCondition(*grant.Rule) {
				found.add(grant.String())
			}
		}
		if found.count > 0 {
			risks = append(risks, fmt.Sprintf("new permissions for %s: %s", subject, &found))
		}
	}
	for _, account := range sets.List(to.usedAccounts().Difference(from.usedAccounts())) {
		if slices.Contains(old.Accounts, account) || !slices.Contains(next.Accounts, account) {
			risks = append(risks, fmt.Sprintf("acts as %s, with whatever permissions that has already", account))
		}
	}
	return risks, nil
}

// isOnlyForItsCondition reports whether a rule names just the release's OperatorCondition, whose name changes with
// each version.
func (r Release) isOnlyForItsCondition(rule rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(r.Objects, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "OperatorCondition" &&
			slices.Equal(rule.APIGroups, []string{object.GroupVersionKind().Group}) &&
			slices.Equal(rule.Resources, []string{"operatorconditions"}) &&
			slices.Equal(rule.ResourceNames, []string{object.GetName()})
	})
}

// usedAccounts returns the ServiceAccounts that a release's pods run as, or whose tokens its Secrets ask for.
func (r Release) usedAccounts() sets.Set[string] {
	accounts := sets.New[string]()
	for _, object := range r.Objects {
		if pod := revision.PodTemplate(object); pod != nil {
			name, _, _ := unstructured.NestedString(pod, "spec", "serviceAccountName")
			deprecated, _, _ := unstructured.NestedString(pod, "spec", "serviceAccount")
			accounts.Insert(Account{object.GetNamespace(), cmp.Or(name, deprecated, rbac.DefaultAccount)}.String())
		}
		if name := object.GetAnnotations()[corev1.ServiceAccountNameKey]; name != "" && object.GetKind() == "Secret" {
			accounts.Insert(Account{object.GetNamespace(), name}.String())
		}
	}
	return accounts
}
