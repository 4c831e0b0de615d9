package bundle

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OperatorConditionVariable tells an operator the name of its OperatorCondition.
const OperatorConditionVariable = "OPERATOR_CONDITION_NAME"

// csvMetadataProperty is where a catalog repeats these fields of a CSV.
const csvMetadataProperty = "olm.csv.metadata"

// Platform is what a bundle asks of the cluster itself.
type Platform struct {
	MinKubeVersion string                    `json:"minKubeVersion,omitempty"`
	NativeAPIs     []metav1.GroupVersionKind `json:"nativeAPIs,omitempty"`
	// MaxOpenShiftVersion is as written, such as 4.16.
	MaxOpenShiftVersion string `json:"-"`
}

// PlatformOf reads a bundle's Properties, which its revisions record.
func PlatformOf(properties []Property) Platform {
	var platform Platform
	for _, property := range properties {
		switch property.Type {
		case csvMetadataProperty:
			_ = json.Unmarshal(property.Value, &platform) // The last is the one that Parse wrote.
		case "olm.maxOpenShiftVersion":
			platform.MaxOpenShiftVersion = strings.Trim(string(property.Value), `"`)
		}
	}
	return platform
}

// requirements returns what the CSV needs, as the properties that a catalog would list.
func (c *CSV) requirements() []Property {
	var properties []Property
	add := func(kind string, value any) { properties = append(properties, Property{kind, encode(value)}) }
	for _, required := range slices.Concat(c.Spec.CRDs.Required, c.Spec.APIServices.Required) {
		if _, group, _ := strings.Cut(required.Name, "."); !c.Spec.CRDs.Owns(required.Name) {
			add("olm.gvk.required", metav1.GroupVersionKind{Group: cmp.Or(required.Group, group), Version: required.Version, Kind: required.Kind})
		}
	}
	if c.Spec.MinKubeVersion != "" || len(c.Spec.NativeAPIs) > 0 {
		add(csvMetadataProperty, Platform{MinKubeVersion: c.Spec.MinKubeVersion, NativeAPIs: c.Spec.NativeAPIs})
	}
	return properties
}

// usesOperatorCondition goes by the only signs that a bundle can give: it asks for rights to the kind, or names the variable.
func (c *CSV) usesOperatorCondition() bool {
	strategy := c.Spec.Install.StrategySpec
	var rules []rbacv1.PolicyRule
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		rules = append(rules, permission.Rules...)
	}
	deployments := encode(strategy.DeploymentSpecs)
	return strings.Contains(string(deployments), OperatorConditionVariable) || slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.APIGroups, "operators.coreos.com") &&
			(slices.Contains(rule.Resources, "operatorconditions") || slices.Contains(rule.Resources, "operatorconditions/status"))
	})
}
