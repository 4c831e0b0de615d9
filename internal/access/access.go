// Package access reads and edits Revisor's objects for a command, with whatever rights its user has.
// A role that is limited by resourceNames allows no list, so the readers then ask for each name in the user's roles.
package access

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	rbachelpers "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	extensionResource = "clusterextensions"
	revisionResource  = "clusterextensionrevisions"

	// FieldOwner owns the fields that commands set. It differs from the controller's field manager.
	FieldOwner = client.FieldOwner("revisor-cli")
)

// Client is a user's connection to the API server.
type Client struct {
	client.WithWatch
	Config *rest.Config
}

// Extension returns one extension with its revisions.
func (c Client) Extension(ctx context.Context, name string) (*v1.ClusterExtension, revision.History, error) {
	extension := &v1.ClusterExtension{}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, extension); err != nil {
		return nil, nil, err
	}
	history, err := c.Revisions(ctx, extension)
	return extension, history, err
}

// Edit patches the fields that change sets, and reports whether there were any.
func (c Client) Edit(ctx context.Context, extension *v1.ClusterExtension, change func(*v1.ClusterExtensionSpec)) (bool, error) {
	before := extension.DeepCopy()
	change(&extension.Spec)
	if equality.Semantic.DeepEqual(before.Spec, extension.Spec) {
		return false, nil
	}
	if extension.DeletionTimestamp != nil && before.Spec.Uninstall == extension.Spec.Uninstall &&
		before.Spec.Rollout.Paused == extension.Spec.Rollout.Paused {
		return false, fmt.Errorf("%s is being uninstalled, and takes no change", extension.Name)
	}
	if config := extension.Spec.Config; config != nil && config.Inline != nil &&
		bytes.Contains(config.Inline.Raw, []byte("null")) && !equality.Semantic.DeepEqual(config, before.Spec.Config) {
		return true, c.replaceSpec(ctx, extension)
	}
	// The UID goes into the patch, so that it cannot land on another extension of the same name.
	before.UID = ""
	return true, c.Patch(ctx, extension, client.MergeFrom(before), FieldOwner)
}

// replaceSpec is for a config with a null, which takes a default out of a chart's values. A merge patch would drop it.
func (c Client) replaceSpec(ctx context.Context, extension *v1.ClusterExtension) error {
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": extension.UID},
		{"op": "test", "path": "/metadata/generation", "value": extension.Generation},
		{"op": "replace", "path": "/spec", "value": extension.Spec},
	})
	if err != nil {
		return err
	}
	return c.Patch(ctx, extension, client.RawPatch(types.JSONPatchType, patch), FieldOwner)
}

// Catalogs returns every catalog, or those that are named, with the indexes that the controller keeps in the cluster.
// So a command needs no registry for them. If search is not empty, they have only the packages that it may match.
func (c Client) Catalogs(ctx context.Context, search string, names ...string) (all []catalog.Listed, _ error) {
	var list v1.ClusterCatalogList
	err := c.List(ctx, &list)
	for i := range list.Items {
		listed := catalog.Listed{ClusterCatalog: &list.Items[i]}
		if len(names) == 0 || slices.Contains(names, listed.Name) {
			listed.Index, _, listed.Problem = store.Fetch(ctx, c, listed.ClusterCatalog, search)
			all = append(all, listed)
		}
	}
	return all, err
}

// Extensions returns those that the user may see, by name. limited is true if there may be others.
func (c Client) Extensions(ctx context.Context) (_ []v1.ClusterExtension, limited bool, _ error) {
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

// Revisions returns those of an extension's revisions that the user may see.
func (c Client) Revisions(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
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
func (c Client) grantedNames(ctx context.Context, resource string) (names []string, _ error) {
	review := &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceDefault},
	}
	if err := c.Create(ctx, review); err != nil {
		return nil, err
	}
	get := []rbacv1.PolicyRule{{
		Verbs: []string{"get"}, APIGroups: []string{v1.GroupVersion.Group}, Resources: []string{resource},
	}}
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

// May asks whether the user may do something to an object of one of Revisor's resources.
func (c Client) May(ctx context.Context, verb, resource, name string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: v1.GroupVersion.Group, Resource: resource, Name: name,
		},
	}}
	err := c.Create(ctx, review)
	return review.Status.Allowed, err
}

// Histories returns every extension's revisions, by its name. It needs the right to list them.
func (c Client) Histories(ctx context.Context) (map[string]revision.History, error) {
	var all v1.ClusterExtensionRevisionList
	err := c.List(ctx, &all)
	histories := map[string]revision.History{}
	for _, rev := range revision.NewHistory(all.Items) {
		owner := rev.Labels[v1.OwnerNameLabel]
		histories[owner] = append(histories[owner], rev)
	}
	return histories, err
}

// Fleet returns every extension that the user may see, and their revisions by their names.
func (c Client) Fleet(ctx context.Context) ([]v1.ClusterExtension, map[string]revision.History, error) {
	extensions, _, err := c.Extensions(ctx)
	if err != nil {
		return nil, nil, err
	}
	histories, err := c.Histories(ctx)
	if !apierrors.IsForbidden(err) {
		return extensions, histories, err
	}
	for i := range extensions {
		if histories[extensions[i].Name], err = c.Revisions(ctx, &extensions[i]); err != nil {
			return nil, nil, err
		}
	}
	return extensions, histories, nil
}
