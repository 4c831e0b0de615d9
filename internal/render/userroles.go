package render

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// servedAPI is what user roles need to know of a CRD.
type servedAPI struct {
	Group    string
	Names    struct{ Plural, Kind string }
	Versions []struct {
		Name   string
		Served bool
	}
}

// generateUserRoles returns OLMv0's roles for each owned CRD, under its names, so that bindings to them keep working.
func generateUserRoles(in *installation) ([]object, error) {
	if !in.UserRoles {
		return nil, nil
	}
	var roles []object
	for _, owned := range in.bundle.CSV.Spec.CRDs.Owned {
		at := slices.IndexFunc(in.bundle.Objects, func(o bundle.Object) bool { return o.Kind == bundle.KindCRD && o.Name == owned.Name })
		if at < 0 {
			return nil, fmt.Errorf("the owned CRD %q is not in the bundle", owned.Name)
		}
		var crd struct{ Spec servedAPI }
		if err := json.Unmarshal(in.bundle.Objects[at].JSON, &crd); err != nil {
			return nil, fmt.Errorf("%s %s: %w", bundle.KindCRD, owned.Name, err)
		}
		if owned.Version != "" {
			roles = append(roles, userRoles(owned.Name, owned.Version, crd.Spec)...)
			continue
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				roles = append(roles, userRoles(owned.Name, version.Name, crd.Spec)...)
			}
		}
	}
	return roles, nil
}

func userRoles(crd, version string, api servedAPI) []object {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%s.%s.%s", api.Names.Kind, version, api.Group) // A hash takes every write.
	role := func(suffix, aggregate string, rule rbacv1.PolicyRule) object {
		return &rbacv1.ClusterRole{
			TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "ClusterRole"),
			ObjectMeta: metav1.ObjectMeta{Name: crd + "-" + version + "-" + suffix, Labels: map[string]string{
				"rbac.authorization.k8s.io/aggregate-to-" + aggregate: "true",
				// This one feeds the roles of an OperatorGroup.
				fmt.Sprintf("olm.opgroup.permissions/aggregate-to-%x-%s", hash.Sum64(), aggregate): "true",
			}},
			Rules: []rbacv1.PolicyRule{rule},
		}
	}
	may := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{api.Group}, Resources: []string{api.Names.Plural}}
	}
	return []object{
		role("admin", "admin", may(rbacv1.VerbAll)),
		role("edit", "edit", may("create", "update", "patch", "delete")),
		role("view", "view", may("get", "list", "watch")),
		role("crdview", "view", rbacv1.PolicyRule{
			Verbs: []string{"get"}, APIGroups: []string{apiextensionsv1.GroupName},
			Resources: []string{"customresourcedefinitions"}, ResourceNames: []string{crd},
		}),
	}
}
