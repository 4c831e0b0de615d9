package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Bundles are written for an installer that uses Update. An apply cannot reach all that an update can: it leaves
// the defaults that nobody owns, which may not suit the new manifest, and it refuses a list that has a key twice.
// Such a manifest is written whole, with what others have added, and its fields are then made ours as if it had been applied.

// rewriteManager holds the fields of a rewrite for a moment.
const rewriteManager = v1.FieldManager + "-rewrite"

func hasUnmergeableList(err error) bool {
	message := kube.StatusOf(err).Message
	return strings.Contains(message, "duplicate entries for key") || strings.Contains(message, "omits key field")
}

// clashes returns the fields that the API server refused, and that might be valid without what an apply leaves behind.
func clashes(err error) (paths []string) {
	for _, cause := range causesOf(err) {
		if apierrors.IsInvalid(err) && cause.Field != "" && !needsReplacement(cause) {
			paths = append(paths, "."+cause.Field)
		}
	}
	return paths
}

// dropsAlias reports whether a manifest drops a field that the API server would fill in again from its deprecated twin.
func dropsAlias(existing *live, manifest *unstructured.Unstructured) bool {
	path := []string{"spec", "template", "spec", "serviceAccountName"}
	return existing != nil && existing.id.kind == deploymentKind && text(manifest.Object, path...) == "" && parseFields(existing.fields).at(path...) != nil
}

// rewrite does what an apply could not. refused is the paths at which not even others' fields may stay.
func (e *Engine) rewrite(ctx context.Context, write kube.Write, k *kind, manifest *unstructured.Unstructured, existing *live, refused []string) (object *live, err error) {
	write.Manager = rewriteManager
	if existing == nil {
		object, err = e.post(ctx, write, k, manifest)
	} else {
		object, err = e.putOver(ctx, write, k, manifest, existing, refused)
	}
	if err != nil || write.DryRun {
		return object, err
	}
	return e.absorbRewrite(ctx, write.Extension, object)
}

func (e *Engine) post(ctx context.Context, write kube.Write, k *kind, manifest *unstructured.Unstructured) (object *live, err error) {
	options := metav1.CreateOptions{FieldManager: rewriteManager}
	if write.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	manifest = manifest.DeepCopy()
	manifest.SetResourceVersion("")
	err = e.options.Writer.Do(ctx, write, func(ctx context.Context) error {
		created, err := e.clients.dynamic.Resource(k.resource).Namespace(manifest.GetNamespace()).Create(ctx, manifest, options)
		object, err = observed(k, created, err)
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		err = apierrors.NewConflict(k.resource.GroupResource(), manifest.GetName(), err)
	}
	return object, err
}

// putOver is an update in the form of a patch, which is the verb that an extension's account has.
func (e *Engine) putOver(ctx context.Context, write kube.Write, k *kind, manifest *unstructured.Unstructured, existing *live, refused []string) (*live, error) {
	current, err := e.clients.body(ctx, existing)
	if err == nil && write.DryRun && existing.digest == "" && existing.fields == nil {
		err = RehearseTakeOver(current)
	}
	if err != nil {
		return nil, err
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value,omitempty"`
	}
	version := current.GetResourceVersion()
	if existing.id.kind == crdKind && !write.DryRun {
		version = existing.resourceVersion // That is the one whose stored objects were checked.
	}
	wanted := withOthersFields(manifest, current, refused)
	patch := []operation{
		{"replace", "/metadata/resourceVersion", version},
		{"add", "/metadata/labels", wanted.GetLabels()},
		{"add", "/metadata/annotations", wanted.GetAnnotations()},
	}
	isContent := func(name string) bool {
		return !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name)
	}
	for name := range current.Object {
		if isContent(name) {
			patch = append(patch, operation{Op: "remove", Path: "/" + name})
		}
	}
	for name, value := range wanted.Object {
		if isContent(name) {
			patch = append(patch, operation{"add", "/" + name, value})
		}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return e.patch(ctx, write, k, types.JSONPatchType, body)
}

// absorbRewrite makes the fields of a rewrite ours, so that their drift shows, and a later manifest can drop them.
func (e *Engine) absorbRewrite(ctx context.Context, extension *v1.ClusterExtension, object *live) (*live, error) {
	return e.editOwnership(ctx, extension, object, func(current *metav1.PartialObjectMetadata) error {
		current.SetGroupVersionKind(object.kind.gvk)
		return absorb(current, isRewrite, nil)
	})
}

func isRewrite(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == rewriteManager }

// withOthersFields returns a manifest with the fields that other managers have set, and that it leaves open.
func withOthersFields(manifest, current *unstructured.Unstructured, refused []string) *unstructured.Unstructured {
	wanted, entries := manifest.DeepCopy(), current.GetManagedFields()
	ours := ourFields(entries)
	for _, entry := range entries {
		if !isOurs(entry) && !isRewrite(entry) && entry.FieldsV1 != nil {
			graft(wanted.Object, current.Object, parseFields(entry.FieldsV1.GetRawBytes()), ours, "", refused)
		}
	}
	return wanted
}

// graft copies their fields from current into wanted. One that is inside something which we have dropped goes with that.
func graft(wanted, current any, theirs, ours fieldSet, path string, refused []string) any {
	if len(theirs) == 0 {
		if wanted == nil {
			return current
		}
		return wanted
	}
	switch current := current.(type) {
	case map[string]any:
		into, _ := wanted.(map[string]any)
		if into == nil {
			into = map[string]any{}
		}
		for name, value := range current {
			key, at := "f:"+name, path+"."+name
			if theirs[key] != nil && (into[name] != nil || ours[key] == nil && !slices.Contains(refused, at)) {
				into[name] = graft(into[name], value, theirs[key], ours[key], at, refused)
			}
		}
		return into
	case []any:
		into, _ := wanted.([]any)
		for _, item := range current {
			key := theirs.keyOf(item)
			at := slices.IndexFunc(into, func(own any) bool { return identifies(key, own) })
			if at >= 0 {
				into[at] = graft(into[at], item, theirs[key], ours[key], fmt.Sprintf("%s[%d]", path, at), refused)
			} else if key != "" && ours[key] == nil {
				into = append(into, item)
			}
		}
		return into
	}
	return wanted
}

// ourFields is empty for an object that Revisor has not written.
func ourFields(entries []metav1.ManagedFieldsEntry) fieldSet {
	if at := slices.IndexFunc(entries, isOurs); at >= 0 {
		return parseFields(entries[at].FieldsV1.GetRawBytes())
	}
	return nil
}

func parseFields(raw []byte) (set fieldSet) {
	_ = kjson.Unmarshal(raw, &set) // The API server wrote it. None at all is an empty set.
	return set
}

// at returns the node of a field, or nil if the set lacks it.
func (s fieldSet) at(path ...string) fieldSet {
	for _, name := range path {
		s = s["f:"+name]
	}
	return s
}

// keyOf returns the key under which the set holds an item of a list, or "".
func (s fieldSet) keyOf(item any) string {
	for key := range s {
		if identifies(key, item) {
			return key
		}
	}
	return ""
}
