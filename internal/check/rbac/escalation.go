package rbac

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// An Escalation is a rule by which its holder can gain far more than the rule names.
type Escalation struct {
	Namespace string
	Rule      rbacv1.PolicyRule
	Why       string
	// Possible is true if it leads to cluster-admin only on some clusters. Otherwise it amounts to that.
	Possible bool
}

func (e Escalation) String() string { return Describe(e.Rule) + Where(e.Namespace) + ": " + e.Why }

// scope says where a rule must apply to open a route.
type scope int

const (
	// The zero value is cluster-wide only.
	_ scope = iota
	// inSystem is cluster-wide, or in one of the systemNamespaces.
	inSystem
	anywhere
)

// systemNamespaces hold ServiceAccounts that are cluster-admin, or can become it.
var systemNamespaces = []string{"kube-system", "revisor-system"}

// harmlessRoles are those of Kubernetes and OpenShift that operators bind, and that allow no write and no Secret.
var harmlessRoles = []string{
	"system:auth-delegator", "extension-apiserver-authentication-reader", "system:discovery", "system:basic-user",
	"system:public-info-viewer", "system:monitoring", "view", "cluster-monitoring-view",
}

// A route is one way to cluster-admin. Any of its verbs on any of its resources opens it.
type route struct {
	verbs, groups, resources []string
	scope                    scope
	// unnamedOnly is true if resourceNames close the route.
	unnamedOnly bool
	// exempt lists the resourceNames that close it. If only is set, all others than those do.
	exempt, only []string
	// with, if set, lists verbs of which the holder needs one too, on the same resource.
	with     []string
	possible bool
	why      string
}

func words(list ...string) []string { return list }

var (
	writing     = words("create", "update", "patch")
	reading     = words("get", "list", "watch")
	core        = words("")
	rbacGroup   = words(rbacv1.GroupName)
	admission   = words("admissionregistration.k8s.io")
	ownGroups   = words(v1.OLMGroup, v1.RevisorGroup)
	olmv0       = words("operators.coreos.com")
	eitherRoles = words("clusterroles", "roles")
)

// routes has the most telling first, since a rule is reported for the first that it opens.
var routes = []route{
	{verbs: words("*"), groups: words("*"), resources: words("*"), scope: inSystem,
		why: "that is every right there is"},
	{verbs: words("escalate"), groups: rbacGroup, resources: eitherRoles, scope: inSystem,
		why: "it can put any right into the role; installing an aggregated ClusterRole takes this"},
	{verbs: words("bind"), groups: rbacGroup, resources: eitherRoles, scope: inSystem, exempt: harmlessRoles,
		why: "it can give itself the role, whatever rights that has or comes to have"},
	{verbs: words("impersonate"), groups: core, resources: words("users", "groups"),
		why: "it can act as an administrator"},
	{verbs: words("impersonate"), groups: core, resources: words("serviceaccounts"), scope: inSystem,
		why: "it can act as an account that is cluster-admin"},
	{verbs: words("create"), groups: core, resources: words("serviceaccounts/token"), scope: inSystem,
		why: "it can get the token of an account that is cluster-admin"},
	{verbs: writing, with: reading, groups: core, resources: words("secrets"), scope: inSystem,
		why: "it can create a token Secret for an account that is cluster-admin, and read the token"},
	{verbs: writing, groups: words("", "apps", "batch", "apps.openshift.io"), scope: inSystem,
		resources: words("pods", "pods/ephemeralcontainers", "replicationcontrollers", "deployments", "daemonsets",
			"statefulsets", "replicasets", "jobs", "cronjobs", "deploymentconfigs"),
		why: "it can run a pod as an account that is cluster-admin"},
	{verbs: words("create", "get"), groups: core, resources: words("pods/exec", "pods/attach"), scope: inSystem,
		why: "it can run commands in the control plane's pods"},
	{verbs: words("create", "get"), groups: core, resources: words("nodes/proxy"),
		why: "it can run commands in any pod, through the kubelet"},
	{verbs: words("approve"), groups: words("certificates.k8s.io"), resources: words("signers"),
		only: words("kubernetes.io/*", "kubernetes.io/kube-apiserver-client"),
		why:  "it can approve a client certificate for any user"},
	{verbs: writing, groups: admission,
		resources: words("mutatingwebhookconfigurations", "mutatingadmissionpolicies"),
		why:       "it can rewrite what anyone else writes, such as an administrator's pod or binding"},
	{verbs: words("update", "patch", "delete", "deletecollection"), groups: admission, unnamedOnly: true,
		resources: words("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
		why:       "it can turn off the policies that confine it under delegation"},
	{verbs: words("update", "patch", "delete"), groups: admission,
		resources: words("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
		only:      words("revisor-extensions", "revisor-approvals", "revisor-reserved"),
		why:       "it can turn off the policies that confine it under delegation"},
	{verbs: writing, groups: olmv0, scope: anywhere,
		resources: words("subscriptions", "installplans"),
		why:       "it can have OLM install a bundle, which names its own rights"},
	{verbs: writing, groups: ownGroups,
		resources: words("clusterextensions", "clusterextensionrevisions", "clustercatalogs", "clusterproxies"),
		why:       "unless delegation is on, it can have a bundle installed, which names its own rights"},
	{verbs: words("update", "patch"), groups: ownGroups,
		resources: words("clusterextensions/status", "clusterextensionrevisions/status", "clustercatalogs/status",
			"clusterproxies/status"),
		why: "unless delegation is on, it can forge the records by which Revisor decides what to apply"},
	{verbs: writing, groups: words("machineconfiguration.openshift.io"), resources: words("machineconfigs"),
		why: "it can write any file on the control plane's nodes"},

	{possible: true, verbs: reading, groups: core, resources: words("secrets"), scope: inSystem, unnamedOnly: true,
		why: "it can read an administrator's token, if a Secret holds one"},
	{possible: true, verbs: writing, groups: core, resources: words("secrets"), scope: inSystem,
		why: "it can have a Secret filled with an administrator's token, which another version may read"},
	{possible: true, verbs: writing, groups: words("user.openshift.io"),
		resources: words("groups", "users", "identities", "useridentitymappings"),
		why:       "on OpenShift, it can put a user into a group of administrators, or map a login to one of them"},
	{possible: true, verbs: writing, groups: words("oauth.openshift.io"),
		resources: words("oauthaccesstokens", "oauthauthorizetokens"),
		why:       "on OpenShift, it can make a token for any user"},
	{possible: true, verbs: writing, groups: olmv0, scope: anywhere,
		resources: words("clusterserviceversions", "catalogsources", "operatorgroups"),
		why:       "where OLMv0 runs, it can steer the workloads, webhooks and roles that OLM makes"},
	{possible: true, verbs: writing, groups: ownGroups,
		resources: words("clusterrolloutpolicies", "clusterrolloutpolicies/status"),
		why:       "unless delegation is on, it can release other extensions' upgrades, which name their own rights"},
	{possible: true, verbs: writing, groups: admission, resources: words("validatingwebhookconfigurations"),
		why: "it can have every Secret that is written sent to itself"},
	{possible: true, verbs: writing, groups: core, resources: words("persistentvolumes"),
		why: "it can mount a node's files"},
	{possible: true, verbs: words("use", "create", "update", "patch"), groups: words("security.openshift.io"),
		resources: words("securitycontextconstraints"), scope: anywhere,
		exempt: words("restricted", "restricted-v2", "nonroot", "nonroot-v2"),
		why:    "it may run a pod that takes over its node"},
	{possible: true, verbs: writing, groups: words("apiextensions.k8s.io", "apiregistration.k8s.io"),
		resources: words("customresourcedefinitions", "apiservices"), unnamedOnly: true,
		why: "it can answer for any other API, through a conversion webhook or a server of its own"},
}

// Escalations returns the rules that lead to cluster-admin, each with its reason.
func (r Rules) Escalations() (found []Escalation) {
	for _, namespace := range r.Namespaces() {
		for _, rule := range r[namespace] {
			at := slices.IndexFunc(routes, func(way route) bool { return way.isOpenedBy(rule, namespace, r) })
			if at < 0 {
				continue
			}
			way := routes[at]
			rule.Verbs = slices.DeleteFunc(slices.Clone(rule.Verbs), func(verb string) bool {
				return verb != rbacv1.VerbAll && !slices.Contains(way.verbs, verb)
			})
			found = append(found, Escalation{Namespace: namespace, Rule: rule, Why: way.why, Possible: way.possible})
		}
	}
	return found
}

func (way route) isOpenedBy(rule rbacv1.PolicyRule, namespace string, all Rules) bool {
	applies := namespace == "" || way.scope == anywhere ||
		way.scope == inSystem && slices.Contains(systemNamespaces, namespace)
	opens := func(name string) bool {
		listed := way.only == nil || slices.Contains(way.only, name)
		return listed && !way.unnamedOnly && !slices.Contains(way.exempt, name)
	}
	if !applies || len(rule.ResourceNames) > 0 && !slices.ContainsFunc(rule.ResourceNames, opens) {
		return false
	}
	completes := func(other rbacv1.PolicyRule) bool { return way.allows(other, way.with) }
	return way.allows(rule, way.verbs) && (way.with == nil || slices.ContainsFunc(all.in(namespace), completes))
}

// allows reports whether a rule has one of the verbs on one of the route's resources, under any name.
func (way route) allows(rule rbacv1.PolicyRule, verbs []string) bool {
	rule.ResourceNames = nil
	wanted := rbacv1.PolicyRule{Verbs: verbs, APIGroups: way.groups, Resources: way.resources}
	return slices.ContainsFunc(validation.BreakdownRule(wanted), func(piece rbacv1.PolicyRule) bool {
		return Rules{"": {rule}}.Covers("", piece)
	})
}
