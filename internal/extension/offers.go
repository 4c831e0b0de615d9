package extension

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// The functions here word what a catalog offers and deprecates, for an extension's status.

// availableIn looks past the query's range. The next version is the one within it, if there is such a one.
func availableIn(pkg *catalog.Package, query catalog.Query) *v1.AvailableVersions {
	newest := query.Installed
	if newest == nil {
		return nil
	}
	var available v1.AvailableVersions
	allowed := pkg.Path(newest, query)
	query.Range = catalog.Range{}
	if path := pkg.Path(newest, query); len(path) > 0 {
		newest = path[len(path)-1]
		available.Next, available.Latest = append(allowed, path...)[0].Version.String(), newest.Version.String()
	}
	if other, channel := pkg.NewerElsewhere(newest, query.Channels); other != nil {
		available.OtherChannel, available.OtherVersion = channel, other.Version.String()
	}
	if available == (v1.AvailableVersions{}) {
		return nil
	}
	return &available
}

func conditionsFor(pkg *catalog.Package, chosen *catalog.Bundle, query catalog.Query) []metav1.Condition {
	var installed string
	if query.Installed != nil {
		installed = query.Installed.Name
	}
	found := pkg.Deprecations(query.Channels, installed)
	all := slices.DeleteFunc([]string{found.Package, found.Channels, found.Bundle},
		func(message string) bool { return message == "" })
	bundle := deprecation(v1.TypeBundleDeprecated, found.Bundle)
	if query.Installed == nil {
		bundle = noBundle()
	}
	upgrade := condition.False(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is held back")
	if held, outside, why := pkg.Beyond(chosen, query); held != nil {
		upgrade = condition.True(v1.TypeUpgradeAvailable, v1.ReasonUnreachable,
			fmt.Sprintf("%s is available, but %s", held.Version, why))
		if outside {
			upgrade.Reason = v1.ReasonOutsideVersionRange
		}
	}
	return []metav1.Condition{
		deprecation(v1.TypeDeprecated, strings.Join(all, "\n")),
		deprecation(v1.TypePackageDeprecated, found.Package),
		deprecation(v1.TypeChannelDeprecated, found.Channels),
		bundle, upgrade,
	}
}

func deprecation(conditionType, message string) metav1.Condition {
	if message == "" {
		return condition.False(conditionType, v1.ReasonNotDeprecated, "not deprecated")
	}
	return condition.True(conditionType, v1.ReasonDeprecated, message)
}

func noBundle() metav1.Condition {
	return condition.Unknown(v1.TypeBundleDeprecated, v1.ReasonAbsent, "no bundle is installed")
}

func unknownConditions(known known) []metav1.Condition {
	const message = "the package was not resolved in a catalog"
	unknown := func(conditionType string) metav1.Condition {
		return condition.Unknown(conditionType, v1.ReasonDeprecationStatusUnknown, message)
	}
	bundle := unknown(v1.TypeBundleDeprecated)
	if known.installed == nil {
		bundle = noBundle()
	}
	return []metav1.Condition{
		unknown(v1.TypeDeprecated), unknown(v1.TypePackageDeprecated), unknown(v1.TypeChannelDeprecated), bundle,
		condition.Unknown(v1.TypeUpgradeAvailable, v1.ReasonUnresolved, message),
	}
}
