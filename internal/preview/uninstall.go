package preview

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Teardown is what an uninstall would delete and keep. It is the output of uninstall --dry-run.
type Teardown struct {
	Extension string   `json:"extension"`
	Warnings  []string `json:"warnings,omitempty"`

	rollout.TeardownPreview `json:",inline"`
}

// Uninstall previews the deletion of an extension. The running revision may be nil.
func Uninstall(ctx context.Context, env Env, live *v1.ClusterExtension, running *v1.ClusterExtensionRevision) (Teardown, error) {
	objects, err := rollout.PreviewTeardown(ctx, env.engineOptions(), live, extension.WithoutSkippedHooks(live, running))
	teardown := Teardown{Extension: live.Name, TeardownPreview: objects}
	if err == nil && !live.Spec.Uninstall.Orphan {
		var waits []v1.ObjectStatus
		waits, err = extension.UninstallWaits(ctx, env.links(), live)
		if apierrors.IsForbidden(err) {
			err = nil // The controller sees them, and waits.
		}
		teardown.Held = append(waits, teardown.Held...)
	}
	var unread []string
	for _, api := range objects.Unread {
		unread = append(unread, api.Name)
	}
	if len(unread) > 0 {
		teardown.Warnings = []string{
			"there may be more objects, since these could not be listed from here: " + strings.Join(unread, ", "),
		}
	}
	if objects.HooksUnchecked {
		teardown.Warnings = append(teardown.Warnings,
			"you may not read what tells whether a hook has the right to delete data; if one has, the uninstall waits")
	}
	return teardown, err
}

// Remaining returns what is left after the uninstall that was previewed.
func (t Teardown) Remaining(ctx context.Context, c client.Reader) (kept []v1.ObjectStatus) {
	get := func(object v1.ObjectStatus) (client.Object, error) {
		live := kube.Metadata(object.GroupVersionKind())
		return live, c.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Name}, live)
	}
	for _, object := range t.Kept {
		if _, err := get(object); !apierrors.IsNotFound(err) {
			kept = append(kept, object)
		}
	}
	for _, object := range t.Deleted {
		if !guard.HoldsValues(object.GroupKind()) && object.Kind != "CustomResourceDefinition" {
			continue
		}
		if live, err := get(object); err == nil && live.GetDeletionTimestamp() == nil {
			object.Message = "it holds data, or goes with something that does"
			kept = append(kept, object)
		}
	}
	return kept
}
