package olmv0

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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// OLMv0 writes most objects once, so an edit lasts. Revisor would repair it as drift, unless the extension asks for it.

// provenance says how much of a live object OLMv0 is known to have written as the manifest has it.
type provenance int

const (
	// generated objects differ between the two installers, so only the field managers tell an edit.
	generated provenance = iota
	// copied objects were created from this very manifest, so every difference is an edit.
	copied
	// replaced objects are generated, and give way to one of another name, which has only what its manifest has.
	replaced
)

// pair is a live object, and the manifest that takes its place.
type pair struct {
	provenance
	manifest, live *object
	// wanted is the manifest with the API server's defaults.
	wanted *object
	// storedKeys are those of a Secret or a ConfigMap that the guard takes for others' data.
	storedKeys []string
	// takenOver are the fields that adoption makes Revisor's alone, so that they go unless the manifest has them.
	takenOver sets.Set[string]
}

func newPair(manifest, wanted, live *object, provenance provenance) pair {
	p := pair{provenance: provenance, manifest: manifest, wanted: wanted, live: live, takenOver: sets.New[string]()}
	if hasKeys(live) {
		p.storedKeys = guard.StoredKeys(live, manifest)
	}
	adopted := live.DeepCopy()
	managed.Adopt(adopted, nil)
	for _, d := range where(differencesOf(manifest, wanted, adopted), difference.isOnlyRevisors) {
		p.takenOver.Insert(d.String())
	}
	return p
}

// verdict is what becomes of one difference.
type verdict int

const (
	// overwritten is for what the installers do differently.
	overwritten verdict = iota
	// stays is for what adoption leaves as it is.
	stays
	// edited is for what only a patch keeps.
	edited
)

// isOLMv0 includes the name that the API server gives to whoever wrote an object before it tracked that.
func isOLMv0(manager string) bool {
	return slices.Contains(guard.BundleInstallers, manager) || manager == "before-first-apply" || manager == keeper
}

// isUser leaves out a restart, whose annotation is no setting.
func isUser(manager string) bool {
	return manager == "helm" || strings.HasPrefix(manager, "kubectl") && manager != "kubectl-rollout"
}

func isOther(manager string) bool { return !isOLMv0(manager) }

// isData reports whether a difference is in a key of a Secret or a ConfigMap.
func (p pair) isData(d difference) bool {
	return hasKeys(p.live) && (d.path[0] == "data" || d.path[0] == "binaryData")
}

func hasKeys(object *object) bool {
	return guard.HoldsValues(object.GroupVersionKind().GroupKind())
}

// isSecret counts binary data, in which nothing can be recognized.
func (p pair) isSecret(d difference) bool {
	if p.isData(d) && (p.live.GetKind() == "Secret" || d.path[0] == "binaryData") {
		return d.live != nil
	}
	return secret.In(map[string]any{d.field(): d.live})
}

// platformLists are added to by clusters, and the rollout keeps such entries.
var platformLists = []string{"imagePullSecrets", "namespaceSelector", "objectSelector"}

func (p pair) judge(d difference) verdict {
	byOLMv0, byOther := slices.ContainsFunc(d.managers, isOLMv0), slices.ContainsFunc(d.managers, isOther)
	byUser := slices.ContainsFunc(d.managers, isUser)
	onlyOLMv0 := byOLMv0 && !byOther
	isPlaceholder := p.isData(d) && d.manifest == ""
	editedIf := func(isEdit bool) verdict {
		if isEdit {
			return edited
		}
		return overwritten
	}
	switch {
	case d.live == nil:
		return editedIf(p.provenance == copied && d.manifest != nil && !isPlaceholder)
	case p.isData(d):
		// The rollout keeps others' data, so a secret need not enter a patch.
		isStored, isFilled := slices.Contains(p.storedKeys, d.field()), isPlaceholder || d.manifest == nil
		if isFilled && !byOLMv0 || isStored && (isFilled || p.isSecret(d)) {
			return stays
		}
	case d.field() == "caBundle":
		return stays
	case d.manifest == nil && p.provenance == replaced:
		return editedIf(byUser && !byOLMv0)
	case d.manifest == nil && d.path[0] == "metadata" && !p.takenOver.Has(d.String()):
		return stays
	case d.manifest == nil && byOLMv0:
		return editedIf(p.provenance == copied)
	case d.manifest == nil && !byUser && !p.takenOver.Has(d.String()):
		return stays
	case byOther && !byUser && slices.Contains(platformLists, d.field()),
		slices.Contains(d.managers, "kube-controller-manager"): // An autoscaler has set the replicas.
		return stays
	}
	return editedIf(p.provenance == copied || !onlyOLMv0)
}

// after returns the content that the object has once the manifest is applied.
func (p pair) after() map[string]any {
	return merge(p.manifest, p.wanted, p.live, func(d difference) bool { return p.judge(d) == stays })
}

// differences returns those that have a verdict.
func (p pair) differences(wanted verdict) []difference {
	return where(differencesOf(p.manifest, p.wanted, p.live), func(d difference) bool { return p.judge(d) == wanted })
}

// stored returns the keys, labels and annotations that others have written and that stay.
func (p pair) stored() []difference {
	return where(p.differences(stays), func(d difference) bool { return p.isData(d) || d.path[0] == "metadata" })
}

// obstacles returns the edits that may not become a patch.
func (p pair) obstacles() (found obstacles) {
	id := identityOf(p.live)
	for _, d := range p.differences(edited) {
		switch {
		case id.Kind == crdKind && d.String() == "spec.versions":
			found.add(codeEdited, "put back the bundle's, which \"revisor render\" prints, or leave it with OLMv0",
				"%s was edited in %s, and a patch of that would hide the schema of every upgrade", id, d)
		case !p.isSecret(d):
		case id.Kind == "Deployment":
			found.add(codeSecret, "remove it there, and give it as a variable in the Subscription's config",
				"%s was edited in %s, which holds a secret that no patch may hold", id, d)
		default:
			found.add(codeSecret, "put back what the bundle has, and keep the secret in a Secret of your own",
				"%s was edited in %s, which holds a secret that no patch may hold", id, d)
		}
	}
	return found
}

// patch returns what makes the manifest repeat the edits.
func (p pair) patch() (render.Patch, error) {
	from := merge(p.manifest, p.wanted, p.live, func(difference) bool { return false })
	to := merge(p.manifest, p.wanted, p.live, func(d difference) bool { return p.judge(d) == edited })
	return patchBetween(from, to, p.manifest.GroupVersionKind(), regexp.QuoteMeta(p.manifest.GetName()))
}

// patchBetween returns a patch for the objects of a kind whose names match a pattern.
func patchBetween(from, to any, kind schema.GroupVersionKind, pattern string) (render.Patch, error) {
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

// describeFields names fields, and never their values.
func describeFields(differences []difference) string { return firstOf(differences, 6, ", ") }
