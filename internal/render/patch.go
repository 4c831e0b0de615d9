package render

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const (
	maxPatches = 128
	// maxCopied stops a few operations that each copy the last one's result from filling any memory.
	maxCopied = 16 << 10
	// maxPatchCost bounds the time and memory of all patches. Each costs its size for every object that it matches.
	maxPatchCost = 16 << 20
	// costPerObject is what even an empty patch costs.
	costPerObject = 256
)

func init() { jsonpatch.AccumulatedCopySizeLimit = maxCopied } // The library has no option for it.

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
	parts := []string{
		cmp.Or(t.Kind, "object"), t.Group, t.Version, t.Namespace, t.Name, t.LabelSelector, t.AnnotationSelector,
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

type compiledTarget struct {
	target              PatchTarget
	names               *types.SelectorRegex
	labels, annotations labels.Selector
}

// compiledPatch has either operations or a merge.
type compiledPatch struct {
	compiledTarget
	operations jsonpatch.Patch
	merge      *yaml.RNode
	// cost is that of applying it to one object, in bytes.
	cost int
}

func (p Patch) compile() (c compiledPatch, err error) {
	doc, problem := document.ReadOne([]byte(p.Patch))
	if problem != nil {
		return c, errors.New(problem.In("patch"))
	}
	converted := doc.Convert(document.Options{})
	if problems := slices.Concat(converted.Invalid, doc.Repeated); len(problems) > 0 {
		return c, errors.New(problems[0].In("patch"))
	}
	c.cost = costPerObject + len(converted.JSON)
	switch converted.JSON[0] {
	case 'n':
		err = errors.New("patch is required")
	case '[':
		c.operations, err = jsonpatch.DecodePatch(converted.JSON)
		if slices.ContainsFunc(c.operations, func(o jsonpatch.Operation) bool { return o.Kind() == "copy" }) {
			c.cost += maxCopied
		}
	case '{':
		if c.merge, err = yaml.ConvertJSONToYamlNode(string(converted.JSON)); err == nil {
			c.target = PatchTarget{Kind: regexp.QuoteMeta(c.merge.GetKind()), Name: regexp.QuoteMeta(c.merge.GetName())}
			c.cost += searchCost(c.merge.YNode())
		}
	default:
		err = errors.New("patch is neither a part of an object nor a list of operations; a patch reads no file or URL")
	}
	switch {
	case err != nil:
		return c, err
	case p.Target != nil:
		c.target = *p.Target
	case c.target.Kind == "" || c.target.Name == "":
		return c, errors.New("give a target, or a patch that has a kind and a metadata.name")
	}
	c.compiledTarget, err = compileTarget(c.target)
	return c, err
}

func compileTarget(t PatchTarget) (c compiledTarget, err error) {
	c.target = t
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

// searchCost is for kustomize's search for each key of a map, and each item of a list, among all the others.
func searchCost(node *yaml.Node) int {
	cost := len(node.Content) * len(node.Content)
	if node.Kind == yaml.MappingNode {
		cost /= 64 // Content has the values too, and keys are much quicker to compare than items.
	}
	for _, child := range node.Content {
		cost += searchCost(child)
	}
	return cost
}

func (c compiledTarget) matches(o *unstructured.Unstructured) bool {
	kind := o.GroupVersionKind()
	return c.names.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
		c.names.MatchName(o.GetName()) && c.names.MatchNamespace(o.GetNamespace()) &&
		(c.labels.Empty() || c.labels.Matches(labels.Set(o.GetLabels()))) &&
		(c.annotations.Empty() || c.annotations.Matches(labels.Set(o.GetAnnotations())))
}

// applyPatches applies the config's patches in turn, and notes what they override.
func (in *installation) applyPatches() error {
	unpatched := slices.Clone(in.Objects)
	for i, patch := range in.Config.Patches {
		if err := in.applyPatch(patch); err != nil {
			return InvalidConfig(fmt.Sprintf("patches[%d]", i), err.Error())
		}
	}
	for i, manifest := range unpatched {
		if patched := in.Objects[i]; patched != manifest {
			in.Overrides.walk(describe(manifest)+": ", "", manifest.Object,
				cmp.Or(patched, &unstructured.Unstructured{}).Object)
		}
	}
	return nil
}

// applyPatch leaves nil in the place of each object that it deletes.
func (in *installation) applyPatch(patch Patch) error {
	compiled, err := patch.compile()
	if err != nil {
		return err
	}
	var matched []int
	for i, o := range in.Objects {
		if o != nil && compiled.matches(o) {
			matched = append(matched, i)
		}
	}
	in.patchCost += compiled.cost * len(matched)
	switch {
	case len(matched) == 0:
		return in.noMatch(compiled.target)
	case in.patchCost > maxPatchCost:
		return fmt.Errorf("it counts as %d KiB for each object that it matches (%d), which takes the patches past "+
			"%d MiB, the limit; make it smaller, or narrow its target", compiled.cost>>10, len(matched), maxPatchCost>>20)
	}
	for _, i := range matched {
		o := in.Objects[i]
		if in.Objects[i], err = compiled.applyTo(o); err != nil {
			// Kustomize quotes the nodes that it cannot merge.
			secrets := secret.Values([]any{o.Object, map[string]any{
				"target": map[string]any{"kind": o.GetKind()}, "patch": patch.Patch,
			}})
			return fmt.Errorf("%s: %s", describe(o), secret.Redact(err.Error(), secrets...))
		}
	}
	return nil
}

func (in *installation) noMatch(target PatchTarget) error {
	return fmt.Errorf("matches nothing: %s has no %s%s; correct its target, or remove it",
		in.bundle.Name, target, in.othersOf(target.Kind))
}

func (in *installation) othersOf(kind string) string {
	const shown = 5
	var names []string
	for _, o := range in.Objects {
		if o != nil && o.GetKind() == kind && len(names) < shown {
			names = append(names, o.GetName())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (it has " + strings.Join(names, ", ") + ")"
}
