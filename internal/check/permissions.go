package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// CodePermissionsMissing is for an extension whose service account may not do all that is needed.
const CodePermissionsMissing v1.FindingCode = "PermissionsMissing"

// checkPermissions returns a fault that lists all that the extension's account lacks, or nil.
func (g Checker) checkPermissions(ctx context.Context, review rollout.Review, forCRDs []rbacv1.PolicyRule) (*v1.Finding, error) {
	account := Account{review.Extension.Spec.Namespace, review.Extension.Spec.ServiceAccount.Name}
	manifests := make([]*unstructured.Unstructured, len(review.Writes))
	for i, write := range review.Writes {
		manifests[i] = write.Manifest
	}
	policy, err := rbac.PolicyOf(manifests)
	if err != nil {
		return &v1.Finding{Code: CodeInvalidManifest, Cause: err.Error()}, nil //nolint:nilerr // No retry cures a malformed manifest.
	}
	// Unchanged objects count too: the account must be able to repair and to uninstall what it starts.
	needs := writeNeeds(review.Objects, review.Removals)
	needs.Add("", forCRDs...)
	missing, err := g.missingRules(ctx, account, needs, policy)
	if err != nil {
		return nil, fmt.Errorf("checking the permissions of %s: %w", account, err)
	}
	if len(missing) == 0 {
		return nil, nil
	}
	cause := fmt.Sprintf("%s lacks these permissions (revisor rbac prints RBAC that is enough):\n  %s",
		account, strings.Join(missing.Describe(), "\n  "))
	return &v1.Finding{Code: CodePermissionsMissing, Cause: cause}, nil
}

func (g Checker) missingRules(ctx context.Context, account Account, needs rbac.Rules, policy rbac.Policy) (rbac.Rules, error) {
	boundRoles := map[rbac.RoleID]rbac.Role{}
	for _, binding := range policy.Bindings {
		if _, written := policy.Roles[binding.Role]; !written {
			if err := g.readRole(ctx, binding.Role, boundRoles); err != nil {
				return nil, err
			}
		}
	}
	held, err := g.heldRules(ctx, account, needs.Namespaces())
	if err != nil {
		return nil, err
	}
	missing := rbac.Rules{}
	for namespace, rules := range needs.Without(held) {
		for _, rule := range rules {
			allowed, err := g.allowed(ctx, account, namespace, rule)
			if err != nil {
				return nil, err
			}
			if !allowed {
				missing.Add(namespace, rule)
			}
		}
	}
	for _, grant := range grantsOf(policy, boundRoles) {
		if held.Covers(grant.namespace, grant.bypass) || held.Covers(grant.namespace, grant.rules...) {
			continue
		}
		allowed, err := g.allowed(ctx, account, grant.namespace, grant.bypass)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing.Add(grant.namespace, grant.least()...)
		}
	}
	return missing.Without(held), nil
}

// heldRules gathers the account's rules from RBAC objects, as the API server does to prevent escalation.
func (g Checker) heldRules(ctx context.Context, account Account, namespaces []string) (rbac.Rules, error) {
	var bindings []rbac.Binding
	var clusterWide rbacv1.ClusterRoleBindingList
	if err := g.client.List(ctx, &clusterWide); err != nil {
		return nil, err
	}
	for _, b := range clusterWide.Items {
		bindings = append(bindings, rbac.NewBinding("", b.Name, b.RoleRef, b.Subjects))
	}
	for _, namespace := range namespaces {
		if namespace == "" {
			continue
		}
		var local rbacv1.RoleBindingList
		if err := g.client.List(ctx, &local, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for _, b := range local.Items {
			bindings = append(bindings, rbac.NewBinding(namespace, b.Name, b.RoleRef, b.Subjects))
		}
	}
	held, roles := rbac.Rules{}, map[rbac.RoleID]rbac.Role{}
	for _, binding := range bindings {
		if !slices.ContainsFunc(binding.Subjects, account.is) {
			continue
		}
		if err := g.readRole(ctx, binding.Role, roles); err != nil {
			return nil, err
		}
		held.Add(binding.Namespace, roles[binding.Role].Rules...)
	}
	return held, nil
}

// readRole adds a role to known, if it exists.
func (g Checker) readRole(ctx context.Context, id rbac.RoleID, known map[rbac.RoleID]rbac.Role) error {
	if _, ok := known[id]; ok {
		return nil
	}
	var role rbacv1.Role
	var clusterRole rbacv1.ClusterRole
	var into client.Object = &role
	if id.Namespace == "" {
		into = &clusterRole
	}
	if err := g.client.Get(ctx, client.ObjectKey(id), into); err != nil {
		return client.IgnoreNotFound(err)
	}
	known[id] = rbac.Role{Rules: append(role.Rules, clusterRole.Rules...)}
	return nil
}

// allowed asks the API server about one verb on one name or on all, since an authorizer other than RBAC may allow it.
func (g Checker) allowed(ctx context.Context, account Account, namespace string, rule rbacv1.PolicyRule) (bool, error) {
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: account.username(), Groups: account.groups(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0],
			Resource: resource, Subresource: subresource, Name: strings.Join(rule.ResourceNames, ""),
		},
	}}
	err := g.client.Create(ctx, question)
	if g.deniesReader(err) {
		return false, nil // RBAC's word stands.
	}
	return question.Status.Allowed, err
}

func (a Account) username() string { return serviceaccount.MakeUsername(a.Namespace, a.Name) }

func (a Account) groups() []string {
	return append(serviceaccount.MakeGroupNames(a.Namespace), user.AllAuthenticated)
}

func (a Account) is(subject rbacv1.Subject) bool {
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		return subject.Namespace == a.Namespace && subject.Name == a.Name
	case rbacv1.UserKind:
		return subject.Name == a.username()
	case rbacv1.GroupKind:
		return slices.Contains(a.groups(), subject.Name)
	}
	return false
}
