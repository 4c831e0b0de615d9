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

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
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
	"github.com/revisor-k8s/revisor/internal/secret"
)

// A few operations that each copy the last one's result would fill any memory.
const (
	maxPatches = 128
	maxCopied  = 16 << 10
)

func init() { jsonpatch.AccumulatedCopySizeLimit = maxCopied } // Kustomize's filter has no option for it.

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
	var doc document.Document
	for next, problem := range document.Read([]byte(p.Patch)) {
		if problem != nil {
			return c, errors.New(problem.In("patch"))
		} else if doc.Exists() {
			return c, fmt.Errorf("patch:%d: a second document starts here; give each document an entry of its own", next.Line())
		}
		doc = next
	}
	if !doc.Exists() {
		return c, errors.New("patch is required")
	}
	converted := doc.Convert(document.Options{})
	if problems := slices.Concat(converted.Invalid, doc.Repeated); len(problems) > 0 {
		return c, errors.New(problems[0].In("patch"))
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
	var asked map[string]any
	var filter kio.Filter = patchjson6902.Filter{Patch: c.operations}
	if c.merge != nil {
		// As in a kustomization, the target says which object is meant, whatever the patch calls itself.
		merge := c.merge.Copy()
		merge.SetApiVersion(o.GetAPIVersion())
		merge.SetKind(o.GetKind())
		if err := errors.Join(merge.SetName(o.GetName()), merge.SetNamespace(o.GetNamespace())); err != nil {
			return nil, err
		}
		var err error
		if asked, err = contentOf(merge); err != nil {
			return nil, err
		}
		filter = patchstrategicmerge.Filter{Patch: merge}
	}
	node, err := yaml.FromMap(o.Object)
	if err != nil {
		return nil, err
	}
	nodes, err := filter.Filter([]*yaml.RNode{node})
	if err != nil || len(nodes) == 0 || nodes[0].IsNilOrEmpty() {
		return nil, err
	}
	patched := &unstructured.Unstructured{}
	if patched.Object, err = contentOf(nodes[0]); err != nil {
		return nil, err
	}
	if path := leftOut("", asked, patched.Object); path != "" {
		return nil, fmt.Errorf("%s cannot be merged; each item of that list needs its key, such as name", path[1:])
	}
	return patched, keepsIdentity(o, patched)
}

func contentOf(node *yaml.RNode) (content map[string]any, _ error) {
	encoded, err := node.MarshalJSON()
	if err == nil {
		err = kjson.Unmarshal(encoded, &content)
	}
	return content, err
}

// leftOut returns the path of something that a merge asked for and its result lacks, or "". Kustomize drops an item without a key in silence.
func leftOut(path string, asked, result any) string {
	switch asked := asked.(type) {
	case nil:
	case map[string]any:
		fields, _ := result.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(asked)) {
			if lost := leftOut(path+"."+name, asked[name], fields[name]); lost != "" && asked["$patch"] != "delete" && !strings.HasPrefix(name, "$") {
				return lost
			}
		}
	case []any:
		items, _ := result.([]any)
		for _, item := range asked {
			// Nil stands for the place of an item that only deletes.
			if !slices.ContainsFunc(append(slices.Clip(items), nil), func(have any) bool { return leftOut(path, item, have) == "" }) {
				return path
			}
		}
	default:
		if fmt.Sprint(asked) != fmt.Sprint(result) {
			return path
		}
	}
	return ""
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
func applyPatches(bundleName string, patches []Patch, manifests []*unstructured.Unstructured) ([]*unstructured.Unstructured, Overrides, error) {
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
				// Kustomize quotes the nodes that it cannot merge.
				secrets := secret.Values([]any{manifest.Object, map[string]any{
					"target": map[string]any{"kind": manifest.GetKind()}, "patch": patch.Patch,
				}})
				return nil, nil, refuse(fmt.Errorf("%s: %s", describe(manifest), secret.Redact(err.Error(), secrets...)))
			}
			matched = true
		}
		if !matched {
			return nil, nil, refuse(fmt.Errorf("matches nothing: %s has no %s%s; correct its target, or remove it",
				bundleName, compiled.target, othersOf(compiled.target.Kind, manifests)))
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
