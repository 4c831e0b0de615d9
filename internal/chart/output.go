// Package chart reads Helm charts and runs their templates. All that follows is the same as for any other bundle.
package chart

import (
	"encoding/json"
	"fmt"

	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const outputFormat = 1

// Output is what a chart's templates gave. It is stored, so that they run once for each chart and values.
type Output struct {
	// Objects are JSON manifests: those of crds/ first, and then the templates' in Helm's order.
	Objects []json.RawMessage `json:"objects"`
	// Hooks are in Helm's order, without the tests.
	Hooks    []Hook   `json:"hooks,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Generated has the fields that differ at each render, as package diff spells them, by the index of their object.
	Generated map[int][]string `json:"generated,omitempty"`
}

// Hook is an object with the annotation helm.sh/hook.
type Hook struct {
	v1.HookRule
	Object json.RawMessage `json:"object"`
	// Generated is as for an object.
	Generated []string `json:"generated,omitempty"`
}

type storedOutput struct {
	Format int `json:"format"`
	Output
}

// Encode returns the form that the cluster stores.
func (o Output) Encode() ([]byte, error) { return json.Marshal(storedOutput{outputFormat, o}) }

// DecodeOutput reads what Encode wrote.
func DecodeOutput(data []byte) (Output, error) {
	var stored storedOutput
	if err := kjson.Unmarshal(data, &stored); err != nil {
		return Output{}, fmt.Errorf("the chart's stored output is damaged: %w", err)
	}
	if stored.Format != outputFormat {
		return Output{}, fmt.Errorf("the chart's stored output has format %d, which needs a newer Revisor", stored.Format)
	}
	return stored.Output, nil
}
