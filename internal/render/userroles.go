package render

import (
	"fmt"
	"hash/fnv"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// addUserRoles adds OLMv0's roles for each owned CRD, under its names, so that bindings to them keep working.
func (in *installation) addUserRoles() {
	for _, owned := range in.bundle.CSV.Spec.CRDs.Owned {
		isOwned := func(o bundle.Object) bool { return o.Kind == bundle.KindCRD && o.Name == owned.Name }
		at := slices.IndexFunc(in.bundle.Objects, isOwned)
		if !in.UserRoles || at < 0 {
			continue
		}
		crd := in.bundle.Objects[at].CRD()
		if owned.Version != "" {
			in.addRolesOfVersion(owned.Name, owned.Version, crd)
			continue
		}
		for _, version := range crd.Versions {
			if version.Served {
				in.addRolesOfVersion(owned.Name, version.Name, crd)
			}
		}
	}
}

func (in *installation) addRolesOfVersion(crd, version string, api bundle.CRD) {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%s.%s.%s", api.Names.Kind, version, api.Group) // A hash takes every write.
	role := func(suffix, aggregate string, rule rbacv1.PolicyRule) {
		in.add(&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: crd + "-" + version + "-" + suffix, Labels: map[string]string{
				"rbac.authorization.k8s.io/aggregate-to-" + aggregate: "true",
				// This one feeds the roles of an OperatorGroup.
				fmt.Sprintf("olm.opgroup.permissions/aggregate-to-%x-%s", hash.Sum64(), aggregate): "true",
			}},
			Rules: []rbacv1.PolicyRule{rule},
		})
	}
	role("admin", "admin", allow(rbacv1.VerbAll, api.Group, api.Names.Plural))
	role("edit", "edit", allow("create update patch delete", api.Group, api.Names.Plural))
	role("view", "view", allow("get list watch", api.Group, api.Names.Plural))
	role("crdview", "view", allow("get", apiextensionsv1.GroupName, "customresourcedefinitions", crd))
}
