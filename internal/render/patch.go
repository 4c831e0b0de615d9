package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// Patch is an entry of a kustomization's patches.
type Patch struct {
	Target *PatchTarget `json:"target,omitempty"`
	// Patch is a strategic merge patch or a JSON patch, in YAML or JSON.
	Patch string `json:"patch"`
}

// PatchTarget picks objects. All but the selectors are regular expressions, which must match whole.
type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

func (t PatchTarget) String() string {
	return strings.Join(strings.Fields(strings.Join([]string{cmp.Or(t.Kind, "object"), t.Group, t.Version, t.Namespace, t.Name, t.LabelSelector, t.AnnotationSelector}, " ")), " ")
}

// compiledPatch has either operations or a merge.
type compiledPatch struct {
	target              PatchTarget
	names               *types.SelectorRegex
	labels, annotations labels.Selector
	operations          string
	merge               *yaml.RNode
}

func (p Patch) compile() (c compiledPatch, err error) {
	if strings.TrimSpace(p.Patch) == "" {
		return c, errors.New("patch is required")
	}
	doc, problem := document.ReadOne([]byte(p.Patch))
	if problem != nil {
		return c, fmt.Errorf("%s", problem.In("patch"))
	}
	converted := doc.Convert(document.Options{})
	if problems := append(converted.Invalid, converted.Repeated...); len(problems) > 0 {
		return c, fmt.Errorf("%s", problems[0].In("patch"))
	}
	switch text := string(converted.JSON); {
	case strings.HasPrefix(text, "["):
		c.operations = text
	case strings.HasPrefix(text, "{"):
		if c.merge, err = yaml.ConvertJSONToYamlNode(text); err != nil {
			return c, err
		}
		c.target = PatchTarget{Kind: regexp.QuoteMeta(c.merge.GetKind()), Name: regexp.QuoteMeta(c.merge.GetName())}
	default:
		return c, errors.New("patch is neither a part of an object nor a list of operations; a patch reads no file or URL")
	}
	if p.Target != nil {
		c.target = *p.Target
	} else if c.target.Kind == "" || c.target.Name == "" {
		return c, errors.New("give a target, or a patch that has a kind and a metadata.name")
	}
	t := c.target
	var namesErr, labelsErr error
	c.names, namesErr = types.NewSelectorRegex(&types.Selector{ResId: resid.ResId{
		Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace,
	}})
	c.labels, labelsErr = labels.Parse(t.LabelSelector)
	c.annotations, err = labels.Parse(t.AnnotationSelector)
	if err = cmp.Or(namesErr, labelsErr, err); err != nil {
		return c, fmt.Errorf("target: %w", err)
	}
	return c, nil
}

func (c compiledPatch) matches(o *unstructured.Unstructured) bool {
	kind := o.GroupVersionKind()
	return c.names.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
		c.names.MatchName(o.GetName()) && c.names.MatchNamespace(o.GetNamespace()) &&
		c.labels.Matches(labels.Set(o.GetLabels())) && c.annotations.Matches(labels.Set(o.GetAnnotations()))
}

// apply returns nil for an object that the patch deletes.
func (c compiledPatch) apply(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var filter kio.Filter = patchjson6902.Filter{Patch: c.operations}
	if c.merge != nil {
		// As in a kustomization, the target says which object is meant, whatever the patch calls itself.
		merge := c.merge.Copy()
		merge.SetApiVersion(o.GetAPIVersion())
		merge.SetKind(o.GetKind())
		if err := errors.Join(merge.SetName(o.GetName()), merge.SetNamespace(o.GetNamespace())); err != nil {
			return nil, err
		}
		filter = patchstrategicmerge.Filter{Patch: merge}
	}
	encoded, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	node, err := yaml.Parse(string(encoded))
	if err != nil {
		return nil, err
	}
	nodes, err := filter.Filter([]*yaml.RNode{node})
	if err != nil || len(nodes) == 0 || nodes[0].IsNilOrEmpty() {
		return nil, err
	}
	patched := &unstructured.Unstructured{}
	if encoded, err = nodes[0].MarshalJSON(); err == nil {
		err = kjson.Unmarshal(encoded, &patched.Object)
	}
	if err != nil {
		return nil, err
	}
	return patched, keepsIdentity(o, patched)
}

// keepsIdentity refuses a patch that makes another object of one, or that touches how Revisor knows its own.
func keepsIdentity(before, after *unstructured.Unstructured) error {
	fixed := func(o *unstructured.Unstructured) (map[string]any, error) {
		metadata, _, err := unstructured.NestedMap(o.Object, "metadata")
		fields := map[string]any{"apiVersion": o.Object["apiVersion"], "kind": o.Object["kind"]}
		for name, value := range metadata {
			if name != "labels" && name != "annotations" {
				fields["metadata."+name] = value
				continue
			}
			entries, _, invalid := unstructured.NestedStringMap(metadata, name)
			if invalid != nil {
				err = fmt.Errorf("the values of metadata.%s must be strings; put them in quotes", name)
			}
			for key, value := range entries {
				if strings.Contains(key, apiv1.OLMGroup+"/") {
					fields["metadata."+name+"["+key+"]"] = value
				}
			}
		}
		return fields, err
	}
	old, _ := fixed(before) // The renderer made it.
	next, err := fixed(after)
	for _, name := range slices.Sorted(maps.Keys(mergedKeys(old, next))) {
		if err == nil && !reflect.DeepEqual(old[name], next[name]) {
			return fmt.Errorf("a patch cannot change %s", name)
		}
	}
	return err
}

func mergedKeys[V any](a, b map[string]V) map[string]V {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}

// applyPatches is the last hook. It also returns what the patches override.
func applyPatches(patches []Patch, manifests []*unstructured.Unstructured) ([]*unstructured.Unstructured, Overrides, error) {
	patched := slices.Clone(manifests)
	for i, patch := range patches {
		refuse := func(err error) error {
			return &ConfigError{[]document.Problem{{Path: fmt.Sprintf("patches[%d]", i), Message: err.Error()}}}
		}
		compiled, err := patch.compile()
		if err != nil {
			return nil, nil, refuse(err)
		}
		matched := false
		for j, manifest := range patched {
			if manifest == nil || !compiled.matches(manifest) {
				continue
			}
			if patched[j], err = compiled.apply(manifest); err != nil {
				return nil, nil, refuse(fmt.Errorf("%s: %w", describe(manifest), err))
			}
			matched = true
		}
		if !matched {
			return nil, nil, refuse(fmt.Errorf("matches nothing: this version has no %s%s; correct its target, or remove it", compiled.target, othersOf(compiled.target.Kind, manifests)))
		}
	}
	overrides := Overrides{}
	for i, manifest := range manifests {
		if patched[i] != manifest {
			overrides.add(manifest, patched[i])
		}
	}
	return slices.DeleteFunc(patched, func(o *unstructured.Unstructured) bool { return o == nil }), overrides, nil
}

func othersOf(kind string, manifests []*unstructured.Unstructured) string {
	const shown = 5
	var names []string
	for _, manifest := range manifests {
		if manifest.GetKind() == kind && len(names) < shown {
			names = append(names, manifest.GetName())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (it has " + strings.Join(names, ", ") + ")"
}
