package diff

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// Permission is a rule that a subject has, or a binding to a role from outside the bundle.
type Permission struct {
	Subject string `json:"subject"`
	// Namespace is empty for the whole cluster.
	Namespace string             `json:"namespace,omitempty"`
	Rule      *rbacv1.PolicyRule `json:"rule,omitempty"`
	Role      string             `json:"role,omitempty"`
}

// grants is what each subject may do, whichever roles give it.
type grants struct {
	rules map[string]rbac.Rules
	roles []Permission
}

func grantsOf(policy rbac.Policy) grants {
	g := grants{rules: map[string]rbac.Rules{}}
	add := func(subject, namespace string, rules []rbacv1.PolicyRule) {
		if g.rules[subject] == nil {
			g.rules[subject] = rbac.Rules{}
		}
		g.rules[subject].Add(namespace, rules...)
	}
	for _, binding := range policy.Bindings {
		role, known := policy.Roles[binding.Role]
		for _, subject := range subjectsOf(binding) {
			add(subject, binding.Namespace, role.Rules)
			if !known || role.Aggregated {
				g.roles = append(g.roles, Permission{Subject: subject, Namespace: binding.Namespace, Role: binding.Role.String()})
			}
		}
	}
	for _, role := range policy.Roles {
		for _, builtin := range role.ExtendsRoles {
			add("Holders of ClusterRole "+builtin, "", role.Rules)
		}
	}
	return g
}

func subjectsOf(binding rbac.Binding) []string {
	var subjects []string
	for _, subject := range binding.Subjects {
		subjects = append(subjects, subject.Kind+" "+qualified(subject.Namespace, subject.Name))
	}
	return subjects
}

func (g grants) without(other grants) []Permission {
	var rest []Permission
	for _, subject := range slices.Sorted(maps.Keys(g.rules)) {
		rules := g.rules[subject].Without(other.rules[subject]).Compact()
		for _, namespace := range rules.Namespaces() {
			for _, rule := range rules[namespace] {
				rest = append(rest, Permission{Subject: subject, Namespace: namespace, Rule: &rule})
			}
		}
		for _, role := range g.roles {
			if role.Subject == subject && !slices.Contains(other.roles, role) && !slices.Contains(rest, role) {
				rest = append(rest, role)
			}
		}
	}
	return rest
}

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
		if after.objects[key] != nil && before.objects[key] == nil && before.objects[old] != nil && after.objects[old] == nil {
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
			subjects = append(subjects, subjectsOf(binding)...)
		}
	}
	slices.Sort(subjects)
	return s.policy.Roles[id], strings.Join(subjects, ",")
}

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
