package render

import (
	"fmt"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// checkInstallMode reports whether the operator, installed in namespace, can watch watched (empty for all).
func checkInstallMode(csv *bundle.CSV, namespace, watched string) error {
	all := csv.Supports(v1alpha1.InstallModeTypeAllNamespaces)
	own := csv.Supports(v1alpha1.InstallModeTypeOwnNamespace)
	single := csv.Supports(v1alpha1.InstallModeTypeSingleNamespace)
	if watched == "" && all || watched == namespace && own || watched != "" && watched != namespace && single {
		return nil
	}

	var message string
	switch {
	case own && single:
		message = "watches one namespace; set it to that namespace's name"
	case own:
		message = fmt.Sprintf("can watch its own namespace but no other single one; set it to %q", namespace)
	case single:
		message = fmt.Sprintf("watches one namespace other than its own; set it to a namespace other than %q", namespace)
	default:
		message = "always watches all namespaces; remove it"
	}
	if all && (own || single) {
		message += ", or remove it to watch all namespaces"
	}
	message = csv.Metadata.Name + " " + message
	if watched == "" {
		message = "required: " + message
	}
	return &ConfigError{[]document.Problem{{Path: "watchNamespace", Message: message}}}
}
