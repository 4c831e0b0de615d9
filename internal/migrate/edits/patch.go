package edits

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/render"
)

// Patch returns what makes the manifest repeat the edits.
func (p Pair) Patch() (render.Patch, error) {
	from := p.installer.Merge(p.Manifest, p.wanted, p.Live, func(Difference) bool { return false })
	to := p.installer.Merge(p.Manifest, p.wanted, p.Live, func(d Difference) bool { return p.judge(d) == edited })
	return PatchBetween(from, to, p.Manifest.GroupVersionKind(), regexp.QuoteMeta(p.Manifest.GetName()))
}

// PatchBetween returns a patch for the objects of a kind whose names match a pattern.
func PatchBetween(from, to any, kind schema.GroupVersionKind, pattern string) (render.Patch, error) {
	before, beforeErr := json.Marshal(from)
	after, afterErr := json.Marshal(to)
	var encoded []byte
	shape, err := scheme.Scheme.New(kind)
	if err == nil {
		encoded, err = strategicpatch.CreateTwoWayMergePatch(before, after, shape)
	} else { // Its lists have no merge keys.
		encoded, err = jsonpatch.CreateMergePatch(before, after)
	}
	var patch map[string]any
	if err := cmp.Or(beforeErr, afterErr, err, kjson.Unmarshal(encoded, &patch)); err != nil {
		return render.Patch{}, err
	}
	dropOrderings(patch)
	if removed := patch["data"]; kind.Kind == "Secret" && removed != nil {
		patch["stringData"] = removed // The bundle may have the keys under either.
	}
	if spec := asMap(patch["spec"]); kind.Kind == "Service" && spec["ports"] != nil {
		// Kustomize tells ports apart by their protocol too, which a manifest may leave out.
		spec["ports"] = append(asList(asMap(asMap(to)["spec"])["ports"]), map[string]any{"$patch": "replace"})
	}
	encoded, err = yaml.Marshal(patch)
	return render.Patch{Target: &render.PatchTarget{Kind: kind.Kind, Name: pattern}, Patch: string(encoded)}, err
}

// dropOrderings removes the directives that kubectl knows and a kustomization does not.
func dropOrderings(value any) {
	fields := asMap(value)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return strings.HasPrefix(key, "$") && key != "$patch" })
	for _, child := range slices.Concat(slices.Collect(maps.Values(fields)), asList(value)) {
		dropOrderings(child)
	}
}
