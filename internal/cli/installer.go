package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// installerFlags describe the ServiceAccount that installs a bundle.
type installerFlags struct {
	name              string
	allowClusterAdmin bool
}

func (f *installerFlags) addTo(set *pflag.FlagSet) {
	set.StringVar(&f.name, "service-account", "", "the name of the account that installs (default: PACKAGE-installer)")
	set.BoolVar(&f.allowClusterAdmin, "allow-cluster-admin", false,
		"print that account's roles even if they amount to cluster-admin")
}

// rbacFor returns the account and the roles that install a bundle's objects. It refuses roles that would make
// cluster-admin of whoever may act as the account.
func (f *installerFlags) rbacFor(
	cmd *cobra.Command, source *bundle.Bundle, namespace string, objects []*unstructured.Unstructured,
) ([]*unstructured.Unstructured, error) {
	account := check.Account{Namespace: namespace, Name: cmp.Or(f.name, source.Package+"-installer")}
	escalations, err := check.InstallerEscalations(objects)
	if err != nil {
		return nil, err
	}
	var refusals, warnings []string
	for _, escalation := range escalations {
		switch {
		case escalation.Possible:
			warnings = append(warnings, fmt.Sprintf("%s may be able to become cluster-admin by %s", account, escalation))
		case f.allowClusterAdmin:
			warnings = append(warnings, fmt.Sprintf("%s amounts to cluster-admin by %s", account, escalation))
		default:
			refusals = append(refusals, terminal.Line(escalation.String()))
		}
	}
	if len(refusals) > 0 {
		return nil, fmt.Errorf("the rights that install %s amount to cluster-admin:\n  %s\n"+
			"Whoever may act as %s would have that. Leave this operator to the administrators, "+
			"or pass --allow-cluster-admin to print the roles all the same",
			source.Name, strings.Join(refusals, "\n  "), account)
	}
	printWarnings(cmd, warnings)
	return check.InstallerRBAC(objects, account, source.Name)
}
