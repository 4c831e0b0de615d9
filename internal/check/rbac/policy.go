package rbac

import (
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
	// Aggregated roles get their rules from the cluster.
	Aggregated bool
	// ExtendsRoles names the built-in roles (admin, edit, view) that take in this one's rules.
	ExtendsRoles []string
}

// Binding is a RoleBinding, or a ClusterRoleBinding if Namespace is empty.
type Binding struct {
	Namespace, Name string
	Role            RoleID
	Subjects        []rbacv1.Subject
}

// NewBinding resolves a binding's reference to its role.
func NewBinding(namespace, name string, ref rbacv1.RoleRef, subjects []rbacv1.Subject) Binding {
	binding := Binding{Namespace: namespace, Name: name, Role: RoleID{Name: ref.Name}}
	if ref.Kind == "Role" {
		binding.Role.Namespace = namespace
	}
	for _, subject := range subjects {
		if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "" {
			subject.Namespace = namespace
		}
		binding.Subjects = append(binding.Subjects, subject)
	}
	return binding
}

// Policy is the roles and bindings among some objects.
type Policy struct {
	Roles    map[RoleID]Role
	Bindings []Binding
}

// PolicyOf picks the roles and bindings out of objects.
func PolicyOf(objects []*unstructured.Unstructured) (Policy, error) {
	policy := Policy{Roles: map[RoleID]Role{}}
	for _, object := range objects {
		if object.GroupVersionKind().Group != rbacv1.GroupName {
			continue
		}
		if err := policy.add(object); err != nil {
			return Policy{}, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return policy, nil
}

func (p *Policy) add(object *unstructured.Unstructured) error {
	kind, clusterScoped := strings.CutPrefix(object.GetKind(), "Cluster")
	namespace := object.GetNamespace()
	if clusterScoped {
		namespace = ""
	}
	switch kind {
	case "Role":
		var typed rbacv1.ClusterRole
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
			return err
		}
		role := Role{Rules: typed.Rules, Aggregated: typed.AggregationRule != nil}
		for _, builtin := range []string{"admin", "edit", "view"} {
			if clusterScoped && typed.Labels[rbacv1.GroupName+"/aggregate-to-"+builtin] == "true" {
				role.ExtendsRoles = append(role.ExtendsRoles, builtin)
			}
		}
		p.Roles[RoleID{namespace, typed.Name}] = role
	case "RoleBinding":
		var typed rbacv1.RoleBinding
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
			return err
		}
		p.Bindings = append(p.Bindings, NewBinding(namespace, typed.Name, typed.RoleRef, typed.Subjects))
	}
	return nil
}
