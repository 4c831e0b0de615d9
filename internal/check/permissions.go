package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/revision"
)

// CodePermissionsMissing is for an extension whose service account may not do all that is needed.
const CodePermissionsMissing v1.FindingCode = "PermissionsMissing"

// checkPermissions returns a fault that lists all that the extension's account lacks, or nil.
func (ch Checker) checkPermissions(
	ctx context.Context, review rollout.Review, forCRDs []rbacv1.PolicyRule,
) (*v1.Finding, error) {
	account := Account{review.Extension.Spec.Namespace, review.Extension.Spec.ServiceAccount.Name}
	manifests := make([]*unstructured.Unstructured, len(review.Writes))
	for i, write := range review.Writes {
		manifests[i] = write.Manifest
	}
	objects := slices.Clone(review.Objects)
	for _, hook := range review.Revision.Spec.Hooks {
		manifest, err := applier.Manifest(ctx, ch.store, hook.Manifest)
		if err != nil {
			return nil, err
		}
		manifests, objects = append(manifests, manifest), append(objects, revision.IdentityOf(manifest))
	}
	policy, err := rbac.PolicyOf(manifests)
	if err != nil {
		return &v1.Finding{Code: CodeInvalidManifest, Cause: err.Error()}, nil //nolint:nilerr // No retry cures it.
	}
	// Unchanged objects count too: the account must be able to repair and to uninstall what it starts.
	known := pluralsOf(manifests)
	maps.Copy(known, review.Resources)
	needs := writeNeeds(objects, review.Removals, known)
	needs.Add("", forCRDs...)
	missing, err := ch.missingRules(ctx, account, needs, policy)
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

func (ch Checker) missingRules(
	ctx context.Context, account Account, needs rbac.Rules, policy rbac.Policy,
) (rbac.Rules, error) {
	cluster, err := ch.policyIn(ctx, needs.Namespaces())
	if err != nil {
		return nil, err
	}
	// The API server prevents escalation by what RBAC objects give, whatever other authorizers allow.
	held := rbac.Rules{}
	for _, binding := range cluster.Bindings {
		if slices.ContainsFunc(binding.Subjects, account.is) {
			held.Add(binding.Namespace, cluster.Roles[binding.Role].Rules...)
		}
	}
	missing := rbac.Rules{}
	for namespace, rules := range needs.Without(held) {
		for _, rule := range rules {
			allowed, err := ch.allowed(ctx, account, namespace, rule)
			if err != nil {
				return nil, err
			}
			if !allowed {
				missing.Add(namespace, rule)
			}
		}
	}
	for _, grant := range grantsOf(policy, cluster.Roles) {
		if held.Covers(grant.namespace, grant.bypass) || held.Covers(grant.namespace, grant.rules...) {
			continue
		}
		allowed, err := ch.allowed(ctx, account, grant.namespace, grant.bypass)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing.Add(grant.namespace, grant.least()...)
		}
	}
	return missing.Without(held), nil
}

// policyIn reads the roles and bindings that apply in some namespaces.
func (ch Checker) policyIn(ctx context.Context, namespaces []string) (policy rbac.Policy, _ error) {
	err := readPolicy(ctx, ch.pager, &policy, "ClusterRole", "ClusterRoleBinding")
	for _, namespace := range namespaces {
		if err == nil && namespace != "" {
			err = readPolicy(ctx, ch.pager.In(namespace), &policy, "Role", "RoleBinding")
		}
	}
	return policy, err
}

// allowed asks the API server about one verb on one name or on all, since an authorizer other than RBAC may allow it.
func (ch Checker) allowed(
	ctx context.Context, account Account, namespace string, rule rbacv1.PolicyRule,
) (bool, error) {
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: account.username(), Groups: account.groups(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0],
			Resource: resource, Subresource: subresource, Name: strings.Join(rule.ResourceNames, ""),
		},
	}}
	err := ch.client.Create(ctx, question)
	if ch.deniesReader(err) {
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
