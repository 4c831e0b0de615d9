package diff

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// findRenames pairs each new role with a vanished one that had the same subjects and the closest rules, and their
// bindings likewise. Generated roles and bindings share a name, which changes with every version and every rule.
func findRenames(before, after side) map[objectKey]objectKey {
	renamedFrom := map[objectKey]objectKey{}
	vanished := before.keysNotIn(after)
	for _, key := range after.keysNotIn(before) {
		role, subjects := after.boundRole(key)
		if subjects == "" {
			continue
		}
		best, bestDistance := -1, 0
		for i, old := range vanished {
			oldRole, oldSubjects := before.boundRole(old)
			if oldSubjects != subjects || old.kind != key.kind || old.namespace != key.namespace {
				continue
			}
			a, b := rbac.Rules{"": role.Rules}, rbac.Rules{"": oldRole.Rules}
			if distance := len(a.Without(b)[""]) + len(b.Without(a)[""]); best < 0 || distance < bestDistance {
				best, bestDistance = i, distance
			}
		}
		if best < 0 {
			continue
		}
		old := vanished[best]
		vanished = slices.Delete(vanished, best, best+1)
		renamedFrom[key] = old
		key.kind, old.kind = key.kind+"Binding", old.kind+"Binding"
		if after.objects[key] != nil && before.objects[key] == nil && before.objects[old] != nil &&
			after.objects[old] == nil {
			renamedFrom[key] = old
		}
	}
	return renamedFrom
}

// boundRole returns the role that key names and its subjects, which are empty if it is no role or is not bound.
func (s side) boundRole(key objectKey) (rbac.Role, string) {
	if key.group != rbacv1.GroupName || !strings.HasSuffix(key.kind, "Role") {
		return rbac.Role{}, ""
	}
	id := rbac.RoleID{Namespace: key.namespace, Name: key.name}
	var subjects []string
	for _, binding := range s.policy.Bindings {
		if binding.Role == id {
			subjects = append(subjects, binding.SubjectNames()...)
		}
	}
	slices.Sort(subjects)
	return s.policy.Roles[id], strings.Join(subjects, ",")
}
