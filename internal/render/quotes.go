package render

import (
	"reflect"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// CheckQuotes returns a *ConfigError if a config that ParseConfig reads has a number or a boolean in place of text.
// On its way into an extension such a value is retyped, so 1.20, 0027 and off arrive as 1.2, 23 and false.
//
// It is apart from ParseConfig, since a config that runs with such a value must still be read.
func CheckQuotes(data []byte) error {
	doc, problem := document.ReadOne(data)
	if problem != nil {
		return &ConfigError{[]document.Problem{*problem}}
	}
	converted := doc.Convert(document.Options{Shape: reflect.TypeFor[Config]()})
	if len(converted.Unquoted) > 0 {
		return &ConfigError{converted.Unquoted}
	}
	return nil
}
