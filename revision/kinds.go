package revision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const rbacGroup = "rbac.authorization.k8s.io"

const (
	infrastructurePhase = "infrastructure"
	// WorkloadPhase starts the operator's pods. It also takes every kind that the tables lack.
	WorkloadPhase = "deploy"
	publishPhase  = "publish"
	// AdmissionPhase has what leads the API server's calls to those pods.
	AdmissionPhase = "admission"
)

// Probe names the test that an object must pass before the next phase starts. Without one, it need only be applied.
type Probe int

// The probes.
const (
	ProbeReplicas Probe = iota + 1
	ProbeEstablished
	ProbeActive
	ProbeBound
	ProbeReadyCondition
	ProbeJob
	ProbeAPIService
	// ProbeStatus is kstatus.
	ProbeStatus
)

// Traits is what Revisor knows of a kind.
type Traits struct {
	Phase string
	Probe Probe
	// HoldsData is true if deleting an object can lose what users have stored. Any other object may be replaced.
	HoldsData bool
	// Optional objects are skipped on a cluster that does not serve their kind.
	Optional bool
	// Workload objects keep pods running.
	Workload bool
	// Custom is true for a kind that neither Kubernetes nor the tables have. Deleting one is a request to its operator.
	Custom bool
}

type kindRow struct {
	group string
	kinds []string
	Traits
}

// kindTable has the kinds that an OLM bundle may lead to, in rollout order.
var kindTable = []kindRow{
	{"", []string{"Namespace"}, Traits{Phase: "namespaces", Probe: ProbeActive, HoldsData: true}},
	{"networking.k8s.io", []string{"NetworkPolicy"}, Traits{Phase: "policies"}},
	{"policy", []string{"PodDisruptionBudget"}, Traits{Phase: "policies"}},
	{"scheduling.k8s.io", []string{"PriorityClass"}, Traits{Phase: "policies"}},
	{"", []string{"ServiceAccount"}, Traits{Phase: "identity"}},
	{"", []string{"Secret", "ConfigMap"}, Traits{Phase: "configuration"}},
	{"operators.coreos.com", []string{"OperatorCondition"}, Traits{Phase: "configuration", Optional: true}},
	{"", []string{"PersistentVolume"}, Traits{Phase: "storage", HoldsData: true}},
	{"", []string{"PersistentVolumeClaim"}, Traits{Phase: "storage", Probe: ProbeBound, HoldsData: true}},
	{"storage.k8s.io", []string{"StorageClass"}, Traits{Phase: "storage"}},
	{
		"apiextensions.k8s.io", []string{"CustomResourceDefinition"},
		Traits{Phase: "crds", Probe: ProbeEstablished, HoldsData: true},
	},
	{rbacGroup, []string{"ClusterRole", "Role"}, Traits{Phase: "roles"}},
	{rbacGroup, []string{"ClusterRoleBinding", "RoleBinding"}, Traits{Phase: "bindings"}},
	{"", []string{"Service"}, Traits{Phase: infrastructurePhase}},
	{
		"cert-manager.io", []string{"Issuer", "Certificate"},
		Traits{Phase: infrastructurePhase, Probe: ProbeReadyCondition},
	},
	{"apps", []string{"Deployment", "StatefulSet"}, Traits{Phase: WorkloadPhase, Probe: ProbeReplicas, Workload: true}},
	// Left of a Deployment that is being replaced.
	{"apps", []string{"ReplicaSet"}, Traits{Phase: WorkloadPhase, Probe: ProbeReplicas}},
	{"autoscaling.k8s.io", []string{"VerticalPodAutoscaler"}, Traits{Phase: "scaling", Optional: true}},
	{
		"monitoring.coreos.com", []string{"PrometheusRule", "ServiceMonitor", "PodMonitor"},
		Traits{Phase: publishPhase, Optional: true},
	},
	{"networking.k8s.io", []string{"Ingress"}, Traits{Phase: publishPhase}},
	{"route.openshift.io", []string{"Route"}, Traits{Phase: publishPhase}},
	{
		"console.openshift.io", []string{
			"ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin",
		},
		Traits{Phase: publishPhase, Optional: true},
	},
	{
		"admissionregistration.k8s.io", []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"},
		Traits{Phase: AdmissionPhase},
	},
}

// manifestKinds has more kinds, which only charts and plain manifests hold.
var manifestKinds = []kindRow{
	{"", []string{"ResourceQuota", "LimitRange"}, Traits{Phase: "policies"}},
	{"node.k8s.io", []string{"RuntimeClass"}, Traits{Phase: "policies"}},
	{"storage.k8s.io", []string{"CSIDriver"}, Traits{Phase: "storage"}},
	{"networking.k8s.io", []string{"IngressClass"}, Traits{Phase: infrastructurePhase}},
	{"apps", []string{"DaemonSet"}, Traits{Phase: WorkloadPhase, Probe: ProbeReplicas, Workload: true}},
	{"batch", []string{"Job"}, Traits{Phase: WorkloadPhase, Probe: ProbeJob}},
	{"apiregistration.k8s.io", []string{"APIService"}, Traits{Phase: AdmissionPhase, Probe: ProbeAPIService}},
	{
		"admissionregistration.k8s.io", []string{
			"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy",
			"MutatingAdmissionPolicyBinding",
		},
		Traits{Phase: AdmissionPhase},
	},
}

var allKinds = slices.Concat(kindTable, manifestKinds)

// isBuiltIn reports whether Kubernetes itself serves a group.
func isBuiltIn(group string) bool { return builtInGroups[group] }

var builtInGroups = func() map[string]bool {
	groups := map[string]bool{"apiextensions.k8s.io": true, "apiregistration.k8s.io": true}
	for kind := range scheme.Scheme.AllKnownTypes() {
		groups[kind.Group] = true
	}
	return groups
}()

var phaseNames = func() (names []string) {
	for _, row := range kindTable {
		names = append(names, row.Phase)
	}
	return slices.Compact(names)
}()

// TraitsOf looks a kind up. One that the tables lack is optional if others of its group are.
func TraitsOf(kind schema.GroupKind) Traits {
	unlisted := Traits{Phase: WorkloadPhase, Probe: ProbeStatus, Custom: !isBuiltIn(kind.Group)}
	for _, row := range allKinds {
		if row.group == kind.Group {
			if slices.Contains(row.kinds, kind.Kind) {
				return row.Traits
			}
			unlisted.Optional = row.Optional
		}
	}
	return unlisted
}

// PhaseOf returns the position and name of the phase that a kind belongs to.
func PhaseOf(kind schema.GroupKind) (position int, name string) {
	name = TraitsOf(kind).Phase
	return slices.Index(phaseNames, name), name
}

// KnownKinds returns every kind that an OLM bundle may lead to, in rollout order.
func KnownKinds() []schema.GroupKind {
	var known []schema.GroupKind
	for _, row := range kindTable {
		for _, kind := range row.kinds {
			known = append(known, schema.GroupKind{Group: row.group, Kind: kind})
		}
	}
	return known
}

// IsOptional reports whether objects of a kind are skipped on a cluster that does not serve it.
func IsOptional(kind schema.GroupKind) bool { return TraitsOf(kind).Optional }

// CompareObjects orders objects as they are rolled out: by phase, then group, version, kind, namespace and name.
func CompareObjects(a, b v1.ObjectIdentity) int {
	left, right := a.GroupVersionKind(), b.GroupVersionKind()
	leftPhase, _ := PhaseOf(left.GroupKind())
	rightPhase, _ := PhaseOf(right.GroupKind())
	return cmp.Or(cmp.Compare(leftPhase, rightPhase), cmp.Compare(left.Group, right.Group),
		cmp.Compare(left.Version, right.Version),
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
