package guard

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Cause is why objects are to be deleted.
type Cause int

// The causes.
const (
	// Prune is for what an upgrade or a rollback has dropped.
	Prune Cause = iota
	// Replacement makes way for a manifest that the object cannot take.
	Replacement
	// Uninstall is the only cause for which a user can give up data, with crds: Delete.
	Uninstall
	// Migration is for a step of a move from another installer, or of its undo.
	Migration
)

// Action is what becomes of an object.
type Action int

// The actions. The zero value keeps the object.
const (
	// Keep leaves an object that holds data.
	Keep Action = iota
	// KeepUnread leaves an object whose contents the client may not read.
	KeepUnread
	// DeleteAlone deletes an object and what Kubernetes made for it. Whatever else names it as an owner stays.
	DeleteAlone
	// DeleteWithDependents lets the garbage collector take all that the object owns.
	DeleteWithDependents
)

// Verdict is the guard's decision on one object.
type Verdict struct {
	Action Action
	// Why says what the object holds: the reason to keep it, or what goes with it at the user's wish.
	Why string
}

// Keeps reports whether the object stays.
func (v Verdict) Keeps() bool { return v.Action == Keep || v.Action == KeepUnread }

// contents is what was found in an object. The zero value is an object without data.
type contents struct {
	description string
	unreadable  bool
}

// facts is all that a decision depends on.
type facts struct {
	kind     schema.GroupKind
	cause    Cause
	policy   v1.CRDPolicy
	contents contents
	// siblingInUse is another CRD of the extension that has objects.
	siblingInUse string
	// ownsData is true if the garbage collector would take data along with the object.
	ownsData   bool
	markedKeep bool
}

// isCustom is true for a custom resource that a chart has brought.
func (f facts) isCustom() bool { return revision.TraitsOf(f.kind).Custom && f.cause != Migration }

// ResourcePolicyAnnotation is how a chart asks for an object to outlast it.
const ResourcePolicyAnnotation = "helm.sh/resource-policy"

// IsMarkedKeep reads an object's annotations as Helm does.
func IsMarkedKeep(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[ResourcePolicyAnnotation]), "keep")
}

func decide(f facts) Verdict {
	givenUp := Scope{Cause: f.cause, CRDs: f.policy}.givesUpData()
	isCRD := f.kind == kube.CRD
	switch {
	case !MayRemove(f.kind):
		return Verdict{Keep, "it may hold data"}
	case isCRD && f.policy == v1.CRDPolicyKeep && f.cause != Replacement:
		return Verdict{Keep, "spec.uninstall.crds is Keep"}
	case f.markedKeep && f.cause != Replacement && (!isCRD || !givenUp):
		return Verdict{Keep, "its " + ResourcePolicyAnnotation + " is keep"}
	case !givenUp && f.contents.unreadable:
		return Verdict{KeepUnread, f.contents.description}
	case !givenUp && f.contents.description != "":
		return Verdict{Keep, f.contents.description}
	case !givenUp && isCRD && f.cause == Uninstall && f.siblingInUse != "":
		// The pods that serve a custom resource may outlive the operator, and watch its other kinds.
		return Verdict{Keep, f.siblingInUse + " is in use, and what serves its objects may need this one too"}
	case f.kind == kube.ReplicaSet, (f.cause == Uninstall || f.isCustom()) && !f.ownsData:
		// Operators rely on owner references to clean up after them, as with a webhook configuration of their own making.
		return Verdict{DeleteWithDependents, f.loss()}
	default:
		return Verdict{DeleteAlone, f.loss()}
	}
}

// loss says what goes with an object whose data the user has given up, or is "".
func (f facts) loss() string {
	what := "values"
	if f.kind == kube.CRD {
		what = "objects"
	}
	switch {
	case f.contents.unreadable:
		return "any " + what + " that it has are deleted too"
	case f.contents.description != "":
		return f.contents.description + "; its " + what + " are deleted too"
	}
	return ""
}

// MayRemove is false for the kinds that are data in themselves: namespaces, claims and volumes.
func MayRemove(kind schema.GroupKind) bool {
	return kind == kube.CRD || !revision.TraitsOf(kind).HoldsData
}
