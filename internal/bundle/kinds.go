package bundle

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KindCRD is the Kind of the Objects that are CustomResourceDefinitions.
const KindCRD = "CustomResourceDefinition"

const kindCSV = "ClusterServiceVersion"

type kindInfo struct {
	namespaced bool
	shape      reflect.Type
}

// foreignShape stands in for the kinds whose Go types we lack.
var foreignShape = reflect.TypeFor[struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
}]()

// kinds are those that a bundle may hold. As in OLM, the API group plays no part.
var kinds = map[string]kindInfo{
	kindCSV: {true, reflect.TypeFor[CSV]()},
	KindCRD: {false, reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()},

	"ConfigMap":             {true, reflect.TypeFor[corev1.ConfigMap]()},
	"NetworkPolicy":         {true, reflect.TypeFor[networkingv1.NetworkPolicy]()},
	"PodDisruptionBudget":   {true, reflect.TypeFor[policyv1.PodDisruptionBudget]()},
	"PodMonitor":            {true, foreignShape},
	"PrometheusRule":        {true, foreignShape},
	"Role":                  {true, reflect.TypeFor[rbacv1.Role]()},
	"RoleBinding":           {true, reflect.TypeFor[rbacv1.RoleBinding]()},
	"Secret":                {true, reflect.TypeFor[corev1.Secret]()},
	"Service":               {true, reflect.TypeFor[corev1.Service]()},
	"ServiceAccount":        {true, reflect.TypeFor[corev1.ServiceAccount]()},
	"ServiceMonitor":        {true, foreignShape},
	"VerticalPodAutoscaler": {true, foreignShape},

	"ClusterRole":        {false, reflect.TypeFor[rbacv1.ClusterRole]()},
	"ClusterRoleBinding": {false, reflect.TypeFor[rbacv1.ClusterRoleBinding]()},
	"ConsoleCLIDownload": {false, foreignShape},
	"ConsoleLink":        {false, foreignShape},
	"ConsolePlugin":      {false, foreignShape},
	"ConsoleQuickStart":  {false, foreignShape},
	"ConsoleYAMLSample":  {false, foreignShape},
	"PriorityClass":      {false, reflect.TypeFor[schedulingv1.PriorityClass]()},
}

// Namespaced reports whether the object goes into the install namespace.
func (o Object) Namespaced() bool { return kinds[o.Kind].namespaced }
