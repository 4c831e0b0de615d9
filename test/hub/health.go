package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// readability is what a CRD's schema shows of its objects' health, from least to most.
type readability int

const (
	noCRD readability = iota
	noStatus
	otherFields
	freeForm
	someConditions
	namedCondition
)

func (r readability) String() string {
	return []string{
		"no CRD", "no status", "a status without such conditions", "a status without a schema",
		"conditions, of types that the schema does not name", "a condition that tells health, by name",
	}[r]
}

// reportHealth says, for each package's newest bundle, whether verify could judge its objects with no expression.
func reportHealth(packages []pkg) error {
	slices.SortFunc(packages, func(a, b pkg) int { return cmp.Compare(a.name, b.name) })
	byPackage, byCRD, unrendered := map[readability]int{}, map[readability]int{}, 0
	for _, p := range packages {
		release, err := p.render(p.folders[len(p.folders)-1])
		if err != nil {
			unrendered++
			continue
		}
		best := noCRD
		for _, object := range release.Objects {
			if object.GroupVersionKind().GroupKind() != kube.CRD {
				continue
			}
			crd, err := revision.AsCRD(object)
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			found := readabilityOf(crd)
			byCRD[found]++
			best = max(best, found)
		}
		byPackage[best]++
		fmt.Printf("%s: %s\n", p.name, best)
	}
	fmt.Printf("\nOf %d packages, %d render. Each counts under its most readable CRD.\n", len(packages), len(packages)-unrendered)
	for _, found := range slices.Backward(slices.Sorted(maps.Keys(byPackage))) {
		fmt.Printf("%3d packages, %4d CRDs: %s\n", byPackage[found], byCRD[found], found)
	}
	return nil
}

// readabilityOf goes by the storage version. A type of condition is named by a printer column, an enum or a default.
func readabilityOf(crd *apiextensionsv1.CustomResourceDefinition) readability {
	at := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })
	if at < 0 || crd.Spec.Versions[at].Schema == nil || crd.Spec.Versions[at].Schema.OpenAPIV3Schema == nil {
		return freeForm
	}
	version := crd.Spec.Versions[at]
	root := version.Schema.OpenAPIV3Schema
	status, hasStatus := root.Properties["status"]
	conditions := status.Properties["conditions"]
	var item apiextensionsv1.JSONSchemaProps
	if conditions.Items != nil && conditions.Items.Schema != nil {
		item = *conditions.Items.Schema
	}

	var texts []string
	for _, column := range version.AdditionalPrinterColumns {
		if strings.Contains(column.JSONPath, "status.conditions") {
			texts = append(texts, column.JSONPath)
		}
	}
	for _, value := range item.Properties["type"].Enum {
		texts = append(texts, string(value.Raw))
	}
	for _, value := range []*apiextensionsv1.JSON{status.Default, conditions.Default} {
		if value != nil {
			texts = append(texts, string(value.Raw))
		}
	}
	quoted := strings.FieldsFunc(strings.Join(texts, `"`), func(r rune) bool { return r == '"' || r == '\'' })
	_, hasType := item.Properties["type"]
	isOpen := func(schema apiextensionsv1.JSONSchemaProps) bool { return schema.XPreserveUnknownFields != nil }
	switch {
	case slices.ContainsFunc(quoted, verify.IsHealthCondition):
		return namedCondition
	case hasType && len(item.Properties["type"].Enum) == 0, isOpen(item):
		return someConditions
	case isOpen(status), !hasStatus && isOpen(*root):
		return freeForm
	case len(status.Properties) > 0:
		return otherFields
	}
	return noStatus
}
