package rbac

import (
	"maps"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Grant is a rule that a subject has, or a way to roles from outside the bundle, whose rules may change.
type Grant struct {
	Subject string `json:"subject"`
	// Namespace is empty for the whole cluster.
	Namespace string             `json:"namespace,omitempty"`
	Rule      *rbacv1.PolicyRule `json:"rule,omitempty"`
	Role      string             `json:"role,omitempty"`

	// requirements are those of the selector that Role describes, if it does.
	requirements []string
}

// String words what is granted, and where.
func (g Grant) String() string {
	if g.Rule != nil {
		return Describe(*g.Rule) + Where(g.Namespace)
	}
	return g.Role + Where(g.Namespace)
}

// covers reports whether g leads to every role that other does.
func (g Grant) covers(other Grant) bool {
	if g.Namespace != "" && g.Namespace != other.Namespace {
		return false
	}
	if g.requirements == nil || other.requirements == nil {
		return g.Role == other.Role
	}
	return !slices.ContainsFunc(g.requirements, func(r string) bool { return !slices.Contains(other.requirements, r) })
}

func selectorGrant(namespace string, selector labels.Selector) Grant {
	grant := Grant{Namespace: namespace, Role: "every ClusterRole", requirements: []string{}}
	if !selector.Empty() {
		grant.Role += " labelled " + selector.String()
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		grant.requirements = append(grant.requirements, requirement.String())
	}
	return grant
}

// Rights is what one subject may do, whichever roles give it.
type Rights struct {
	rules Rules
	roles []Grant
}

// Grants holds each subject's Rights.
type Grants map[string]Rights

// Grants adds up a policy's roles and bindings, where nothing is known of the cluster.
func (p Policy) Grants() Grants { return p.GrantsBeside(Policy{}) }

// GrantsBeside adds up what a policy gives to anyone, with aggregation resolved. others is the rest of the cluster:
// its roles may feed the policy's, or take them in. Its bindings count where they bind one of the policy's roles.
func (p Policy) GrantsBeside(others Policy) Grants {
	grants := Grants{}
	for _, binding := range slices.Concat(p.Bindings, others.bindingsOf(p)) {
		for _, subject := range binding.SubjectNames() {
			grants.add(subject, p.rightsOf(binding.Role, binding.Namespace, others))
		}
	}
	aggregates := builtinAggregates()
	maps.Copy(aggregates, others.Roles)
	for aggregateID, aggregate := range aggregates {
		for id, role := range p.Roles {
			if aggregate.selects(role) {
				grants.add("Holders of "+aggregateID.String(), p.rightsOf(id, "", others))
			}
		}
	}
	return grants
}

// bindingsOf returns the bindings to another policy's roles, and those of its accounts.
func (p Policy) bindingsOf(other Policy) (bindings []Binding) {
	for _, binding := range p.Bindings {
		if _, isTheirs := other.Roles[binding.Role]; !isTheirs {
			binding.Subjects = slices.DeleteFunc(slices.Clone(binding.Subjects), func(subject rbacv1.Subject) bool {
				return !slices.Contains(other.Accounts, subjectName(subject))
			})
		}
		bindings = append(bindings, binding)
	}
	return bindings
}

// builtinAggregates are the roles that every cluster has, and that take in others.
func builtinAggregates() map[RoleID]Role {
	roles := map[RoleID]Role{}
	for _, name := range []string{"admin", "edit", "view"} {
		selector := labels.SelectorFromSet(labels.Set{rbacv1.GroupName + "/aggregate-to-" + name: "true"})
		roles[RoleID{Name: name}] = Role{selectors: []labels.Selector{selector}}
	}
	return roles
}

// rightsOf returns what a binding to a role gives in a namespace.
func (p Policy) rightsOf(id RoleID, namespace string, others Policy) Rights {
	rights := Rights{rules: Rules{}}
	if _, isOurs := p.Roles[id]; !isOurs {
		rights.roles = []Grant{{Namespace: namespace, Role: id.String()}}
		return rights
	}
	seen := map[RoleID]bool{id: true}
	var take func(role Role, isOurs bool)
	take = func(role Role, isOurs bool) {
		if !role.IsAggregated() { // The cluster overwrites the rules of one that is.
			rights.rules.Add(namespace, role.Rules...)
			return
		}
		for _, selector := range role.selectors {
			if isOurs {
				rights.roles = append(rights.roles, selectorGrant(namespace, selector))
			}
		}
		for i, roles := range []map[RoleID]Role{p.Roles, others.Roles} {
			for id, candidate := range roles {
				if !seen[id] && role.selects(candidate) {
					seen[id] = true
					take(candidate, i == 0)
				}
			}
		}
	}
	take(p.Roles[id], true)
	return rights
}

func (g Grants) add(subject string, more Rights) {
	held := g[subject]
	for namespace, rules := range held.rules {
		more.rules.Add(namespace, rules...)
	}
	g[subject] = Rights{more.rules, slices.Concat(held.roles, more.roles)}
}

func subjectName(subject rbacv1.Subject) string {
	return subject.Kind + " " + path.Join(subject.Namespace, subject.Name)
}

// SubjectNames words a binding's subjects.
func (b Binding) SubjectNames() (names []string) {
	for _, subject := range b.Subjects {
		names = append(names, subjectName(subject))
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
	byText := func(a, b Grant) int { return strings.Compare(a.String(), b.String()) }
	for _, role := range slices.SortedFunc(slices.Values(r.roles), byText) {
		covers := func(held Grant) bool { return held.covers(role) }
		if !slices.ContainsFunc(other.roles, covers) && !slices.ContainsFunc(rest, covers) {
			rest = append(rest, role)
		}
	}
	return rest
}
