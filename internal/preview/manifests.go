package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/deploy"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const clusterProxyKind = "ClusterProxy"

// plannedResources has the kinds that users write.
var plannedResources = map[string]string{
	v1.ClusterExtensionKind: "clusterextensions", v1.ClusterCatalogKind: "clustercatalogs",
	clusterProxyKind: "clusterproxies", v1.ClusterRolloutPolicyKind: "clusterrolloutpolicies",
}

// ErrNoManifests means that the files could be read, and have none of Revisor's kinds.
var ErrNoManifests = errors.New("holds no")

// Manifests is what some files hold.
type Manifests struct {
	Items []*Item
	// ValuesSources are the Secrets and ConfigMaps, which an extension's valuesFrom may name.
	ValuesSources []*unstructured.Unstructured
	Warnings      []string
}

// ReadManifests reads files as kubectl does. What is wrong with a file is an item's error.
func ReadManifests(files resource.FilenameOptions) (read Manifests, _ error) {
	paths := files.Filenames
	if files.Kustomize != "" {
		paths = []string{files.Kustomize}
	} else if len(paths) == 0 {
		return read, errors.New("give the manifests with -f FILE, -f - for standard input, or -k FOLDER")
	}
	for _, path := range paths {
		if files.Kustomize == "" {
			files.Filenames = []string{path} // A builder gives up at one path that does not exist.
		}
		found, err := resource.NewLocalBuilder().Unstructured().ContinueOnError().FilenameParam(false,
			&files).Flatten().Do().Infos()
		for _, info := range found {
			content, _ := info.Object.(*unstructured.Unstructured)
			read.add(content, cmp.Or(info.Source, path))
		}
		if err != nil && files.Kustomize != "" && len(found) == 0 {
			read.Items = append(read.Items, &Item{File: path, Error: kustomizeFailure(path)})
		} else if err != nil {
			for _, fault := range utilerrors.Flatten(utilerrors.NewAggregate([]error{err})).Errors() {
				read.Items = append(read.Items, &Item{File: path, Error: secret.Redact(fault.Error())})
			}
		}
	}
	if len(read.Items) == 0 {
		return read, fmt.Errorf("%s %w %s of %s, nor another of its kinds", strings.Join(paths, ", "),
			ErrNoManifests, v1.ClusterExtensionKind, v1.GroupVersion)
	}
	return read, nil
}

func (m *Manifests) add(content *unstructured.Unstructured, file string) {
	if mayHoldValues(content) {
		m.ValuesSources = append(m.ValuesSources, content)
	}
	item, warning := itemFor(content, file)
	if warning != "" {
		m.Warnings = append(m.Warnings, warning)
	}
	if item == nil {
		return
	}
	m.Items = slices.DeleteFunc(m.Items, func(earlier *Item) bool {
		repeated := earlier.Kind == item.Kind && earlier.Name == item.Name && item.Name != ""
		if repeated {
			m.Warnings = append(m.Warnings, fmt.Sprintf("%s %s is in %s and again in %s; the later one counts",
				item.Kind, item.Name, earlier.File, item.File))
		}
		return repeated
	})
	m.Items = append(m.Items, item)
}

// kustomizeFailure stands in for kustomize's error, which may quote any part of any file, in any spelling.
func kustomizeFailure(folder string) string {
	cure := "kustomize's own message may quote a Secret, so to see it, run: kubectl kustomize " + folder
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return fmt.Sprintf("the folder %q does not exist, and cannot be built as a URL; %s", folder, cure)
	}
	return "the kustomization cannot be built; " + cure
}

// itemFor returns nil for an object that is none of Revisor's business.
func itemFor(content *unstructured.Unstructured, file string) (item *Item, warning string) {
	kind := content.GroupVersionKind()
	item = &Item{Kind: kind.Kind, Name: content.GetName(), File: file, content: content}
	switch known := plannedResources[kind.Kind] != ""; {
	case kind.Group != v1.GroupVersion.Group && known:
		return nil, fmt.Sprintf("%s: %s %s is left out, since it is of %s and this cluster's Revisor serves %s", file,
			item.Kind, item.Name, kind.GroupVersion(), v1.GroupVersion)
	case kind.Group != v1.GroupVersion.Group:
		return nil, ""
	case !known:
		item.Error = "the kinds that can be applied are " + strings.Join(slices.Sorted(maps.Keys(plannedResources)), ", ")
	case kind.Version != v1.GroupVersion.Version:
		item.Error = "apiVersion must be " + v1.GroupVersion.String()
	case item.Name == "":
		item.Error = "metadata.name is required, and must be text"
	}
	return item, ""
}

// admit validates an item as an apply would, and finds how it changes its object.
func (e Env) admit(ctx context.Context, item *Item) error {
	var live, applied *unstructured.Unstructured
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live = &unstructured.Unstructured{}
		live.SetGroupVersionKind(item.content.GroupVersionKind())
		err := e.Cluster.Get(ctx, client.ObjectKey{Name: item.Name}, live)
		item.New = apierrors.IsNotFound(err)
		if err != nil && !item.New {
			return err
		}
		if applied, err = overlay(live, item.content); err != nil {
			return err
		}
		return e.validate(ctx, item, live, applied)
	})
	if err != nil {
		return err
	}
	var liveErr error
	item.live, liveErr = e.typed(live)
	item.applied, err = e.typed(applied)
	if cmp.Or(err, liveErr) != nil {
		return cmp.Or(err, liveErr)
	}
	after := item.applied
	if extension, ok := after.(*v1.ClusterExtension); ok && !item.New {
		after, err = asApplied(item.live.(*v1.ClusterExtension), extension) //nolint:forcetypeassert // They are of one kind.
	}
	if !item.New && err == nil {
		err = e.compareManifest(item, live, after)
	}
	item.Changed = item.New || len(item.Spec) > 0
	return err
}

// overlay returns the whole object that stands for an apply: the manifest, with the metadata that others have set.
func overlay(live, content *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var metadata metav1.ObjectMeta
	given, _ := json.Marshal(content.Object["metadata"]) // It came from JSON.
	unknown, err := strictjson.UnmarshalStrict(given, &metadata)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("metadata: %w", err)
	}
	applied := content.DeepCopy()
	delete(applied.Object, "status")
	applied.Object["metadata"] = runtime.DeepCopyJSONValue(live.Object["metadata"])
	if live.GetUID() == "" {
		applied.Object["metadata"] = map[string]any{"name": metadata.Name}
	}
	// No manifest has the record that `revisor approve` leaves, and no apply removes it.
	recordPath := []string{"spec", "rollout", "approvalRecord"}
	if record, found, _ := unstructured.NestedMap(live.Object, recordPath...); found {
		_ = unstructured.SetNestedMap(applied.Object, record, recordPath...) // Validation reports a rollout that is no map.
	}
	applied.SetLabels(afterApply(live, live.GetLabels(), metadata.Labels))
	applied.SetAnnotations(afterApply(live, live.GetAnnotations(), metadata.Annotations))
	return applied, nil
}

// validate fills in the defaults. The API server tries a write only for those who may make it.
func (e Env) validate(ctx context.Context, item *Item, live, applied *unstructured.Unstructured) error {
	verb, name, old := "update", item.Name, live.Object
	if item.New {
		verb, name, old = "create", "", nil
	}
	allowed, err := e.Cluster.May(ctx, verb, plannedResources[item.Kind], name)
	item.Offline = !allowed
	switch {
	case err != nil:
		return err
	case allowed && item.New:
		return e.Cluster.Create(ctx, applied, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	case allowed:
		return e.Cluster.Update(ctx, applied, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	}
	definition, err := deploy.Definition(plannedResources[item.Kind])
	if err != nil {
		return err
	}
	return check.Admit(ctx, definition, applied.Object, old)
}

func (e Env) typed(object *unstructured.Unstructured) (client.Object, error) {
	typed, err := e.Cluster.Scheme().New(object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return typed.(client.Object), runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) //nolint:forcetypeassert // Each of Revisor's kinds is one.
}

// compareManifest compares the specs, and of the metadata what comes from a manifest or what Revisor reads.
// A GitOps tool adds labels of its own, which are in no manifest and which it would add again.
func (e Env) compareManifest(item *Item, live *unstructured.Unstructured, applied client.Object) error {
	policies, _ := e.Policies() // Run warns if they cannot be read.
	relevant := func(all, given map[string]string) map[string]any {
		kept := map[string]any{}
		for key, value := range all {
			_, isGiven := given[key]
			isRead := strings.HasPrefix(key, v1.OLMGroup+"/") ||
				slices.ContainsFunc(policies, func(p policy.Policy) bool { return p.SelectsBy(key) })
			if (isGiven || isRead || isSetByKubectl(live, key)) && !strings.HasPrefix(key, "kubectl.kubernetes.io/") {
				kept[key] = value
			}
		}
		return kept
	}
	var sides [2]*unstructured.Unstructured
	for i, object := range []client.Object{item.live, applied} {
		whole, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		sides[i] = &unstructured.Unstructured{Object: map[string]any{"spec": whole["spec"], "metadata": map[string]any{
			"labels":      relevant(object.GetLabels(), item.content.GetLabels()),
			"annotations": relevant(object.GetAnnotations(), item.content.GetAnnotations()),
		}}}
	}
	item.Spec = diff.Fields(sides[0], sides[1])
	if len(item.Spec) > 0 {
		item.Notes = append(item.Notes, unremoved(live, sides[1].Object)...)
	}
	return nil
}
