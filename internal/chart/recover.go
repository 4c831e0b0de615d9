package chart

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// Without is a cluster as it was before an extension's install: a lookup by name finds none of its objects.
type Without struct {
	Cluster
	Extension string
}

// Lookup implements Cluster.
func (w Without) Lookup(ctx context.Context, lookup Lookup) ([]byte, error) {
	found, err := w.Cluster.Lookup(ctx, lookup)
	var object metav1.PartialObjectMetadata
	if err == nil && json.Unmarshal(found, &object) == nil && object.Labels[v1.OwnerNameLabel] == w.Extension {
		return nil, nil
	}
	return found, err
}

// A Getter fills in an object that has its kind and name.
type Getter func(context.Context, *unstructured.Unstructured) error

// Recover gives each generated field the value that its object has in the cluster.
func (o Output) Recover(ctx context.Context, get Getter) error {
	for i, generated := range o.Generated {
		if err := recoverObject(ctx, &o.Objects[i], generated, get); err != nil {
			return err
		}
	}
	for i, hook := range o.Hooks {
		if len(hook.Generated) == 0 {
			continue
		}
		if err := recoverObject(ctx, &o.Hooks[i].Object, hook.Generated, get); err != nil {
			return err
		}
	}
	return nil
}

func recoverObject(ctx context.Context, encoded *json.RawMessage, generated []string, get Getter) error {
	manifest, err := decodeObject(*encoded)
	if err != nil {
		return err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(manifest.GroupVersionKind())
	live.SetNamespace(manifest.GetNamespace())
	live.SetName(manifest.GetName())
	if err = get(ctx, live); err == nil {
		r := recovery{original: *encoded, manifest: manifest.Object, generated: generated}
		err = r.walk(manifest.Object, withStringData(live), nil)
	}
	if err == nil {
		*encoded, err = json.Marshal(manifest.Object)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", revision.IdentityOf(manifest), err)
	}
	return nil
}

// withStringData gives a Secret its values in both of the forms that a manifest may use.
func withStringData(live *unstructured.Unstructured) map[string]any {
	if data, _, _ := unstructured.NestedStringMap(live.Object, "data"); live.GetKind() == "Secret" {
		texts := map[string]any{}
		for key, encoded := range data {
			text, _ := base64.StdEncoding.DecodeString(encoded) // The API server has encoded it.
			texts[key] = string(text)
		}
		live.Object["stringData"] = texts
	}
	return live.Object
}

// recovery edits one manifest.
type recovery struct {
	original  json.RawMessage
	manifest  map[string]any
	generated []string
}

// walk goes through a value of the manifest and its live counterpart, which is nil if there is none.
func (r recovery) walk(value, live any, set func(any)) (err error) {
	switch value := value.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err == nil {
				err = r.walk(value[key], fields[key], func(other any) { value[key] = other })
			}
		}
	case []any:
		items, _ := live.([]any)
		for i, item := range value {
			if err == nil {
				err = r.walk(item, counterpart(items, item, i), func(other any) { value[i] = other })
			}
		}
	default:
		if !reflect.DeepEqual(value, live) {
			err = r.take(value, live, set)
		}
	}
	return err
}

// counterpart finds an item by its name if it has one, since a live list may have more, such as the proxy's variables.
func counterpart(live []any, item any, index int) any {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	if name := nameOf(item); name != "" {
		index = slices.IndexFunc(live, func(other any) bool { return nameOf(other) == name })
	}
	if index < 0 || index >= len(live) {
		return nil
	}
	return live[index]
}

// take keeps a live value if it changes only generated fields. Trying it lets package diff alone spell their paths.
func (r recovery) take(value, live any, set func(any)) error {
	set(live)
	edited, err := json.Marshal(r.manifest)
	if err != nil {
		return err
	}
	paths, err := differingFields(r.original, edited)
	isOther := func(path string) bool { return !slices.Contains(r.generated, path) }
	switch {
	case err != nil, len(paths) == 0, slices.ContainsFunc(paths, isOther):
		set(value)
	case live == nil:
		return fmt.Errorf("it lacks one of the generated fields %v", r.generated)
	}
	return err
}
