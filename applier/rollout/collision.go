package rollout

import (
	"context"
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// collisionError says why an object that exists may not be adopted.
type collisionError struct{ explanation string }

func (c collisionError) Error() string { return c.explanation }

// claim returns a collisionError unless the extension may write to an existing object.
// A revision that has succeeded takes nothing back from another extension, or the two would fight for ever.
func (e *Engine) claim(ctx context.Context, extension string, it *item, object *live, succeeded bool) error {
	if object.owner == extension || object.owner == "" && object.fields != nil {
		return nil // Ours, though someone may have removed the labels.
	}
	if object.owner != "" {
		exists, err := e.options.ExtensionExists(ctx, object.owner)
		switch {
		case err != nil:
			return err
		case exists && (it.protection != v1.CollisionProtectionNone || succeeded):
			return collisionError{fmt.Sprintf("belongs to extension %q; uninstall it, or set spec.install.collisionProtection: None", object.owner)}
		case !exists && object.id.kind == crdKind && object.controller == nil:
			return nil // An uninstall kept it for its data, and a reinstall may have another name.
		}
	}
	switch {
	case it.protection == v1.CollisionProtectionNone:
		return nil
	case object.controller != nil:
		return collisionError{fmt.Sprintf("is controlled by %s %q; remove it there, or set spec.install.collisionProtection: None",
			object.controller.Kind, object.controller.Name)}
	case it.protection == v1.CollisionProtectionIfNoController:
		return nil
	default:
		return collisionError{"already exists and is not this extension's; delete it, or set spec.install.collisionProtection: IfNoController to adopt it"}
	}
}
