package rbac

import (
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// RoleID names a Role, or a ClusterRole if Namespace is empty.
type RoleID struct{ Namespace, Name string }

// Resource is the role's API resource.
func (id RoleID) Resource() string {
	if id.Namespace == "" {
		return "clusterroles"
	}
	return "roles"
}

func (id RoleID) String() string {
	if id.Namespace == "" {
		return "ClusterRole " + id.Name
	}
	return "Role " + id.Namespace + "/" + id.Name
}

// Role is a Role or a ClusterRole.
type Role struct {
	Rules []rbacv1.PolicyRule
	// labels is nil but for a ClusterRole.
	labels labels.Set
	// selectors pick the ClusterRoles whose rules the cluster puts into this one.
	selectors []labels.Selector
}

// IsAggregated reports whether a role gets its rules from the cluster.
func (r Role) IsAggregated() bool { return len(r.selectors) > 0 }

func (r Role) selects(other Role) bool {
	matches := func(selector labels.Selector) bool { return selector.Matches(other.labels) }
	return other.labels != nil && slices.ContainsFunc(r.selectors, matches)
}

// Binding is a RoleBinding, or a ClusterRoleBinding if Namespace is empty.
type Binding struct {
	Namespace, Name string
	Role            RoleID
	Subjects        []rbacv1.Subject
}

// DefaultAccount is the ServiceAccount that every namespace has, and that any pod there may run as.
const DefaultAccount = "default"

// Policy is the roles, bindings and accounts among some objects.
type Policy struct {
	Roles    map[RoleID]Role
	Bindings []Binding
	// Accounts are named as the subjects of Grants. A default account is nobody's own, and is left out.
	Accounts []string
}

// PolicyOf picks a policy out of objects.
func PolicyOf(objects []*unstructured.Unstructured) (policy Policy, _ error) {
	for _, object := range objects {
		if err := policy.Add(object); err != nil {
			return Policy{}, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return policy, nil
}

// Add takes in an object, if it is of a kind that a policy has.
func (p *Policy) Add(object *unstructured.Unstructured) error {
	switch kind := object.GroupVersionKind().GroupKind(); kind.String() {
	case "Role." + rbacv1.GroupName:
		return p.addRole(object.GetNamespace(), object)
	case "ClusterRole." + rbacv1.GroupName:
		return p.addRole("", object)
	case "RoleBinding." + rbacv1.GroupName:
		return p.addBinding(object.GetNamespace(), object)
	case "ClusterRoleBinding." + rbacv1.GroupName:
		return p.addBinding("", object)
	case rbacv1.ServiceAccountKind:
		if object.GetName() != DefaultAccount {
			subject := rbacv1.Subject{Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
			p.Accounts = append(p.Accounts, subjectName(subject))
		}
	}
	return nil
}

func (p *Policy) addRole(namespace string, object *unstructured.Unstructured) error {
	var typed rbacv1.ClusterRole
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return err
	}
	role := Role{Rules: typed.Rules}
	if namespace == "" {
		role.labels = labels.Merge(typed.Labels, nil)
		for _, selector := range ptr.Deref(typed.AggregationRule, rbacv1.AggregationRule{}).ClusterRoleSelectors {
			parsed, err := metav1.LabelSelectorAsSelector(&selector)
			if err != nil {
				return fmt.Errorf("aggregationRule: %w", err)
			}
			role.selectors = append(role.selectors, parsed)
		}
	}
	if p.Roles == nil {
		p.Roles = map[RoleID]Role{}
	}
	p.Roles[RoleID{namespace, typed.Name}] = role
	return nil
}

func (p *Policy) addBinding(namespace string, object *unstructured.Unstructured) error {
	var typed rbacv1.RoleBinding
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return err
	}
	binding := Binding{Namespace: namespace, Name: typed.Name, Role: RoleID{Name: typed.RoleRef.Name}}
	if typed.RoleRef.Kind == "Role" {
		binding.Role.Namespace = namespace
	}
	for _, subject := range typed.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "" {
			subject.Namespace = namespace
		}
		binding.Subjects = append(binding.Subjects, subject)
	}
	p.Bindings = append(p.Bindings, binding)
	return nil
}

// Without returns the roles and bindings of p that another policy has none of the same name for.
func (p Policy) Without(other Policy) Policy {
	rest := Policy{Roles: maps.Clone(p.Roles), Bindings: slices.Clone(p.Bindings)}
	for id := range other.Roles {
		delete(rest.Roles, id)
	}
	for _, theirs := range other.Bindings {
		rest.Bindings = slices.DeleteFunc(rest.Bindings, func(ours Binding) bool {
			return ours.Namespace == theirs.Namespace && ours.Name == theirs.Name
		})
	}
	return rest
}
