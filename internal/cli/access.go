package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbachelpers "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// A role that is limited by resourceNames allows no list. The readers here then ask for each name that the user's roles have.

const (
	extensionResource = "clusterextensions"
	revisionResource  = "clusterextensionrevisions"
)

// extensions returns those that the user may see, by name. limited is true if there may be others.
func (c *cluster) extensions(ctx context.Context) (_ []v1.ClusterExtension, limited bool, _ error) {
	var list v1.ClusterExtensionList
	refusal := c.List(ctx, &list)
	if !apierrors.IsForbidden(refusal) {
		return list.Items, false, refusal
	}
	names, err := c.grantedNames(ctx, extensionResource)
	if err != nil || len(names) == 0 {
		return nil, true, refusal
	}
	found, err := getEach[v1.ClusterExtension](ctx, c, names)
	return found, true, err
}

// revisionsOf returns those of an extension's revisions that the user may see.
func (c *cluster) revisionsOf(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
	var list v1.ClusterExtensionRevisionList
	if err := c.List(ctx, &list, client.MatchingLabels{v1.OwnerNameLabel: extension.Name}); !apierrors.IsForbidden(err) {
		return revision.NewHistory(list.Items), err
	}
	names, err := c.grantedNames(ctx, revisionResource)
	if err != nil {
		return nil, err
	}
	for _, active := range extension.Status.ActiveRevisions {
		names = append(names, active.Name) // An authorizer other than RBAC tells no names.
	}
	found, err := getEach[v1.ClusterExtensionRevision](ctx, c, slices.DeleteFunc(names, func(name string) bool {
		number, ours := strings.CutPrefix(name, extension.Name+"-")
		_, invalid := strconv.ParseUint(number, 10, 64)
		return !ours || invalid != nil
	}))
	return revision.NewHistory(found), err
}

// grantedNames returns the objects of one of Revisor's resources that the user's roles name, and allow to get.
func (c *cluster) grantedNames(ctx context.Context, resource string) (names []string, _ error) {
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceDefault}}
	if err := c.Create(ctx, review); err != nil {
		return nil, err
	}
	get := []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{v1.GroupVersion.Group}, Resources: []string{resource}}}
	for _, rule := range review.Status.ResourceRules {
		if covers, _ := rbachelpers.Covers([]rbacv1.PolicyRule{{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources}}, get); covers {
			names = append(names, rule.ResourceNames...)
		}
	}
	return names, nil
}

// getEach leaves out what is absent or forbidden.
func getEach[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Reader, names []string) ([]T, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	objects := make([]T, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		group.Go(func() error {
			if err := c.Get(ctx, client.ObjectKey{Name: name}, P(&objects[i])); !apierrors.IsForbidden(err) {
				return client.IgnoreNotFound(err)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(objects, func(object T) bool { return P(&object).GetName() == "" }), err
}

// may asks whether the user may do something to an object of one of Revisor's resources.
func (c *cluster) may(ctx context.Context, verb, resource, name string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: v1.GroupVersion.Group, Resource: resource, Name: name},
	}}
	err := c.Create(ctx, review)
	return review.Status.Allowed, err
}

// fleet returns every extension that the user may see, with its revisions.
func (c *cluster) fleet(ctx context.Context) ([]extensionState, error) {
	extensions, _, err := c.extensions(ctx)
	if err != nil {
		return nil, err
	}
	var all v1.ClusterExtensionRevisionList
	refusal := c.List(ctx, &all)
	if refusal != nil && !apierrors.IsForbidden(refusal) {
		return nil, refusal
	}
	owned := map[string][]v1.ClusterExtensionRevision{}
	for _, r := range all.Items {
		owned[r.Labels[v1.OwnerNameLabel]] = append(owned[r.Labels[v1.OwnerNameLabel]], r)
	}
	states := make([]extensionState, len(extensions))
	for i := range extensions {
		states[i] = extensionState{extension: &extensions[i], revisions: revision.NewHistory(owned[extensions[i].Name])}
		if refusal != nil {
			if states[i].revisions, err = c.revisionsOf(ctx, &extensions[i]); err != nil {
				return nil, err
			}
		}
	}
	return states, nil
}
