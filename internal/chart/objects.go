package chart

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

var errOutputSize = fmt.Errorf("the chart renders more than a bundle may hold, which is %d MiB or fewer in many small "+
	"values; look for a loop or a value that grows without end", bundle.MaxBytes>>20)

// identity tells objects apart, as far as that can be done without knowing which kinds have a namespace.
type identity struct{ group, kind, namespace, name string }

type object struct {
	identity
	file string
	json []byte
	// serves has a CRD's entries for .Capabilities.APIVersions.
	serves []string
}

// parse turns text into objects and hooks, in Helm's order.
func (t *templates) parse(result run) (Output, error) {
	size := 0
	for _, text := range result.files {
		size += len(text)
	}
	if size > bundle.MaxBytes {
		return Output{}, errOutputSize
	}
	hooks, manifests, err := releaseutil.SortManifests(result.files, nil, releaseutil.InstallOrder)
	if err != nil {
		return Output{}, err
	}
	objects, err := t.readCRDs(result.crds)
	if err != nil {
		return Output{}, err
	}
	for _, manifest := range manifests {
		read, err := readObjects(manifest.Name, manifest.Content)
		if err != nil {
			return Output{}, err
		}
		objects = append(objects, read...)
	}
	output := eachOnce(objects)
	if output.Hooks, err = readHooks(hooks); err != nil {
		return Output{}, err
	}
	if output.Weight() > bundle.MaxBytes {
		return Output{}, errOutputSize
	}
	return output, nil
}

// Weight is what the objects and hooks cost to decode, for package budget.
func (o Output) Weight() (weight int64) {
	for _, object := range o.Objects {
		weight += bundle.Files{"": object}.Weight()
	}
	for _, hook := range o.Hooks {
		weight += bundle.Files{"": hook.Object}.Weight()
	}
	return weight
}

// readCRDs returns the objects of crds/. Of two with one name Helm creates the first, and skips the other.
func (t *templates) readCRDs(files []helmchart.CRD) (objects []object, _ error) {
	seen := map[identity]bool{}
	for _, file := range files {
		read, known := t.crds[file.File]
		if !known {
			var err error
			if read, err = readObjects(file.Filename, string(file.File.Data)); err != nil {
				return nil, err
			}
			t.crds[file.File] = read
		}
		for _, crd := range read {
			if !seen[crd.identity] {
				objects, seen[crd.identity] = append(objects, crd), true
			}
		}
	}
	return objects, nil
}

// eachOnce keeps the last of the objects with one name, which is what applying them in turn would leave.
func eachOnce(objects []object) (output Output) {
	at := map[identity]int{}
	for _, next := range objects {
		i, repeated := at[next.identity]
		if !repeated || next.name == "" {
			at[next.identity] = len(output.Objects)
			output.Objects = append(output.Objects, next.json)
			continue
		}
		if !bytes.Equal(output.Objects[i], next.json) {
			output.Warnings = append(output.Warnings,
				fmt.Sprintf("%s: the chart has %s %s twice; this one is used", next.file, next.kind, next.name))
		}
		output.Objects[i] = next.json
	}
	return output
}

func readHooks(found []*helmrelease.Hook) (hooks []Hook, _ error) {
	slices.SortStableFunc(found, func(a, b *helmrelease.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), strings.Compare(a.Name, b.Name))
	})
	policies := []v1.HookDeletePolicy{v1.HookBeforeCreation, v1.HookSucceeded, v1.HookFailed}
	for _, hook := range found {
		rule := v1.HookRule{Weight: int64(hook.Weight)}
		for _, event := range hook.Events {
			if event != helmrelease.HookTest && !slices.Contains(rule.Events, v1.HookEvent(event)) {
				rule.Events = append(rule.Events, v1.HookEvent(event))
			}
		}
		if len(rule.Events) == 0 {
			continue
		}
		for _, policy := range policies {
			if slices.Contains(hook.DeletePolicies, helmrelease.HookDeletePolicy(policy)) {
				rule.DeletePolicies = append(rule.DeletePolicies, policy)
			}
		}
		objects, err := readObjects(hook.Path, hook.Manifest)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			hooks = append(hooks, Hook{HookRule: rule, Object: object.json})
		}
	}
	return hooks, nil
}

// readObjects reads text with the decoder that Helm uses, for which yes is true and the last of two keys counts.
func readObjects(file, text string) (objects []object, _ error) {
	const lookAhead = 4096
	text = strings.TrimSuffix(text, "\n") + "\n"
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), lookAhead); ; {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var content any
		if err == nil && len(document) > 0 {
			err = kjson.Unmarshal(document, &content)
		}
		if err == nil {
			objects, err = appendObjects(objects, file, content)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
}

// appendObjects adds a document's object, or the items of its list.
func appendObjects(objects []object, file string, content any) (_ []object, err error) {
	fields, isMap := content.(map[string]any)
	if content == nil {
		return objects, nil
	} else if !isMap {
		return nil, errors.New("a document is not a Kubernetes object")
	}
	manifest := unstructured.Unstructured{Object: fields}
	if strings.HasSuffix(manifest.GetKind(), "List") && (manifest.IsList() || manifest.GetName() == "") {
		items, _ := fields["items"].([]any)
		for _, item := range items {
			if objects, err = appendObjects(objects, file, item); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	if err := checkMetadata(manifest); err != nil {
		return nil, err
	}
	read := object{file: file, identity: identity{
		manifest.GroupVersionKind().Group, manifest.GetKind(), manifest.GetNamespace(), manifest.GetName(),
	}}
	read.json, err = json.Marshal(fields)
	crd := bundle.Object{Kind: read.kind, JSON: read.json}.CRD()
	for _, version := range crd.Versions {
		if api := crd.Group + "/" + version.Name; version.Served {
			read.serves = append(read.serves, api, api+"/"+crd.Names.Kind)
		}
	}
	return append(objects, read), err
}

// checkMetadata refuses what the accessors of an unstructured object would silently read as empty.
func checkMetadata(manifest unstructured.Unstructured) error {
	kind, name := manifest.GetKind(), manifest.GetName()
	switch {
	case kind == "" || manifest.GroupVersionKind().Version == "":
		return errors.New("an object lacks its apiVersion or its kind")
	case name == "" && manifest.GetGenerateName() == "":
		return fmt.Errorf("a %s needs a metadata.name that is a string", kind)
	}
	metadata := manifest.Object["metadata"].(map[string]any)
	if _, isText := metadata["namespace"].(string); !isText && metadata["namespace"] != nil {
		return fmt.Errorf("%s %s: metadata.namespace must be a string; quote it", kind, name)
	}
	for _, field := range []string{"labels", "annotations"} {
		entries, isMap := metadata[field].(map[string]any)
		if !isMap && metadata[field] != nil {
			return fmt.Errorf("%s %s: metadata.%s must be a map", kind, name, field)
		}
		for key, value := range entries {
			if _, isText := value.(string); !isText && value != nil {
				return fmt.Errorf("%s %s: %q in metadata.%s must be a string; quote it", kind, name, key, field)
			}
		}
	}
	return nil
}
