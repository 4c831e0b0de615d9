package bundle

import (
	"reflect"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// KindCRD is the Kind of the Objects that are CustomResourceDefinitions.
const KindCRD = "CustomResourceDefinition"

const kindCSV = "ClusterServiceVersion"

type kindInfo struct {
	// version is the one that clusters serve.
	version    schema.GroupVersion
	namespaced bool
	shape      reflect.Type
}

// foreignShape stands in for the kinds whose Go types we lack.
var foreignShape = reflect.TypeFor[struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
}]()

var (
	autoscaling = schema.GroupVersion{Group: "autoscaling.k8s.io", Version: "v1"}
	console     = schema.GroupVersion{Group: "console.openshift.io", Version: "v1"}
	monitoring  = schema.GroupVersion{Group: "monitoring.coreos.com", Version: "v1"}
)

// kinds are those that a bundle may hold.
var kinds = map[string]kindInfo{
	kindCSV: {v1alpha1.SchemeGroupVersion, true, reflect.TypeFor[CSV]()},
	KindCRD: {apiextensionsv1.SchemeGroupVersion, false, reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()},

	"ConfigMap":             {corev1.SchemeGroupVersion, true, reflect.TypeFor[corev1.ConfigMap]()},
	"NetworkPolicy":         {networkingv1.SchemeGroupVersion, true, reflect.TypeFor[networkingv1.NetworkPolicy]()},
	"PodDisruptionBudget":   {policyv1.SchemeGroupVersion, true, reflect.TypeFor[policyv1.PodDisruptionBudget]()},
	"PodMonitor":            {monitoring, true, foreignShape},
	"PrometheusRule":        {monitoring, true, foreignShape},
	"Role":                  {rbacv1.SchemeGroupVersion, true, reflect.TypeFor[rbacv1.Role]()},
	"RoleBinding":           {rbacv1.SchemeGroupVersion, true, reflect.TypeFor[rbacv1.RoleBinding]()},
	"Secret":                {corev1.SchemeGroupVersion, true, reflect.TypeFor[corev1.Secret]()},
	"Service":               {corev1.SchemeGroupVersion, true, reflect.TypeFor[corev1.Service]()},
	"ServiceAccount":        {corev1.SchemeGroupVersion, true, reflect.TypeFor[corev1.ServiceAccount]()},
	"ServiceMonitor":        {monitoring, true, foreignShape},
	"VerticalPodAutoscaler": {autoscaling, true, foreignShape},

	"ClusterRole":        {rbacv1.SchemeGroupVersion, false, reflect.TypeFor[rbacv1.ClusterRole]()},
	"ClusterRoleBinding": {rbacv1.SchemeGroupVersion, false, reflect.TypeFor[rbacv1.ClusterRoleBinding]()},
	"ConsoleCLIDownload": {console, false, foreignShape},
	"ConsoleLink":        {console, false, foreignShape},
	"ConsolePlugin":      {console, false, foreignShape},
	"ConsoleQuickStart":  {console, false, foreignShape},
	"ConsoleYAMLSample":  {console, false, foreignShape},
	"PriorityClass":      {schedulingv1.SchemeGroupVersion, false, reflect.TypeFor[schedulingv1.PriorityClass]()},
}

// Namespaced reports whether the object goes into the install namespace.
func (o Object) Namespaced() bool { return kinds[o.Kind].namespaced }
