package revision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	rbacGroup       = "rbac.authorization.k8s.io"
	admissionGroup  = "admissionregistration.k8s.io"
	certGroup       = "cert-manager.io"
	consoleGroup    = "console.openshift.io"
	monitoringGroup = "monitoring.coreos.com"
	networkingGroup = "networking.k8s.io"
	autoscalerGroup = "autoscaling.k8s.io"

	// defaultPhase takes every kind that no phase lists.
	defaultPhase = "deploy"
)

type phaseKinds struct {
	name  string
	kinds []schema.GroupKind
}

var phases = []phaseKinds{
	{"namespaces", kinds("", "Namespace")},
	{"policies", slices.Concat(kinds(networkingGroup, "NetworkPolicy"), kinds("policy", "PodDisruptionBudget"), kinds("scheduling.k8s.io", "PriorityClass"))},
	{"identity", kinds("", "ServiceAccount")},
	{"configuration", kinds("", "Secret", "ConfigMap")},
	{"storage", slices.Concat(kinds("", "PersistentVolume", "PersistentVolumeClaim"), kinds("storage.k8s.io", "StorageClass"))},
	{"crds", kinds("apiextensions.k8s.io", "CustomResourceDefinition")},
	{"roles", kinds(rbacGroup, "ClusterRole", "Role")},
	{"bindings", kinds(rbacGroup, "ClusterRoleBinding", "RoleBinding")},
	{"infrastructure", slices.Concat(kinds("", "Service"), kinds(certGroup, "Issuer", "Certificate"))},
	{defaultPhase, kinds("apps", "Deployment")},
	{"scaling", kinds(autoscalerGroup, "VerticalPodAutoscaler")},
	{"publish", slices.Concat(
		kinds(monitoringGroup, "PrometheusRule", "ServiceMonitor", "PodMonitor"),
		kinds(networkingGroup, "Ingress"), kinds("route.openshift.io", "Route"),
		kinds(consoleGroup, "ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin"),
	)},
	{"admission", kinds(admissionGroup, "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")},
}

func kinds(group string, names ...string) []schema.GroupKind {
	list := make([]schema.GroupKind, len(names))
	for i, name := range names {
		list[i] = schema.GroupKind{Group: group, Kind: name}
	}
	return list
}

// PhaseOf returns the position and name of the phase that a kind belongs to.
func PhaseOf(kind schema.GroupKind) (position int, name string) {
	position = slices.IndexFunc(phases, func(phase phaseKinds) bool { return slices.Contains(phase.kinds, kind) })
	if position < 0 {
		position = slices.IndexFunc(phases, func(phase phaseKinds) bool { return phase.name == defaultPhase })
	}
	return position, phases[position].name
}

// KnownKinds returns every kind that a phase lists, in rollout order.
func KnownKinds() []schema.GroupKind {
	var known []schema.GroupKind
	for _, phase := range phases {
		known = append(known, phase.kinds...)
	}
	return known
}

// IsOptional reports whether objects of a kind are skipped on a cluster that does not serve it.
func IsOptional(kind schema.GroupKind) bool {
	return kind.Group == monitoringGroup || kind.Group == consoleGroup || kind.Group == autoscalerGroup
}

// CompareObjects orders objects as they are rolled out: by phase, then group, version, kind, namespace and name.
func CompareObjects(a, b v1.ObjectIdentity) int {
	left, right := a.GroupVersionKind(), b.GroupVersionKind()
	leftPhase, _ := PhaseOf(left.GroupKind())
	rightPhase, _ := PhaseOf(right.GroupKind())
	return cmp.Or(cmp.Compare(leftPhase, rightPhase), cmp.Compare(left.Group, right.Group), cmp.Compare(left.Version, right.Version),
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
