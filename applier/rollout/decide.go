package rollout

import (
	"fmt"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
)

// verb is what to do about one object.
type verb int

const (
	// leave probes the object as it is.
	leave verb = iota
	create
	// update writes another manifest than the object's last.
	update
	// repair writes the object's own manifest again, if its fields have drifted.
	repair
	// miss reports an object that is absent and may not be created.
	miss
	// await waits for the end of a deletion.
	await
	// borrow uses a Namespace without making it ours.
	borrow
	// share uses another extension's ClusterRole if it is the same, and is else a refusal.
	share
	// refuse is for a collision.
	refuse
)

type action struct {
	verb verb
	// why words a miss, a wait or a refusal.
	why string
}

// policy is what a decision needs beside the two objects.
type policy struct {
	extension string
	// ownerExists is true if the object's labels name another extension that is still there.
	ownerExists bool
	// inherits is true for a Secret that another provider has issued at the extension's own request.
	inherits bool
	// succeeded is true for a revision that has rolled out before.
	succeeded bool
	readOnly  bool
	// repairOnly leaves an object that another revision has written.
	repairOnly bool
	// held objects stay as they are, and an obstacle is not brought back.
	held, obstacle bool
}

// decide says what brings have, which is nil if there is no such object, in line with want. It is pure.
func decide(want *item, have *live, p policy) action {
	switch {
	case have == nil && (p.obstacle || p.readOnly):
		return action{miss, "does not exist"}
	case have == nil:
		return action{verb: create}
	case have.deleting:
		return action{await, waitingForDeletion(have)}
	case want.id.kind == namespaceKind && have.owner != p.extension:
		return action{verb: borrow}
	case p.readOnly, p.held, p.repairOnly && have.digest != "" && have.digest != want.digest:
		return action{verb: leave}
	}
	why, mark := collision(want, have, p), have.marks[v1.SharedWithAnnotationPrefix+p.extension]
	switch {
	case why != "" && mark == shareMark(want, have):
		return action{verb: leave}
	case why != "" && want.id.kind == clusterRoleKind && (p.ownerExists || mark != ""):
		return action{share, why}
	case why != "":
		return action{refuse, why}
	case have.owner != p.extension || have.digest != want.digest:
		return action{verb: update}
	case have.matched:
		return action{verb: leave}
	default:
		return action{verb: repair}
	}
}

// collision says why the extension may not write to an existing object, or is "".
// A revision that has succeeded takes nothing back from another extension, or the two would fight for ever.
func collision(want *item, have *live, p policy) string {
	copied := have.fields == nil && have.controller != nil && have.digest != want.digest
	switch {
	case have.owner == p.extension && !copied, have.owner == "" && have.fields != nil:
		return "" // Ours, though someone may have removed the labels.
	case p.inherits:
		return ""
	case have.olmOwner != "" && (have.controller != nil || want.protection == v1.CollisionProtectionPrevent):
		return fmt.Sprintf("belongs to OLMv1's extension %q; uninstall it there, or orphan its objects and set spec.install.collisionProtection: IfNoController", have.olmOwner)
	case have.digest == releasedDigest && have.owner != "":
		return "" // Its extension kept it only for its data.
	case p.ownerExists && (want.protection != v1.CollisionProtectionNone || p.succeeded):
		return fmt.Sprintf("belongs to extension %q; uninstall it, or set spec.install.collisionProtection: None", have.owner)
	case want.protection == v1.CollisionProtectionNone:
		return ""
	case have.controller != nil:
		return fmt.Sprintf("is controlled by %s %q; remove it there, or set spec.install.collisionProtection: None", have.controller.Kind, have.controller.Name)
	case have.owner != "" && have.id.kind == crdKind:
		return "" // An uninstall kept it for its data, and a reinstall may have another name.
	case want.protection == v1.CollisionProtectionIfNoController:
		return ""
	case p.succeeded && have.owner == "" && guard.HoldsValues(have.id.kind):
		return "" // People fill these with kubectl replace, or delete and create them, and adoption keeps every value.
	default:
		return "already exists and is not this extension's; delete it, or set spec.install.collisionProtection: IfNoController to adopt it"
	}
}

// isWritten reports whether Revisor wrote an object that has an extension's labels. Only the guard says if it may then go.
// Labels and annotations can be copied; our field manager cannot. A restore loses that,
// so it also counts if a revision has this very manifest under this very name.
func isWritten(have *live, recorded *item) bool {
	if have.id.kind == replicaSetKind && have.controller != nil {
		return false // A Deployment has taken it back, as after a rollback.
	}
	return have.fields != nil || recorded != nil && recorded.digest == have.digest
}

func waitingForDeletion(object *live) string {
	if len(object.finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted, and waits for the finalizers " + strings.Join(object.finalizers, ", ")
}

// collisionError is a refusal as an error.
type collisionError string

func (c collisionError) Error() string { return string(c) }
