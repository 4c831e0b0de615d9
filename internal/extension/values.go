package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// values are a chart's, as decoded JSON.
type values = map[string]any

// ErrValuesUnread means that a source of valuesFrom cannot be read at present.
var ErrValuesUnread = errors.New("spec.config.inline.valuesFrom")

// ValuesDigest returns the digest that an extension's values would be stored under, if any of them come from a source.
func ValuesDigest(
	ctx context.Context, get func(context.Context, *v1.ClusterExtension, *unstructured.Unstructured) error,
	extension *v1.ClusterExtension,
) (digest string, isSourced bool, _ error) {
	inline, err := inlineOf(extension)
	if err != nil || len(inline.ValuesFrom) == 0 {
		return "", false, err
	}
	g := gatherer{Sources: Sources{GetValues: get}, Facts: Facts{Extension: extension}}
	sourced, err := g.readValuesFrom(ctx, inline.ValuesFrom)
	if err != nil {
		return "", true, err
	}
	config, err := configOf(extension, inline, sourced)
	if err != nil || len(config.Values) == 0 {
		return "", true, err
	}
	return fingerprint.Digest(config.Values), true, nil
}

// readValuesFrom merges the sources in their order.
func (g *gatherer) readValuesFrom(ctx context.Context, sources []render.ValuesSource) (merged values, _ error) {
	for i, source := range sources {
		id, key := source.In(g.Extension.Spec.Namespace)
		file, err := g.readValuesFile(ctx, id, key)
		if err != nil {
			return nil, fmt.Errorf("%w[%d]: %w", ErrValuesUnread, i, err)
		}
		parsed, err := chart.ParseSecretValues(fmt.Sprintf("%s of %s", key, id), file)
		if err != nil {
			return nil, render.InvalidConfig(fmt.Sprintf("valuesFrom[%d]", i), err.Error())
		}
		merged = chart.MergeValues(merged, parsed)
	}
	return merged, nil
}

func (g *gatherer) readValuesFile(ctx context.Context, id v1.ObjectIdentity, key string) ([]byte, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(id.GroupVersionKind())
	object.SetNamespace(id.Namespace)
	object.SetName(id.Name)
	switch err := g.GetValues(ctx, g.Extension, object); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no %s; create it, or remove the entry", id)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; grant the verb get on %s", err, id)
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	files, err := filesIn(object)
	if err != nil {
		return nil, fmt.Errorf("%s is not valid, since its data must be text, and a Secret's in base64", id)
	}
	file, found := files[key]
	if !found {
		return nil, fmt.Errorf("%s has no key %s; add that, or give one of [%s] as the entry's key", id, key,
			strings.Join(slices.Sorted(maps.Keys(files)), ", "))
	}
	return file, nil
}

// filesIn reads a Secret or a ConfigMap. Only a manifest that a preview is given has stringData.
func filesIn(object *unstructured.Unstructured) (map[string][]byte, error) {
	var binary map[string][]byte
	var texts map[string]string
	var err error
	if object.GetKind() == "Secret" {
		var typed corev1.Secret
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
		binary, texts = typed.Data, typed.StringData
	} else {
		var typed corev1.ConfigMap
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
		binary, texts = typed.BinaryData, typed.Data
	}
	files := map[string][]byte{}
	maps.Copy(files, binary)
	for key, text := range texts {
		files[key] = []byte(text)
	}
	return files, err
}

// mergeInline puts the spec's own values over those of its sources.
func mergeInline(sourced values, inline json.RawMessage) (json.RawMessage, error) {
	if len(sourced) == 0 {
		return inline, nil
	}
	var own values
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(string(inline), "{}")))
	decoder.UseNumber() // A number keeps its spelling, so that moving another value to a source changes no digest.
	if err := decoder.Decode(&own); err != nil {
		return nil, err
	}
	return json.Marshal(chart.MergeValues(sourced, own))
}

// sourcedTexts returns the texts that valuesFrom has given to a config, all of which are secret.
// They are those of its values that the spec does not show.
func sourcedTexts(config applier.Config) ([]string, error) {
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil || len(parsed.ValuesFrom) == 0 {
		return nil, err
	}
	stored, err := decodeRelease(config)
	if err != nil || len(stored.Values) == 0 {
		return nil, err
	}
	var all, shown values
	err = errors.Join(json.Unmarshal(stored.Values, &all), json.Unmarshal([]byte(cmp.Or(string(parsed.Values), "{}")), &shown))
	return secret.Texts(without(all, shown)), err
}

func without(all, shown values) values {
	rest := values{}
	for key, value := range all {
		below, isMap := value.(values)
		shownBelow, _ := shown[key].(values)
		if isMap {
			rest[key] = without(below, shownBelow)
		} else if !reflect.DeepEqual(value, shown[key]) {
			rest[key] = value
		}
	}
	return rest
}

// markSourced notes on each object and hook which of its fields hold something of valuesFrom.
func markSourced(result render.Result, config applier.Config) error {
	texts, err := sourcedTexts(config)
	if len(texts) == 0 {
		return err
	}
	objects := result.WithHooks()
	// An object's name is public, and is repeated in its labels and in every reference to it.
	texts = slices.DeleteFunc(texts, func(text string) bool {
		return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
			return object.GetName() == text || object.GetNamespace() == text
		})
	})
	for _, object := range objects {
		if marks := secret.Marks(object.Object, texts); marks != "" {
			kube.Annotate(object, secret.MarksAnnotation, marks)
		}
	}
	return nil
}
