package rbac

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

// rulesIn reads rules such as "get,list secrets", "escalate rbac.authorization.k8s.io:roles named=a in=ops".
func rulesIn(text string) Rules {
	rules := Rules{}
	for line := range strings.SplitSeq(text, ";") {
		fields, namespace := strings.Fields(line), ""
		group, resource, grouped := strings.Cut(fields[1], ":")
		if !grouped {
			group, resource = "", group
		}
		rule := rbacv1.PolicyRule{APIGroups: words(group), Resources: strings.Split(resource, ",")}
		rule.Verbs = strings.Split(fields[0], ",")
		for _, field := range fields[2:] {
			if key, value, _ := strings.Cut(field, "="); key == "in" {
				namespace = value
			} else {
				rule.ResourceNames = strings.Split(value, ",")
			}
		}
		rules.Add(namespace, rule)
	}
	return rules
}

func TestEscalations(t *testing.T) {
	const rbac, admission = " rbac.authorization.k8s.io:", " admissionregistration.k8s.io:"
	for want, cases := range map[string][]string{
		"certain": {
			"* *:*", "* *:* in=kube-system", "create *:*", "get *:*", "* *", "*" + rbac + "*",
			"* apps:*", "create */exec",
			"escalate" + rbac + "clusterroles named=own", "escalate" + rbac + "roles", "escalate *:clusterroles",
			"bind" + rbac + "clusterroles", "bind" + rbac + "clusterroles named=view,cluster-admin",
			"bind" + rbac + "clusterroles named=edit in=kube-system",
			"impersonate users", "impersonate groups named=system:masters",
			"impersonate serviceaccounts in=revisor-system",
			"create serviceaccounts/token", "create secrets; get secrets", "patch secrets in=kube-system; list secrets",
			"patch apps:deployments named=own", "create batch:jobs in=kube-system", "get nodes/proxy",
			"approve certificates.k8s.io:signers", "approve certificates.k8s.io:signers named=kubernetes.io/*",
			"patch" + admission + "mutatingwebhookconfigurations named=own",
			"delete" + admission + "validatingadmissionpolicybindings",
			"patch" + admission + "validatingadmissionpolicies named=revisor-approvals",
			"create operators.coreos.com:subscriptions in=ops", "patch olm.operatorframework.io:clusterextensions",
			"update operators.coreos.com:installplans",
			"create,update operators.coreos.com:clusterserviceversions,subscriptions,installplans",
			"patch olm.operatorframework.io:clusterextensionrevisions/status",
			"update olm.operatorframework.io:*/status",
			"update revisor-k8s.github.io:clusterextensions/status named=a", "patch *:clustercatalogs/status",
		},
		"possible": {
			"create secrets", "patch secrets in=revisor-system", "create secrets; get secrets in=ops",
			"update user.openshift.io:groups", "create user.openshift.io:useridentitymappings",
			"create oauth.openshift.io:oauthaccesstokens",
			"patch olm.operatorframework.io:clusterrolloutpolicies/status",
			"create,update operators.coreos.com:clusterserviceversions",
			"create operators.coreos.com:catalogsources in=ops",
			"list secrets", "get secrets in=kube-system", "create persistentvolumes",
			"patch" + admission + "validatingwebhookconfigurations named=own",
			"use security.openshift.io:securitycontextconstraints named=privileged in=ops",
			"patch apiextensions.k8s.io:customresourcedefinitions",
		},
		"none": {
			"* example.com:*", "* apps:* in=ops", "* secrets in=ops", "get secrets named=own", "get,list,watch pods",
			"get olm.operatorframework.io:clusterextensionrevisions/status", "list user.openshift.io:groups",
			"get operators.coreos.com:clusterserviceversions", "patch operators.coreos.com:operatorconditions in=ops",
			"create,patch,delete" + admission + "validatingadmissionpolicies named=own",
			"create,patch,delete" + rbac + "clusterroles named=own",
			"bind" + rbac + "clusterroles named=system:auth-delegator", "bind" + rbac + "clusterroles named=edit in=ops",
			"bind" + rbac + "roles named=extension-apiserver-authentication-reader in=kube-system",
			"impersonate serviceaccounts in=ops", "approve certificates.k8s.io:signers named=example.com/*",
			"patch apiextensions.k8s.io:customresourcedefinitions named=widgets.example.com",
			"use security.openshift.io:securitycontextconstraints named=nonroot-v2",
		},
	} {
		for _, text := range cases {
			got, found := "none", rulesIn(text).Escalations()
			for _, escalation := range found {
				if !escalation.Possible {
					got = "certain"
				} else if got == "none" {
					got = "possible"
				}
			}
			if got != want {
				t.Errorf("%s: got %v, want %s", text, found, want)
			}
		}
	}
}
