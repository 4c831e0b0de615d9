package chart

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	textmessage "golang.org/x/text/message"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// validate checks values against the schemas of a chart and its subcharts. at is where they are in the user's.
func validate(chart *helmchart.Chart, values map[string]any, at []string) (warnings []string, _ error) {
	var faults []error
	if len(chart.Schema) > 0 {
		file := chart.ChartFullPath() + "/values.schema.json"
		schema, skipped, err := compile(chart.Schema)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if len(skipped) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s refers to other documents, such as %.200q. "+
				"They are not fetched, so the values that they describe are not checked", file, slices.Min(skipped)))
		}
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); ok {
			found := violations(invalid, at)
			slices.Sort(found)
			faults = append(faults, fmt.Errorf("%s rejects the values: %s", file, strings.Join(slices.Compact(found), "; ")))
		}
	}
	subcharts := slices.SortedFunc(slices.Values(chart.Dependencies()), func(a, b *helmchart.Chart) int {
		return strings.Compare(a.Name(), b.Name())
	})
	for _, subchart := range subcharts {
		if own, ok := values[subchart.Name()].(map[string]any); ok {
			more, err := validate(subchart, own, append(slices.Clip(at), subchart.Name()))
			warnings, faults = append(warnings, more...), append(faults, err)
		}
	}
	return warnings, errors.Join(faults...)
}

// compile reads a schema without a loader, so that it reaches no file and no host. It returns the references it left out.
func compile(text []byte) (_ *jsonschema.Schema, skipped []string, _ error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	const location = "file:///values.schema.json"
	embedded := []string{location}
	eachMap(document, func(fields map[string]any) {
		if id, ok := fields["$id"].(string); ok {
			embedded = append(embedded, strings.TrimSuffix(id, "#"))
		}
	})
	eachMap(document, func(fields map[string]any) {
		reference, _ := fields["$ref"].(string)
		target, _, _ := strings.Cut(strings.TrimPrefix(reference, "./"), "#")
		if !slices.ContainsFunc(embedded, func(id string) bool { return strings.HasSuffix(id, target) }) {
			skipped = append(skipped, target)
			delete(fields, "$ref")
		}
	})
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, document); err != nil {
		return nil, nil, err
	}
	schema, err := compiler.Compile(location)
	return schema, skipped, err
}

func eachMap(content any, visit func(map[string]any)) {
	switch typed := content.(type) {
	case map[string]any:
		visit(typed)
		for _, value := range typed {
			eachMap(value, visit)
		}
	case []any:
		for _, item := range typed {
			eachMap(item, visit)
		}
	}
}

// violations names each value by its path. It quotes none, since any may be a secret.
func violations(invalid *jsonschema.ValidationError, at []string) (found []string) {
	for _, cause := range invalid.Causes {
		found = append(found, violations(cause, at)...)
	}
	if len(found) > 0 {
		return found
	}
	where := slices.Concat(at, invalid.InstanceLocation)
	each := func(keys []string, problem string) []string {
		for _, key := range keys {
			found = append(found, dotted(append(slices.Clip(where), key))+": "+problem)
		}
		return found
	}
	var problem string
	switch rule := invalid.ErrorKind.(type) {
	case *kind.Required:
		return each(rule.Missing, "is required")
	case *kind.AdditionalProperties:
		return each(rule.Properties, "is not allowed")
	case *kind.Pattern:
		problem = fmt.Sprintf("must match the pattern %q", rule.Want)
	case *kind.Format:
		problem = "must have the format " + rule.Want
	case *kind.Minimum:
		problem = "must be at least " + rule.Want.RatString()
	case *kind.Maximum:
		problem = "must be at most " + rule.Want.RatString()
	case *kind.ExclusiveMinimum:
		problem = "must be more than " + rule.Want.RatString()
	case *kind.ExclusiveMaximum:
		problem = "must be less than " + rule.Want.RatString()
	case *kind.MultipleOf:
		problem = "must be a multiple of " + rule.Want.RatString()
	default:
		problem = rule.LocalizedString(textmessage.NewPrinter(language.English))
	}
	return []string{dotted(where) + ": " + problem}
}

// dotted spells a value's path as --set takes it.
func dotted(path []string) string {
	if len(path) == 0 {
		return "the top level"
	}
	keys := make([]string, len(path))
	for i, key := range path {
		keys[i] = strings.ReplaceAll(key, ".", `\.`)
	}
	return strings.Join(keys, ".")
}
