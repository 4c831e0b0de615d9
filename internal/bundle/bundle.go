// Package bundle reads and validates OLM registry+v1 bundles and plain manifests, and has the form in which any
// bundle is stored.
package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// A Bundle is a valid bundle's content.
type Bundle struct {
	// MediaType says which fields count: only an OLM bundle has a CSV, and a chart has its archive in place of Objects.
	MediaType v1.MediaType `json:"mediaType,omitempty"`
	Chart     []byte       `json:"chart,omitempty"`

	Package string `json:"package"`
	// Name and Version are the ClusterServiceVersion's.
	Name    string `json:"name"`
	Version string `json:"version"`
	// Properties are those of the olm.properties annotation, properties.yaml and dependencies.yaml, and what the CSV
	// requires.
	Properties []Property `json:"properties,omitempty"`
	Warnings   []string   `json:"warnings,omitempty"`
	CSV        CSV        `json:"csv"`
	// Objects are the manifests besides the CSV, in file-name order, each once.
	Objects []Object `json:"objects,omitempty"`
	// UsesOperatorCondition is decided when the files are read, so a bundle that was stored without it keeps its pods.
	UsesOperatorCondition bool `json:"usesOperatorCondition,omitempty"`
}

// A Property is a typed fact about a bundle, as catalogs have them.
type Property struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
}

// An Object is one manifest. It stays JSON, a tenth of its decoded size, until it is rendered.
type Object struct {
	Kind string          `json:"kind"`
	Name string          `json:"name"`
	JSON json.RawMessage `json:"manifest"`
}

// A CRD is the part of a CustomResourceDefinition's spec that says which API it serves.
type CRD struct {
	Group                 string
	Names                 struct{ Plural, Kind string }
	PreserveUnknownFields bool
	Versions              []struct {
		Name   string
		Served bool
	}
}

// CRD is empty for an object of another kind.
func (o Object) CRD() CRD {
	var crd struct{ Spec CRD }
	if o.Kind == KindCRD {
		_ = json.Unmarshal(o.JSON, &crd) // Parse has judged it.
	}
	return crd.Spec
}

// CSV is the part of a ClusterServiceVersion that shapes an installation.
type CSV struct {
	Metadata Metadata `json:"metadata"`
	Spec     CSVSpec  `json:"spec"`
}

// Metadata is the part of an object's metadata that a bundle decides.
type Metadata struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// CSVSpec is the spec of a CSV.
type CSVSpec struct {
	Version      string                        `json:"version,omitempty"`
	InstallModes []v1alpha1.InstallMode        `json:"installModes"`
	Install      v1alpha1.NamedInstallStrategy `json:"install"`
	Webhooks     []v1alpha1.WebhookDescription `json:"webhookdefinitions,omitempty"`
	CRDs         Definitions                   `json:"customresourcedefinitions,omitzero"`
	APIServices  Definitions                   `json:"apiservicedefinitions,omitzero"`
	// RelatedImages are those that the operator runs, beside its own.
	RelatedImages  []v1alpha1.RelatedImage   `json:"relatedImages,omitempty"`
	MinKubeVersion string                    `json:"minKubeVersion,omitempty"`
	NativeAPIs     []metav1.GroupVersionKind `json:"nativeAPIs,omitempty"`
}

// Definitions are the APIs of one sort that a CSV provides and needs.
type Definitions struct {
	Owned    []Definition `json:"owned,omitempty"`
	Required []Definition `json:"required,omitempty"`
}

// Owns reports whether the CSV provides the API of this name.
func (d Definitions) Owns(name string) bool {
	return slices.ContainsFunc(d.Owned, func(owned Definition) bool { return owned.Name == name })
}

// A Definition names an API. A stored bundle may have only the Name.
type Definition struct {
	Name string `json:"name"`
	// Group is set for an APIService. A CRD has it in its name.
	Group   string `json:"group,omitempty"`
	Version string `json:"version,omitempty"`
	Kind    string `json:"kind,omitempty"`
}

// Supports reports whether the operator can run in an install mode.
func (c *CSV) Supports(mode v1alpha1.InstallModeType) bool {
	return slices.Contains(c.Spec.InstallModes, v1alpha1.InstallMode{Type: mode, Supported: true})
}

// SuggestedNamespace is where the operator's authors would have it installed, or "".
func (c *CSV) SuggestedNamespace() string {
	var template struct{ Metadata Metadata }
	// Most have none.
	_ = json.Unmarshal([]byte(c.Metadata.Annotations["operatorframework.io/suggested-namespace-template"]), &template)
	return cmp.Or(template.Metadata.Name, c.Metadata.Annotations["operatorframework.io/suggested-namespace"])
}

// A chart or plain manifests have format 2, so that an earlier release does not take them for an empty OLM bundle.
const (
	registryFormat = 1
	storedFormat   = 2
)

type stored struct {
	Format int     `json:"format"`
	Bundle *Bundle `json:"bundle"`
}

// Encode returns the form that the cluster stores. Equal bundles give equal bytes.
func (b *Bundle) Encode() ([]byte, error) {
	if b.MediaType == v1.MediaTypeRegistry {
		return json.Marshal(stored{Format: registryFormat, Bundle: b})
	}
	return json.Marshal(stored{Format: storedFormat, Bundle: b})
}

// IsRegistry reports whether Encode's result is an OLM bundle, without the cost of decoding it.
func IsRegistry(data []byte) bool {
	return bytes.HasPrefix(data, fmt.Appendf(nil, `{"format":%d,`, registryFormat))
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*Bundle, error) {
	var s stored
	err := kjson.Unmarshal(data, &s)
	switch {
	case s.Format > storedFormat:
		return nil, fmt.Errorf("the stored bundle has format %d, which needs a newer Revisor", s.Format)
	case err != nil:
		return nil, fmt.Errorf("the stored bundle is damaged: %w", err)
	case s.Format < registryFormat || s.Bundle == nil:
		return nil, errors.New("the stored bundle is damaged: it lacks its format or its content")
	}
	return s.Bundle, nil
}

// encode is for values that were decoded from JSON, and so always encode.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}
