package revision

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An immutableField cannot change, and has this value when a manifest leaves it out.
type immutableField struct {
	path     string
	fallback any
}

var immutableFields = map[string][]immutableField{
	"Deployment":               {{path: "spec.selector"}},
	"RoleBinding":              {{path: "roleRef.kind"}, {path: "roleRef.name"}},
	"ClusterRoleBinding":       {{path: "roleRef.name"}},
	"Service":                  {{"spec.clusterIP", ""}},
	"Secret":                   {{"type", "Opaque"}},
	"PriorityClass":            {{path: "value"}, {"preemptionPolicy", "PreemptLowerPriority"}},
	"CustomResourceDefinition": {{path: "spec.scope"}, {path: "spec.names.kind"}},
}

// MayReplace reports whether an object may be deleted to make way for its next manifest. Of a CRD, that holds while it
// has no objects. A StatefulSet or a DaemonSet would lose all its pods at once, so that is for a person to decide.
func MayReplace(kind schema.GroupKind) bool {
	traits := TraitsOf(kind)
	return !traits.Custom && (!traits.Workload || kind.Kind == "Deployment") &&
		(!traits.HoldsData || kind.Kind == "CustomResourceDefinition")
}

// IsReplacement tells from two manifests alone that the second replaces the first one's object.
// A rollout goes by the API server's refusal instead, which knows every field.
func IsReplacement(from, to *unstructured.Unstructured) bool {
	fields := immutableFields[to.GetKind()]
	if from.Object["immutable"] == true {
		fields = append(slices.Clip(fields), immutableField{path: "data"}, immutableField{path: "binaryData"},
			immutableField{path: "immutable"})
	}
	return IdentityOf(from) == IdentityOf(to) && MayReplace(to.GroupVersionKind().GroupKind()) &&
		slices.ContainsFunc(fields, func(field immutableField) bool { return !reflect.DeepEqual(field.in(from), field.in(to)) })
}

func (f immutableField) in(manifest *unstructured.Unstructured) any {
	if value, found, _ := unstructured.NestedFieldNoCopy(manifest.Object, strings.Split(f.path, ".")...); found {
		return value
	}
	return f.fallback
}
