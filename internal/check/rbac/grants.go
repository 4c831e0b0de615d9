package rbac

import (
	"maps"
	"path"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Grant is a rule that a subject has, or a binding to a role from outside the bundle.
type Grant struct {
	Subject string `json:"subject"`
	// Namespace is empty for the whole cluster.
	Namespace string             `json:"namespace,omitempty"`
	Rule      *rbacv1.PolicyRule `json:"rule,omitempty"`
	Role      string             `json:"role,omitempty"`
}

// Rights is what one subject may do, whichever roles give it.
type Rights struct {
	rules Rules
	roles []Grant
}

// Grants holds each subject's Rights.
type Grants map[string]Rights

// Grants adds up a policy's roles and bindings.
func (p Policy) Grants() Grants {
	g := Grants{}
	add := func(subject, namespace string, rules []rbacv1.PolicyRule, roles ...Grant) {
		rights := g[subject]
		if rights.rules == nil {
			rights.rules = Rules{}
		}
		rights.rules.Add(namespace, rules...)
		rights.roles = append(rights.roles, roles...)
		g[subject] = rights
	}
	for _, binding := range p.Bindings {
		role, known := p.Roles[binding.Role]
		for _, subject := range binding.SubjectNames() {
			if add(subject, binding.Namespace, role.Rules); !known || role.Aggregated {
				add(subject, "", nil, Grant{Namespace: binding.Namespace, Role: binding.Role.String()})
			}
		}
	}
	for _, role := range p.Roles {
		for _, builtin := range role.ExtendsRoles {
			add("Holders of ClusterRole "+builtin, "", role.Rules)
		}
	}
	return g
}

// SubjectNames words a binding's subjects.
func (b Binding) SubjectNames() (names []string) {
	for _, subject := range b.Subjects {
		names = append(names, subject.Kind+" "+path.Join(subject.Namespace, subject.Name))
	}
	return names
}

// Without returns what g gives and other does not, by subject.
func (g Grants) Without(other Grants) (rest []Grant) {
	for _, subject := range slices.Sorted(maps.Keys(g)) {
		for _, grant := range g[subject].Without(other[subject]) {
			grant.Subject = subject
			rest = append(rest, grant)
		}
	}
	return rest
}

// Without returns what r has over other, with no Subject.
func (r Rights) Without(other Rights) (rest []Grant) {
	rules := r.rules.Without(other.rules).Compact()
	for _, namespace := range rules.Namespaces() {
		for _, rule := range rules[namespace] {
			rest = append(rest, Grant{Namespace: namespace, Rule: &rule})
		}
	}
	for _, role := range r.roles {
		if !slices.Contains(other.roles, role) && !slices.Contains(rest, role) {
			rest = append(rest, role)
		}
	}
	return rest
}
