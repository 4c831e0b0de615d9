package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

type (
	crd         = apiextensionsv1.CustomResourceDefinition
	crdVersion  = apiextensionsv1.CustomResourceDefinitionVersion
	schemaProps = apiextensionsv1.JSONSchemaProps
)

// Risk is a change to a CRD that could break its users.
type Risk struct {
	// Version is the API version affected, "v1alpha1 → v1" between two served ones, or empty for the whole CRD.
	Version string
	Path    string
	Detail  string
}

func (r Risk) String() string {
	where := strings.TrimSpace(r.Version + " " + r.Path)
	if where == "" {
		return r.Detail
	}
	return where + ": " + r.Detail
}

const fieldRemoved = "field removed"

// Risks lists what Strict enforcement rejects in replacing one CRD with another.
func Risks(from, to *apiextensionsv1.CustomResourceDefinition) []Risk {
	risks := fatalRisks(from, to)
	for _, old := range from.Spec.Versions {
		if next := versionOf(to, old.Name); next != nil {
			risks = append(risks, compareSchemas(old.Name, schemaOf(&old), schemaOf(next))...)
		}
	}
	known := servedVersionRisks(from)
	for _, risk := range servedVersionRisks(to) {
		if !slices.Contains(known, risk) {
			risks = append(risks, risk)
		}
	}
	return risks
}

// fatalRisks are the changes that the API server itself refuses.
func fatalRisks(from, to *crd) []Risk {
	var risks []Risk
	if from.Spec.Scope != to.Spec.Scope {
		risks = append(risks, Risk{Detail: fmt.Sprintf("scope changes from %s to %s", from.Spec.Scope, to.Spec.Scope)})
	}
	for _, name := range droppedVersions(from, to) {
		risks = append(risks, Risk{Detail: fmt.Sprintf("stored version %s is removed", name)})
	}
	return risks
}

func droppedVersions(from, to *crd) []string {
	return slices.DeleteFunc(storedVersions(from), func(name string) bool { return versionOf(to, name) != nil })
}

// servedVersionRisks compares each served version with the later ones. Without a webhook they show the same data.
func servedVersionRisks(c *crd) []Risk {
	if convertsByWebhook(c) {
		return nil
	}
	served := slices.DeleteFunc(slices.Clone(c.Spec.Versions), func(v crdVersion) bool { return !v.Served })
	slices.SortFunc(served, func(a, b crdVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Name, b.Name)
	})
	var risks []Risk
	for i, earlier := range served {
		for _, later := range served[i+1:] {
			risks = append(risks, compareSchemas(earlier.Name+" → "+later.Name, schemaOf(&earlier), schemaOf(&later))...)
		}
	}
	return slices.DeleteFunc(risks, func(r Risk) bool { return r.Detail == fieldRemoved })
}

func compareSchemas(version string, from, to *schemaProps) []Risk {
	var risks []Risk
	var walk func(path string, from, to *schemaProps)
	walk = func(path string, from, to *schemaProps) {
		report := func(detail string) { risks = append(risks, Risk{version, strings.TrimPrefix(path, "."), detail}) }
		if from == nil {
			return
		}
		if to == nil {
			report(fieldRemoved)
			return
		}
		for _, detail := range compareProperty(from, to) {
			report(detail)
		}
		if from.Type != to.Type {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(from.Properties)) {
			walk(path+"."+name, property(from, name), property(to, name))
		}
		walk(path+"[*]", items(from), items(to))
		walk(path+".*", mapValues(from), mapValues(to))
	}
	walk("", from, to)
	return risks
}

// compareProperty judges one node of a schema, leaving its children aside.
func compareProperty(from, to *schemaProps) []string {
	if from.Type != to.Type {
		return []string{fmt.Sprintf("type changes from %q to %q", from.Type, to.Type)}
	}
	var details []string
	for _, name := range to.Required {
		if !slices.Contains(from.Required, name) {
			details = append(details, name+" becomes required")
		}
	}
	if old, next := jsonText(from.Default), jsonText(to.Default); old != next {
		details = append(details, fmt.Sprintf("default changes from %s to %s", old, next))
	}
	details = slices.Concat(details, compareEnums(from.Enum, to.Enum),
		tightened("minimum", from.Minimum, to.Minimum), tightened("maximum", from.Maximum, to.Maximum),
		tightened("minLength", from.MinLength, to.MinLength), tightened("maxLength", from.MaxLength, to.MaxLength),
		tightened("minItems", from.MinItems, to.MinItems), tightened("maxItems", from.MaxItems, to.MaxItems),
		tightened("minProperties", from.MinProperties, to.MinProperties),
		tightened("maxProperties", from.MaxProperties, to.MaxProperties))
	for _, keyword := range otherDifferences(from, to) {
		details = append(details, keyword+" changes")
	}
	return details
}

func compareEnums(from, to []apiextensionsv1.JSON) []string {
	if len(to) == 0 {
		return nil
	}
	if len(from) == 0 {
		return []string{"values become limited to an enum"}
	}
	var details []string
	for _, value := range from {
		text := jsonText(&value)
		if !slices.ContainsFunc(to, func(other apiextensionsv1.JSON) bool { return jsonText(&other) == text }) {
			details = append(details, "enum value "+text+" removed")
		}
	}
	return details
}

func tightened[N int64 | float64](keyword string, from, to *N) []string {
	lower := strings.HasPrefix(keyword, "min")
	switch {
	case to == nil:
		return nil
	case from == nil:
		return []string{fmt.Sprintf("%s %v added", keyword, *to)}
	case lower && *to > *from, !lower && *to < *from:
		return []string{fmt.Sprintf("%s tightens from %v to %v", keyword, *from, *to)}
	}
	return nil
}

// judgedKeywords have a rule of their own, are children, or only document.
var judgedKeywords = []string{
	"type", "required", "default", "enum", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
	"minProperties", "maxProperties", "properties", "items", "description", "title", "example", "externalDocs",
}

// otherDifferences names the keywords that differ and whose effect cannot be judged from the schema alone.
func otherDifferences(from, to *schemaProps) (keywords []string) {
	old, next := reflect.ValueOf(from).Elem(), reflect.ValueOf(to).Elem()
	for i := range old.NumField() {
		a, b := old.Field(i), next.Field(i)
		if a.IsZero() && b.IsZero() || a.Kind() == reflect.Slice && a.Len()+b.Len() == 0 {
			continue
		}
		keyword, _, _ := strings.Cut(old.Type().Field(i).Tag.Get("json"), ",")
		isJudged := slices.Contains(judgedKeywords, keyword) || keyword == "additionalProperties" && mapValues(from) != nil
		if !isJudged && !reflect.DeepEqual(a.Interface(), b.Interface()) {
			keywords = append(keywords, keyword)
		}
	}
	return keywords
}

// jsonText spells a value the same way whatever its key order and spacing.
func jsonText(value *apiextensionsv1.JSON) string {
	if value == nil {
		return "none"
	}
	var decoded any
	if json.Unmarshal(value.Raw, &decoded) == nil {
		if text, err := json.Marshal(decoded); err == nil {
			return string(text)
		}
	}
	return string(value.Raw)
}

func property(s *schemaProps, name string) *schemaProps {
	if child, ok := s.Properties[name]; ok {
		return &child
	}
	return nil
}

func items(s *schemaProps) *schemaProps {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}

func mapValues(s *schemaProps) *schemaProps {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

func keepsUnknownFields(s *schemaProps) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
}

func schemaOf(v *crdVersion) *schemaProps {
	if v == nil || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return &schemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	}
	return v.Schema.OpenAPIV3Schema
}

func indexOf(c *crd, version string) int {
	return slices.IndexFunc(c.Spec.Versions, func(v crdVersion) bool { return v.Name == version })
}

func versionOf(c *crd, name string) *crdVersion {
	if at := indexOf(c, name); at >= 0 {
		return &c.Spec.Versions[at]
	}
	return nil
}

func kindAt(c *crd, version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: c.Spec.Group, Version: version, Kind: c.Spec.Names.Kind}
}

func storageVersion(c *crd) string {
	name, _ := apihelpers.GetCRDStorageVersion(c) // It is empty if there is none.
	return name
}

// storedVersions includes the storage version, so that it also answers for a manifest, which has no status.
func storedVersions(c *crd) []string {
	stored := slices.Clone(c.Status.StoredVersions)
	if current := storageVersion(c); current != "" && !slices.Contains(stored, current) {
		stored = append(stored, current)
	}
	return stored
}

func convertsByWebhook(c *crd) bool {
	return c.Spec.Conversion != nil && c.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}
