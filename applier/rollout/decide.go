package rollout

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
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
	mode      mode
	// ownerExists is true if the object's labels name another extension that is still there.
	ownerExists bool
	// inherits is true for a Secret that another provider has issued at the extension's own request.
	inherits bool
	// succeeded is true for a revision that has rolled out before.
	succeeded bool
	// held objects stay as they are, and an obstacle is not brought back, nor repaired if it is a CRD.
	held, obstacle bool
}

// decide completes a policy with the facts about others' objects.
func (e *Engine) decide(ctx context.Context, it *item, existing *inventory.Object, p policy) (_ action, err error) {
	switch {
	case existing == nil || existing.Owner == p.extension || existing.Owner == "" && existing.Requester.Name == "":
	case existing.Owner == "":
		p.inherits, err = e.inheritsIssued(ctx, p.extension, it, existing.Requester)
	case markOf(existing, p.extension) == shareMark(it, existing):
		p.ownerExists = true // It makes no difference, and a pass at rest asks nothing.
	default:
		p.ownerExists, err = e.options.ExtensionExists(ctx, existing.Owner)
	}
	return decide(it, existing, p), err
}

// decide says what brings have, which is nil if there is no such object, in line with want. It is pure.
func decide(want *item, have *inventory.Object, p policy) action {
	switch {
	case have == nil && (p.obstacle || p.mode == inspecting):
		return action{miss, "does not exist"}
	case have == nil:
		return action{verb: create}
	case have.Deleting:
		return action{await, waitingForDeletion(have)}
	case want.id.Kind == kube.Namespace && have.Owner != p.extension:
		return action{verb: borrow}
	case p.mode == inspecting, p.held, p.mode == repairing && have.Digest != "" && have.Digest != want.digest:
		return action{verb: leave}
	}
	why, mark := collision(want, have, p), markOf(have, p.extension)
	switch {
	case why != "" && (mark == shareMark(want, have) || mark != "" && p.mode == repairing):
		return action{verb: leave}
	case why != "" && want.id.Kind == kube.ClusterRole && (p.ownerExists || mark != ""):
		return action{share, why}
	case why != "":
		return action{refuse, why}
	case have.Owner != p.extension || have.Digest != want.digest:
		return action{verb: update}
	case have.Matched, p.obstacle && want.id.Kind == kube.CRD:
		return action{verb: leave}
	}
	return action{verb: repair}
}

const setProtection = "set spec.install.collisionProtection: "

// collision says why the extension may not write to an existing object, or is "".
// A revision that has succeeded takes nothing back from another extension, or the two would fight for ever.
func collision(want *item, have *inventory.Object, p policy) string {
	copied := have.Fields == nil && have.Controller != nil && have.Digest != want.digest
	switch {
	case have.Owner == p.extension && !copied, have.Owner == "" && have.Fields != nil, p.inherits:
		return "" // Ours, though someone may have removed the labels.
	case have.OLMOwner != "" && (have.Controller != nil || want.protection == v1.CollisionProtectionPrevent):
		return fmt.Sprintf("belongs to OLMv1's extension %q; uninstall it there, or orphan its objects and %sIfNoController",
			have.OLMOwner, setProtection)
	case have.Digest == inventory.ReleasedDigest && have.Owner != "":
		return "" // Its extension kept it only for its data.
	case p.ownerExists && (want.protection != v1.CollisionProtectionNone || p.succeeded):
		return fmt.Sprintf("belongs to extension %q; uninstall it, or %sNone", have.Owner, setProtection)
	case want.protection == v1.CollisionProtectionNone:
		return ""
	case have.Controller != nil:
		return fmt.Sprintf("is controlled by %s %q; remove it there, or %sNone",
			have.Controller.Kind, have.Controller.Name, setProtection)
	case have.Owner != "" && have.Kind == kube.CRD:
		return "" // An uninstall kept it for its data, and a reinstall may have another name.
	case want.protection == v1.CollisionProtectionIfNoController:
		return ""
	case p.succeeded && have.Owner == "" && guard.HoldsValues(have.Kind):
		return "" // People fill these with kubectl replace, or delete and create them, and adoption keeps every value.
	}
	return "already exists and is not this extension's; delete it, or " + setProtection + "IfNoController to adopt it"
}

// isWritten reports whether Revisor wrote an object that has an extension's labels. Only the guard says if it may go.
// Labels and annotations can be copied; our field manager cannot. A restore loses that,
// so it also counts if a revision has this very manifest under this very name.
func isWritten(have *inventory.Object, recorded *item) bool {
	if have.Kind == kube.ReplicaSet && have.Controller != nil {
		return false // A Deployment has taken it back, as after a rollback.
	}
	return have.Fields != nil || recorded != nil && recorded.digest == have.Digest
}

func waitingForDeletion(object *inventory.Object) string {
	if len(object.Finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted, and waits for the finalizers " + strings.Join(object.Finalizers, ", ")
}

// collisionError is a refusal as an error.
type collisionError string

func (c collisionError) Error() string { return string(c) }
