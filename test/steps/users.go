package steps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cucumber/godog"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// A user is a ServiceAccount with a token of its own, and no rights but those that a step gives.
// `KUBECONFIG=alice revisor list` runs as the user "alice".
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^Revisor is deployed with delegation$`, w.deployWithDelegation)
		sc.Step(`^the user `+quoted+` with the ClusterRoles? `+quotedList+`$`, w.addUser)
		sc.Step(`^the user `+quoted+` who may `+quoted+` on `+quoted+`(?: named `+quoted+`)?$`, w.addUserWhoMay)
		sc.Step(`^the viewer `+quoted+`$`, func(user string) error {
			if err := w.run("kubectl apply -f - < "+w.vars["CHECKOUT"]+"/config/controller/viewer.yaml", ""); err != nil {
				return err
			}
			// Kubernetes aggregates the role, and the controller adds the indexes to it.
			const rights = `for it in clusterextensions $(kubectl get cm -A -l olm.operatorframework.io/catalog-index -o name)
				do KUBECONFIG=%s kubectl auth can-i get $it -q || echo "lacks $it"; done`
			if err := w.addUser(user, `"revisor-viewer"`); err != nil {
				return err
			}
			return w.pollCommand(fmt.Sprintf(rights, user), func(output string) error {
				return containsNone("the viewer's rights", output, `"lacks"`)
			})
		})
		sc.Step(`^`+quoted+` may impersonate the ServiceAccount `+quoted+`$`, func(user, account string) error {
			return w.run(fmt.Sprintf("kubectl -n %[1]s create role %[2]s-as-%[3]s --verb impersonate --resource serviceaccounts --resource-name %[3]s && "+
				"kubectl -n %[1]s create rolebinding %[2]s-as-%[3]s --role %[2]s-as-%[3]s --serviceaccount %[4]s:%[2]s", operatorNamespace, user, account, systemNamespace), "")
		})
		sc.Step(`^`+quoted+` is refused each of these:$`, w.refusesUser)
	})
}

func (w *world) deployWithDelegation() error {
	if _, err := w.localCluster(); err != nil {
		return err
	}
	const deploy = "revisor manifests --image example.com/revisor:1 --delegation --api-group %s | kubectl apply --server-side -l app.kubernetes.io/name=revisor -f -"
	if err := w.run(fmt.Sprintf(deploy, revisorv1.GroupVersion.Group), ""); err != nil {
		return err
	}
	if err := errors.Join(w.addUserWhoMay("probe", "create", "clusterroles", ""), w.startAsDeployed()); err != nil {
		return err
	}
	// The API server takes up a policy within a second, and this is the last.
	return w.pollCommand("KUBECONFIG=probe kubectl create clusterrole revisor:extension:probe --verb create --resource clusterroles --dry-run=server || true",
		func(output string) error { return containsAll("the output", output, `"under delegation"`) })
}

func (w *world) addUser(user, roles string) error {
	manifests := fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: %s}}", user, systemNamespace)
	for _, role := range unquote(roles) {
		manifests += fmt.Sprintf(`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "%[1]s:%[2]s"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "%[2]s"}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]`, user, role, systemNamespace)
	}
	if err := w.apply(manifests); err != nil {
		return err
	}
	return w.writeAccountKubeconfig(user, user)
}

// addUserWhoMay takes lists with commas. It may be used again for the same user.
func (w *world) addUserWhoMay(user, verbs, resources, name string) error {
	role := strings.NewReplacer(",", "-", "/", "-", "*", "all").Replace(strings.Join([]string{user, verbs, resources, name}, "."))
	list := func(items string) string { return `["` + strings.ReplaceAll(items, ",", `", "`) + `"]` }
	rule := fmt.Sprintf("apiGroups: [%s, rbac.authorization.k8s.io], resources: %s, verbs: %s", revisorv1.GroupVersion.Group, list(resources), list(verbs))
	if name != "" {
		rule += ", resourceNames: " + list(name)
	}
	if err := w.apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %q}, rules: [{%s}]}", role, rule)); err != nil {
		return err
	}
	return w.addUser(user, `"`+role+`"`)
}

// refusesUser takes the columns command and because.
func (w *world) refusesUser(user string, attempts *godog.Table) error {
	var faults []error
	for _, attempt := range records(attempts) {
		if err := w.try("export KUBECONFIG="+user+"; "+attempt["command"], ""); err != nil {
			return err
		}
		if err := w.result.failedWith(`"` + attempt["because"] + `"`); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", attempt["command"], err))
		}
	}
	return errors.Join(faults...)
}
