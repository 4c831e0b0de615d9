// Command apidoc prints the API reference, in Markdown, from the CRD files that it is given.
package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

const preamble = `# API reference

<!-- Generated from api/v1 by "make generate". Do not edit. -->

` + "`kubectl explain` gives the same text. A field that is required is so only where its parent is present.\n"

func main() {
	log.SetFlags(0)
	var crds []apiextensionsv1.CustomResourceDefinition
	for _, file := range os.Args[1:] {
		content, err := os.ReadFile(file)
		if err != nil {
			log.Fatal(err)
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(content, &crd); err != nil {
			log.Fatalf("%s: %v", file, err)
		}
		crds = append(crds, crd)
	}
	slices.SortFunc(crds, func(a, b apiextensionsv1.CustomResourceDefinition) int {
		return cmp.Compare(a.Spec.Names.Kind, b.Spec.Names.Kind)
	})
	fmt.Print(preamble, "\n")
	for _, crd := range crds {
		fmt.Printf("- [%s](#%s)\n", crd.Spec.Names.Kind, strings.ToLower(crd.Spec.Names.Kind))
	}
	for _, crd := range crds {
		printKind(crd.Spec)
	}
}

func printKind(crd apiextensionsv1.CustomResourceDefinitionSpec) {
	for _, version := range crd.Versions {
		root := version.Schema.OpenAPIV3Schema
		fmt.Printf("\n## %s\n\n%s\n\n`%s/%s`, %s scope.", crd.Names.Kind, root.Description, crd.Group, version.Name,
			strings.ToLower(string(crd.Scope)))
		if len(crd.Names.ShortNames) > 0 {
			fmt.Printf(" Short names: `%s`.", strings.Join(crd.Names.ShortNames, "`, `"))
		}
		for _, rule := range root.XValidations {
			fmt.Printf(" %s.", sentence(rule.Message))
		}
		fmt.Println()
		for _, part := range []string{"spec", "status"} {
			fmt.Print("\n| Field | Type | Description | Rules |\n|---|---|---|---|\n")
			printField(part, root.Properties[part], slices.Contains(root.Required, part))
		}
	}
}

func printField(path string, field schema, required bool) {
	fmt.Printf("| `%s` | %s | %s | %s |\n", path, typeOf(field), cell(field.Description),
		cell(strings.Join(rulesOf(field, required), "; ")))
	if field.Items != nil {
		path, field = path+"[]", *field.Items.Schema
	}
	if isCondition(field) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(field.Properties)) {
		printField(path+"."+name, field.Properties[name], slices.Contains(field.Required, name))
	}
}

// isCondition recognises metav1.Condition, whose fields every reader knows.
func isCondition(field schema) bool {
	return slices.Contains(field.Required, "lastTransitionTime") && slices.Contains(field.Required, "reason")
}

func typeOf(field schema) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case isCondition(field):
		return "Condition"
	case field.Format == "date-time":
		return "time"
	}
	return field.Type
}

func rulesOf(field schema, required bool) []string {
	var rules []string
	if required {
		rules = append(rules, "required")
	}
	if len(field.Enum) > 0 {
		var values []string
		for _, value := range field.Enum {
			values = append(values, literal(value))
		}
		rules = append(rules, "one of "+strings.Join(values, ", "))
	}
	if field.Default != nil {
		rules = append(rules, "default "+literal(*field.Default))
	}
	if field.Minimum != nil {
		rules = append(rules, fmt.Sprintf("at least %.0f", *field.Minimum))
	}
	if field.Maximum != nil {
		rules = append(rules, fmt.Sprintf("at most %.0f", *field.Maximum))
	}
	if field.MaxLength != nil {
		rules = append(rules, fmt.Sprintf("at most %d characters", *field.MaxLength))
	}
	if field.MaxItems != nil {
		rules = append(rules, fmt.Sprintf("at most %d items", *field.MaxItems))
	}
	if field.Pattern != "" {
		rules = append(rules, "matches `"+field.Pattern+"`")
	}
	for _, rule := range field.XValidations {
		rules = append(rules, rule.Message)
	}
	if field.Items != nil {
		for _, rule := range rulesOf(*field.Items.Schema, false) {
			rules = append(rules, "each: "+rule)
		}
	}
	return rules
}

func literal(value apiextensionsv1.JSON) string {
	return "`" + strings.Trim(string(value.Raw), `"`) + "`"
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "<", "&lt;").Replace(strings.Join(strings.Fields(text), " "))
}
