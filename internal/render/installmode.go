package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// watchedNamespaces returns what the operator, installed in namespace, watches when the config asks for these. None
// means all.
func watchedNamespaces(csv *bundle.CSV, namespace string, asked []string) ([]string, error) {
	all := csv.Supports(v1alpha1.InstallModeTypeAllNamespaces)
	own := csv.Supports(v1alpha1.InstallModeTypeOwnNamespace)
	single := csv.Supports(v1alpha1.InstallModeTypeSingleNamespace)
	multi := csv.Supports(v1alpha1.InstallModeTypeMultiNamespace)
	withOwn := slices.Contains(asked, namespace)
	switch {
	case len(asked) == 0 && all:
		return nil, nil
	case len(asked) == 0 && own:
		return []string{namespace}, nil
	case len(asked) == 1 && (withOwn && own || !withOwn && single), len(asked) > 1 && multi && (own || !withOwn):
		return asked, nil
	}

	var cures []string
	switch {
	case own && single:
		cures = append(cures, "set it to one namespace")
	case own:
		cures = append(cures, fmt.Sprintf("set it to %q", namespace))
	case single:
		cures = append(cures, fmt.Sprintf("set it to a namespace other than %q", namespace))
	}
	switch {
	case multi && own:
		cures = append(cures, `list several as "a,b"`)
	case multi:
		cures = append(cures, fmt.Sprintf(`list several other than %q as "a,b"`, namespace))
	}
	if all {
		cures = append(cures, "remove it to watch all namespaces")
	}
	message := fmt.Sprintf("%s cannot watch %q; %s", csv.Metadata.Name, strings.Join(asked, ","),
		strings.Join(cures, ", or "))
	switch {
	case len(asked) == 0:
		message = fmt.Sprintf("required: %s can watch neither all namespaces nor its own; %s", csv.Metadata.Name,
			strings.Join(cures, ", or "))
	case !own && !single && !multi:
		message = csv.Metadata.Name + " always watches all namespaces; remove it"
	}
	return nil, InvalidConfig("watchNamespace", message)
}
