// Package edits finds what others have changed in an object since its installer wrote it, and makes patches of that.
// Such an edit lasts under OLMv0 and Helm. Revisor would repair it as drift, unless the extension asks for it.
package edits

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

type object = unstructured.Unstructured

// Installer is the program that has written the objects so far.
type Installer struct {
	// IsManager knows its field managers, and IsMark the labels and annotations that it writes for its own use.
	IsManager, IsMark func(string) bool
}

// Provenance says how much of a live object its installer is known to have written as the manifest has it.
type Provenance int

const (
	// Generated objects differ between the two installers, so only the field managers tell an edit.
	Generated Provenance = iota
	// Copied objects were created from this very manifest, so every difference is an edit.
	Copied
	// Replaced objects are generated, and give way to one of another name, which has only what its manifest has.
	Replaced
	// Undefaulted objects cannot be compared with their defaults, so what only the installer holds is taken for those.
	Undefaulted
)

// Pair is a live object, and the manifest that takes its place.
type Pair struct {
	Provenance     Provenance
	Manifest, Live *object
	installer      Installer
	// wanted is the manifest with the API server's defaults.
	wanted *object
	// storedKeys are those of a Secret or a ConfigMap that the guard takes for others' data.
	storedKeys []string
	// takenOver are the fields that adoption makes Revisor's alone, so that they go unless the manifest has them.
	takenOver sets.Set[string]
	// left are the fields that stay another program's.
	left sets.Set[string]
}

// Compare sets a manifest beside a live object. wanted is what WithDefaults makes of the manifest.
func (in Installer) Compare(manifest, wanted, live *object, provenance Provenance) Pair {
	p := Pair{
		Provenance: provenance, Manifest: manifest, Live: live,
		installer: in, wanted: wanted, takenOver: sets.New[string](),
	}
	if hasKeys(live) {
		p.storedKeys = guard.StoredKeys(live, manifest)
	}
	adopted := live.DeepCopy()
	managed.Adopt(adopted, nil)
	for _, d := range in.differencesOf(manifest, wanted, adopted) {
		if d.IsOnlyRevisors() {
			p.takenOver.Insert(d.String())
		}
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

// isUser leaves out a restart, whose annotation is no setting.
func isUser(manager string) bool {
	return manager == "helm" || strings.HasPrefix(manager, "kubectl") && manager != "kubectl-rollout"
}

// isData reports whether a difference is in a key of a Secret or a ConfigMap.
func (p Pair) isData(d Difference) bool {
	return hasKeys(p.Live) && (d.path[0] == "data" || d.path[0] == "binaryData")
}

func hasKeys(object *object) bool {
	return guard.HoldsValues(object.GroupVersionKind().GroupKind())
}

// IsSecret reports whether an edit holds a secret. It counts binary data, in which nothing can be recognized.
func (p Pair) IsSecret(d Difference) bool {
	if p.isData(d) && (p.Live.GetKind() == "Secret" || d.path[0] == "binaryData") {
		return d.Live != nil
	}
	return secret.In(map[string]any{d.field(): d.Live})
}

// platformLists are added to by clusters, and the rollout keeps such entries.
var platformLists = []string{"imagePullSecrets", "namespaceSelector", "objectSelector"}

func (p Pair) judge(d Difference) verdict {
	others := slices.DeleteFunc(slices.Clone(d.managers), p.installer.IsManager)
	byInstaller, byOther, byUser := len(others) < len(d.managers), len(others) > 0, slices.ContainsFunc(others, isUser)
	onlyInstaller := byInstaller && !byOther
	isPlaceholder := p.isData(d) && d.Manifest == ""
	editedIf := func(isEdit bool) verdict {
		if isEdit {
			return edited
		}
		return overwritten
	}
	switch {
	case p.Provenance == Undefaulted && !byOther, p.left.Has(d.String()):
		return stays
	case d.Live == nil:
		return editedIf(p.Provenance == Copied && d.Manifest != nil && !isPlaceholder)
	case p.isData(d):
		// The rollout keeps others' data, so a secret need not enter a patch.
		isStored, isFilled := slices.Contains(p.storedKeys, d.field()), isPlaceholder || d.Manifest == nil
		if isFilled && !byInstaller || isStored && (isFilled || p.IsSecret(d)) {
			return stays
		}
	case d.field() == "caBundle":
		return stays
	case d.Manifest == nil && p.Provenance == Replaced:
		return editedIf(byUser && !byInstaller)
	case d.Manifest == nil && d.path[0] == "metadata" && !p.takenOver.Has(d.String()):
		return stays
	case d.Manifest == nil && byInstaller:
		return editedIf(p.Provenance == Copied)
	case d.Manifest == nil && !byUser && !p.takenOver.Has(d.String()):
		return stays
	case byOther && !byUser && slices.Contains(platformLists, d.field()),
		slices.Contains(d.managers, "kube-controller-manager"): // An autoscaler has set the replicas.
		return stays
	}
	return editedIf(p.Provenance == Copied || !onlyInstaller)
}

// LeaveToPrograms takes the fields that a program has changed out of the edits, and returns them as JSON pointers.
// A patch would fight over the program's next value. A workload's fields stay edits, or no upgrade would change them.
func (p *Pair) LeaveToPrograms() (pointers []string) {
	isPersons := func(manager string) bool { return isUser(manager) || p.installer.IsManager(manager) }
	p.left = sets.New[string]()
	for _, d := range p.Edits() {
		byProgram := len(d.managers) > 0 && !slices.ContainsFunc(d.managers, isPersons)
		isField := !strings.HasPrefix(d.field(), "[")
		if byProgram && isField && revision.PodTemplate(p.Live) == nil && p.Live.GetKind() != kube.CRD.Kind {
			p.left.Insert(d.String())
			pointers = append(pointers, d.pointer())
		}
	}
	slices.Sort(pointers)
	return slices.Compact(pointers)
}

// After returns the content that the object has once the manifest is applied.
func (p Pair) After() map[string]any {
	return p.installer.Merge(p.Manifest, p.wanted, p.Live, func(d Difference) bool { return p.judge(d) == stays })
}

// differences returns those that have a verdict.
func (p Pair) differences(wanted verdict) []Difference {
	all := p.installer.differencesOf(p.Manifest, p.wanted, p.Live)
	return slices.DeleteFunc(all, func(d Difference) bool { return p.judge(d) != wanted })
}

// Edits returns the differences that only a patch keeps.
func (p Pair) Edits() []Difference { return p.differences(edited) }

// Overwritten returns the differences that are no edits, and in which the manifest wins.
func (p Pair) Overwritten() []Difference { return p.differences(overwritten) }

// Stored returns the keys, labels and annotations that others have written and that stay.
func (p Pair) Stored() []Difference {
	isSetting := func(d Difference) bool { return !p.isData(d) && d.path[0] != "metadata" }
	return slices.DeleteFunc(p.differences(stays), isSetting)
}
