package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Scaffolding gives unrelated operators the same ClusterRole. It has one owner, which repairs it. Each other
// extension that needs it leaves a mark on it, and the owner hands it to one of those instead of deleting it.

func sharers(object *live) (extensions []string) {
	if object == nil {
		return nil
	}
	for key := range object.marks {
		if name, ok := strings.CutPrefix(key, v1.SharedWithAnnotationPrefix); ok && name != object.owner {
			extensions = append(extensions, name)
		}
	}
	slices.Sort(extensions)
	return extensions
}

// shareMark names the two manifests that were found to be alike.
func shareMark(want *item, have *live) string { return want.digest + " " + have.digest }

// grantsAlike reports whether two ClusterRoles give the same rights, to their subjects and to the roles that they feed.
func grantsAlike(a, b *unstructured.Unstructured) bool {
	meaning := func(object *unstructured.Unstructured) (role rbacv1.ClusterRole) {
		var whole rbacv1.ClusterRole
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &whole) // A malformed one is like no other.
		if role.AggregationRule = whole.AggregationRule; role.AggregationRule == nil {
			role.Rules = whole.Rules
		}
		role.Labels = whole.Labels
		maps.DeleteFunc(role.Labels, func(key, _ string) bool { return !strings.Contains(key, "aggregate") })
		return role
	}
	return equality.Semantic.DeepEqual(meaning(a), meaning(b))
}

// share marks another extension's ClusterRole as needed, if it is the same as the item's. Else the error is why not.
func (e *Engine) share(ctx context.Context, extension *v1.ClusterExtension, it *item, existing *live, why string, dryRun bool) (*live, error) {
	manifest, err := e.load(ctx, extension.Name, it)
	if err != nil {
		return nil, err
	}
	current, err := e.clients.body(ctx, existing)
	switch {
	case err != nil:
		return nil, err
	case !grantsAlike(manifest, current):
		return nil, collisionError(why)
	case dryRun:
		return existing, nil
	}
	existing = observe(existing.kind, current)
	return e.mark(ctx, extension, existing, nil, map[string]*string{v1.SharedWithAnnotationPrefix + extension.Name: new(shareMark(it, existing))})
}

// firstSharer returns an extension that needs the object and is still there, or "".
func (e *Engine) firstSharer(ctx context.Context, object *live) (string, error) {
	for _, name := range sharers(object) {
		if exists, err := e.options.ExtensionExists(ctx, name); exists || err != nil {
			return name, err
		}
	}
	return "", nil
}

// spareSharers refuses to change the rights that another extension relies on.
func (e *Engine) spareSharers(ctx context.Context, it *item, existing *live, manifest *unstructured.Unstructured) error {
	if it.protection == v1.CollisionProtectionNone || existing == nil || existing.digest == it.digest {
		return nil
	}
	sharer, err := e.firstSharer(ctx, existing)
	if sharer == "" || err != nil {
		return err
	}
	current, err := e.clients.body(ctx, existing)
	if err != nil || grantsAlike(manifest, current) {
		return err
	}
	return collisionError(fmt.Sprintf("would change, and extension %q needs it as it is; uninstall that, or set spec.install.collisionProtection: None", sharer))
}

// leaveShared ends an extension's part in an object that another still needs. It reports whether the object was one.
func (e *Engine) leaveShared(ctx context.Context, extension *v1.ClusterExtension, object *live) (shared bool, err error) {
	if object.owner != extension.Name {
		_, err = e.mark(ctx, extension, object, nil, map[string]*string{v1.SharedWithAnnotationPrefix + extension.Name: nil})
		return true, err
	}
	heir, err := e.firstSharer(ctx, object)
	if heir != "" && err == nil {
		_, err = e.mark(ctx, extension, object, v1.OwnerLabels(heir), map[string]*string{v1.SharedWithAnnotationPrefix + heir: nil})
	}
	return heir != "", err
}

// mark edits the metadata of an object that is still as it was seen. A nil annotation is removed.
func (e *Engine) mark(ctx context.Context, extension *v1.ClusterExtension, object *live, labels map[string]string, annotations map[string]*string) (*live, error) {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]string  `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	body, err := json.Marshal(map[string]metadata{"metadata": {object.resourceVersion, labels, annotations}})
	if err != nil {
		return nil, err
	}
	marked, err := e.patch(ctx, kube.Write{Extension: extension, Object: object.identity()}, object.kind, types.MergePatchType, body)
	if err != nil {
		return nil, err
	}
	return e.inventory.learn(marked), nil
}
