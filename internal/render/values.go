package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// ValuesSource names a file of a chart's values in the extension's namespace.
type ValuesSource struct {
	SecretRef    *KeyRef `json:"secretRef,omitempty"`
	ConfigMapRef *KeyRef `json:"configMapRef,omitempty"`
}

// In returns the object and the key that a source names, for an extension in that namespace.
func (s ValuesSource) In(namespace string) (object v1.ObjectIdentity, key string) {
	ref, kind := s.SecretRef, "Secret"
	if ref == nil {
		ref, kind = s.ConfigMapRef, "ConfigMap"
	}
	if ref == nil {
		return object, ""
	}
	return v1.ObjectIdentity{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: ref.Name}, cmp.Or(ref.Key, "values.yaml")
}

// KeyRef names one key of a Secret or a ConfigMap.
type KeyRef struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
}

// LeftFields names fields that another program sets, so that they are no drift.
type LeftFields struct {
	Target PatchTarget `json:"target"`
	Paths  []string    `json:"paths"`
}

// readValues keeps the nulls that the rest of a config drops: to Helm, null removes a default.
func readValues(doc document.Document) (values []byte, problems []document.Problem) {
	field := doc.Field("values")
	converted := field.Convert(document.Options{})
	switch text := string(converted.JSON); {
	case !field.Exists() || text == "{}":
		return nil, nil
	case text[0] != '{':
		return nil, []document.Problem{{
			Line: field.Line(), Path: "values", Message: "must be a mapping, as in a chart's values.yaml",
		}}
	}
	return converted.JSON, nil
}

// NullWarning is the predicate of a warning about a manifest whose values have a null, or else "".
func (c Config) NullWarning() string {
	var values, kept any
	if json.Unmarshal(c.Values, &values) != nil || json.Unmarshal(c.Values, &kept) != nil {
		return "" // There are none.
	}
	fingerprint.DropNulls(kept)
	if reflect.DeepEqual(values, kept) {
		return ""
	}
	return "has a null among its values, which a plain kubectl apply drops; use --server-side, or move that value to valuesFrom"
}

// Suits returns a *ConfigError if the config has a key that means nothing for a bundle's media type.
func (c Config) Suits(b *bundle.Bundle) error {
	kinds := map[v1.MediaType]string{
		v1.MediaTypeRegistry: "an OLM bundle", v1.MediaTypeHelm: "a chart", v1.MediaTypePlain: "plain manifests",
	}
	type key struct {
		name    string
		isSet   bool
		onlyFor v1.MediaType
	}
	keys := []key{
		{"watchNamespace", c.WatchNamespace != "", v1.MediaTypeRegistry},
		{"olmv0", c.OLMv0 != OLMv0{}, v1.MediaTypeRegistry},
		{"values", len(c.Values) > 0, v1.MediaTypeHelm},
		{"valuesFrom", len(c.ValuesFrom) > 0, v1.MediaTypeHelm},
		{"skipHooks", len(c.SkipHooks) > 0, v1.MediaTypeHelm},
	}
	if at := slices.IndexFunc(keys, func(k key) bool { return k.isSet && k.onlyFor != b.MediaType }); at >= 0 {
		return InvalidConfig(keys[at].name, fmt.Sprintf("only %s takes this, and %s is %s; remove it",
			kinds[keys[at].onlyFor], b.Name, kinds[b.MediaType]))
	}
	return nil
}
