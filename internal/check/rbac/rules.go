// Package rbac does arithmetic on RBAC rules: what a set of objects grants, and what one set of rules has over another.
package rbac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// Rules holds rules by the namespace in which they apply. The key "" is the whole cluster.
type Rules map[string][]rbacv1.PolicyRule

// Add appends rules to a namespace.
func (r Rules) Add(namespace string, rules ...rbacv1.PolicyRule) {
	if len(rules) > 0 {
		r[namespace] = append(r[namespace], rules...)
	}
}

// Covers reports whether r allows everything that rules do in a namespace.
func (r Rules) Covers(namespace string, rules ...rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(r.in(namespace), rules)
	return covered
}

// Without returns what r allows and held does not, as rules of one verb and one target each.
func (r Rules) Without(held Rules) Rules {
	rest := Rules{}
	for namespace, rules := range r {
		_, uncovered := validation.Covers(held.in(namespace), rules)
		rest.Add(namespace, uncovered...)
	}
	return rest
}

func (r Rules) in(namespace string) []rbacv1.PolicyRule {
	if namespace == "" {
		return r[""]
	}
	return slices.Concat(r[""], r[namespace])
}

// Namespaces returns the keys in order, the whole cluster first.
func (r Rules) Namespaces() []string { return slices.Sorted(maps.Keys(r)) }

// Compact returns few, sorted rules that allow exactly what r does.
func (r Rules) Compact() Rules {
	compact := Rules{}
	for namespace, rules := range r {
		if namespace != "" {
			_, rules = validation.Covers(r[""], rules)
		}
		compact.Add(namespace, merge(dropImplied(rules))...)
	}
	return compact
}

// Describe returns one line for each compacted rule.
func (r Rules) Describe() []string {
	var lines []string
	compact := r.Compact()
	for _, namespace := range compact.Namespaces() {
		for _, rule := range compact[namespace] {
			lines = append(lines, Describe(rule)+Where(namespace))
		}
	}
	return lines
}

// Where words a rule's scope as a suffix.
func Where(namespace string) string {
	if namespace == "" {
		return " (cluster-wide)"
	}
	return " (in namespace " + namespace + ")"
}

// Describe words a rule with resources spelt as kubectl takes them: "get, list on deployments.apps named a".
func Describe(rule rbacv1.PolicyRule) string {
	targets := slices.Clone(rule.NonResourceURLs)
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			name, subresource, nested := strings.Cut(resource, "/")
			if group != "" {
				name += "." + group
			}
			if nested {
				name += "/" + subresource
			}
			targets = append(targets, name)
		}
	}
	text := fmt.Sprintf("%s on %s", strings.Join(rule.Verbs, ", "), strings.Join(targets, ", "))
	if len(rule.ResourceNames) > 0 {
		text += " named " + strings.Join(rule.ResourceNames, ", ")
	}
	return text
}

// dropImplied breaks rules down, and leaves out each piece that another piece allows.
func dropImplied(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var kept []rbacv1.PolicyRule
	for _, rule := range rules {
		for _, piece := range validation.BreakdownRule(rule) {
			one := []rbacv1.PolicyRule{piece}
			if covered, _ := validation.Covers(kept, one); covered {
				continue
			}
			if len(piece.ResourceNames) == 0 || strings.Contains(Describe(piece), "*") {
				kept = slices.DeleteFunc(kept, func(other rbacv1.PolicyRule) bool {
					covered, _ := validation.Covers(one, []rbacv1.PolicyRule{other})
					return covered
				})
			}
			kept = append(kept, piece)
		}
	}
	return kept
}

// merge joins rules that differ in one list only. Doing so one list at a time never widens them.
func merge(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	for _, list := range []func(*rbacv1.PolicyRule) *[]string{
		func(r *rbacv1.PolicyRule) *[]string { return &r.Verbs },
		func(r *rbacv1.PolicyRule) *[]string { return &r.ResourceNames },
		func(r *rbacv1.PolicyRule) *[]string { return &r.Resources },
		func(r *rbacv1.PolicyRule) *[]string { return &r.NonResourceURLs },
	} {
		var merged []rbacv1.PolicyRule
		index := map[string]int{}
		for _, rule := range rules {
			rest := rule
			*list(&rest) = nil
			// An empty list of names means every name, so it must not absorb a list of some.
			key := fmt.Sprintf("%t %q", len(*list(&rule)) == 0, listsOf(rest))
			at, seen := index[key]
			if !seen {
				index[key] = len(merged)
				merged = append(merged, rule)
				continue
			}
			union := slices.Concat(*list(&merged[at]), *list(&rule))
			slices.Sort(union)
			*list(&merged[at]) = slices.Compact(union)
		}
		rules = merged
	}
	slices.SortFunc(rules, func(a, b rbacv1.PolicyRule) int {
		byURLs := slices.Compare(a.NonResourceURLs, b.NonResourceURLs)
		return cmp.Or(byURLs, slices.CompareFunc(listsOf(a), listsOf(b), slices.Compare))
	})
	return rules
}

func listsOf(r rbacv1.PolicyRule) [][]string {
	return [][]string{r.APIGroups, r.Resources, r.ResourceNames, r.NonResourceURLs, r.Verbs}
}
