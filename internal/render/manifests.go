package render

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/revision"
)

// Manifests is Render for a bundle that brings finished objects: plain manifests, or the output of a chart's templates.
// It takes the objects over, and changes only what the options and the config call for.
func Manifests(
	b *bundle.Bundle, objects []*unstructured.Unstructured, hooks []revision.HookManifest, options Options,
) (Result, error) {
	in, err := newInstallation(b, options)
	if err != nil {
		return Result{}, err
	}
	if in.UserRoles {
		in.warn("spec.install.userRoles is ignored: only an OLM bundle says which roles its users need")
	}
	in.addManifests(objects)
	hooks = in.withoutSkipped(hooks)
	if err := in.editPods(in.Objects, in.Name+"-revisor-ca", in.add); err != nil {
		return Result{}, err
	}
	if hooks, err = in.editHooks(hooks); err != nil {
		return Result{}, err
	}

	// Patches reach the hooks too. Each leaves nil in the place of what it deletes.
	first := len(in.Objects)
	for _, hook := range hooks {
		in.Objects = append(in.Objects, hook.Object)
	}
	if err := in.finish(); err != nil {
		return Result{}, err
	}
	for i, hook := range hooks {
		hook.Object = in.Objects[first+i]
		if hook.Object != nil {
			in.Hooks = append(in.Hooks, hook)
		}
	}
	in.Objects = withoutDeleted(in.Objects[:first])
	return in.Result, nil
}

// addManifests keeps the later of two objects with the same identity, as applying both would.
func (in *installation) addManifests(objects []*unstructured.Unstructured) {
	if in.CreateNamespace {
		in.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.Namespace}})
	}
	generated, seen := len(in.Objects), map[string]int{}
	for _, o := range objects {
		delete(o.Object, "status")
		identity := o.GroupVersionKind().Group + " " + describe(o)
		at, repeated := seen[identity]
		switch {
		case repeated:
			in.warn("%s is defined twice; the later one is installed", describe(o))
		case generated > 0 && identity == " "+describe(in.Objects[0]):
			at = 0
		default:
			at, in.Objects = len(in.Objects), append(in.Objects, nil)
		}
		in.Objects[at], seen[identity] = o, at
		if o.GroupVersionKind().Group == "" {
			in.position[describe(o)] = at
		}
	}
}

// HookEvents returns those of a hook's events that skipHooks leaves. An entry names a hook, or an event.
func (c Config) HookEvents(name string, events []v1.HookEvent) []v1.HookEvent {
	return slices.DeleteFunc(slices.Clone(events), func(event v1.HookEvent) bool {
		return slices.Contains(c.SkipHooks, name) || slices.Contains(c.SkipHooks, string(event))
	})
}

func (in *installation) withoutSkipped(hooks []revision.HookManifest) (kept []revision.HookManifest) {
	unmatched := sets.New(in.Config.SkipHooks...)
	for _, hook := range hooks {
		unmatched.Delete(hook.Object.GetName())
		for _, event := range hook.Events {
			unmatched.Delete(string(event))
		}
		hook.Events = in.Config.HookEvents(hook.Object.GetName(), hook.Events)
		if len(hook.Events) > 0 {
			kept = append(kept, hook)
		}
	}
	for _, name := range sets.List(unmatched) {
		in.warn("%s.skipHooks: %s has no hook with the name or the event %q", configField, in.bundle.Name, name)
	}
	return kept
}

// editHooks gives the hooks a copy of the trusted CA of their own, since they also run before the other objects exist
// and after those are gone. It is a hook that comes before all that need it.
func (in *installation) editHooks(hooks []revision.HookManifest) ([]revision.HookManifest, error) {
	rule := v1.HookRule{
		Weight: math.MinInt32, DeletePolicies: []v1.HookDeletePolicy{v1.HookBeforeCreation, v1.HookSucceeded},
	}
	objects, events := make([]*unstructured.Unstructured, len(hooks)), sets.New[v1.HookEvent]()
	for i, hook := range hooks {
		objects[i] = hook.Object
		if revision.PodTemplate(hook.Object) != nil {
			rule.Weight = min(rule.Weight, hook.Weight)
			events.Insert(hook.Events...)
		}
	}
	rule.Events = sets.List(events)
	var first []revision.HookManifest
	err := in.editPods(objects, in.Name+"-revisor-hook-ca", func(configMap object) {
		first = append(first, revision.HookManifest{HookRule: rule, Object: manifestOf(configMap)})
	})
	return append(first, hooks...), err
}

// editPods edits each object that makes pods, and adds the ConfigMap of the trusted CA in each of their namespaces.
func (in *installation) editPods(objects []*unstructured.Unstructured, trustedCA string, add func(object)) error {
	namespaces := sets.New[string]()
	for _, o := range objects {
		if revision.PodTemplate(o) == nil {
			continue
		}
		namespaces.Insert(o.GetNamespace())
		if err := in.editWorkload(o, trustedCA); err != nil {
			return fmt.Errorf("%s: %w", describe(o), err)
		}
	}
	if in.Proxy.TrustedCA != "" {
		for _, namespace := range sets.List(namespaces) {
			add(in.trustedCAConfigMap(namespace, trustedCA))
		}
	}
	return nil
}

// WithHooks returns the objects, and then the hooks in their order.
func (r Result) WithHooks() []*unstructured.Unstructured {
	objects := slices.Clone(r.Objects)
	for _, hook := range r.Hooks {
		objects = append(objects, hook.Object)
	}
	return objects
}
