package chart

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// ParseValues reads a file of values as Helm does: its documents are merged, and a null stays. file is for the error.
func ParseValues(file string, data []byte) (map[string]any, error) {
	values, problem := parseValues(data)
	if problem != nil {
		return nil, errors.New(problem.In(file))
	}
	return values, nil
}

// ParseSecretValues is ParseValues with an error that quotes nothing of the file.
func ParseSecretValues(file string, data []byte) (map[string]any, error) {
	values, problem := parseValues(data)
	if problem == nil {
		return values, nil
	}
	if problem.Line > 0 {
		file = fmt.Sprintf("line %d in %s", problem.Line, file)
	}
	return nil, fmt.Errorf("%s is not a YAML mapping, as a chart's values.yaml is; correct it", file)
}

func parseValues(data []byte) (map[string]any, *document.Problem) {
	// Helm's reader names no line, and expands aliases without a limit on their size.
	problem := document.Read(data, func(doc document.Document) *document.Problem {
		if !bytes.HasPrefix(doc.Convert(document.Options{}).JSON, []byte("{")) {
			return &document.Problem{Line: doc.Line(), Message: "values must be a mapping, as in a chart's values.yaml"}
		}
		return nil
	})
	if problem != nil {
		return nil, problem
	}
	values, err := loader.LoadValues(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(encoding.UTF8Validator)))
	if err != nil {
		return nil, &document.Problem{Message: err.Error()}
	}
	return values, nil
}

// decodeValues reads the values for the templates.
func decodeValues(values []byte, into *map[string]any) error {
	if len(values) > 0 && kjson.Unmarshal(values, into) != nil {
		return &Error{"the values must be a mapping"}
	}
	asTemplateNumbers(*into)
	return nil
}

// asTemplateNumbers makes floats of integers, as Helm does for a file. It spares those that a template would then
// print with an exponent, such as a date or an account's number, and which Helm's --set spares too.
func asTemplateNumbers(value any) any {
	const firstExponent = 1_000_000
	switch typed := value.(type) {
	case map[string]any:
		for key, member := range typed {
			typed[key] = asTemplateNumbers(member)
		}
	case []any:
		for i, item := range typed {
			typed[i] = asTemplateNumbers(item)
		}
	case int64:
		if -firstExponent < typed && typed < firstExponent {
			return float64(typed)
		}
	}
	return value
}

// MergeValues puts one set of values over another, as Helm does: maps are merged, and all else is replaced.
func MergeValues(under, over map[string]any) map[string]any { return loader.MergeMaps(under, over) }
