package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// witness keeps every change to what operators rely on. Replayed in etcd's order, they show each state that the cluster was in,
// however short, which no polling could.
type witness struct {
	client dynamic.Interface
	first  map[types.UID]*unstructured.Unstructured
	// resources are the built-in ones, and those of the operators' CRDs.
	resources []schema.GroupVersionResource
	// usedConditions are the OperatorConditions that an operator has written to.
	usedConditions sets.Set[string]

	mu      sync.Mutex
	changes []watch.Event
	broken  error
}

var witnessed = []string{
	"roles.v1.rbac.authorization.k8s.io", "rolebindings.v1.rbac.authorization.k8s.io",
	"clusterroles.v1.rbac.authorization.k8s.io", "clusterrolebindings.v1.rbac.authorization.k8s.io",
	"validatingwebhookconfigurations.v1.admissionregistration.k8s.io", "mutatingwebhookconfigurations.v1.admissionregistration.k8s.io",
	"customresourcedefinitions.v1.apiextensions.k8s.io", "deployments.v1.apps", "serviceaccounts.v1.", "services.v1.",
}

func (w *world) startWitness() (*witness, error) {
	client, err := dynamic.NewForConfig(w.site.config)
	var crds apiextensionsv1.CustomResourceDefinitionList
	if err := cmp.Or(err, w.client.List(w.ctx, &crds)); err != nil {
		return nil, err
	}
	v := &witness{client: client, first: map[types.UID]*unstructured.Unstructured{}, usedConditions: sets.New[string]()}
	conditions, err := client.Resource(schema.GroupVersionResource{Group: "operators.coreos.com", Version: "v2", Resource: "operatorconditions"}).List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, condition := range conditions.Items {
		if said, _ := fieldOf(&condition, "{.spec.conditions}"); said != "" {
			v.usedConditions.Insert(condition.GetName())
		}
	}
	for _, name := range witnessed {
		resource, _ := schema.ParseResourceArg(name)
		v.resources = append(v.resources, *resource)
	}
	for _, crd := range crds.Items {
		if crd.Labels["olm.managed"] != "" {
			v.resources = append(v.resources, schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Status.StoredVersions[0], Resource: crd.Spec.Names.Plural})
		}
	}
	ctx, cancel := context.WithCancel(w.ctx)
	w.cleanUp(func() error { cancel(); return nil })
	for i, resource := range v.resources {
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 5000})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			v.first[item.GetUID()] = &item
		}
		if i >= len(witnessed) { // A write to a CRD ends the watches of its kind, so those are compared at the end.
			continue
		}
		watcher, err := client.Resource(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
		if err != nil {
			return nil, err
		}
		go v.follow(watcher, resource)
	}
	return v, nil
}

func (v *witness) follow(watcher watch.Interface, resource schema.GroupVersionResource) {
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			break
		}
		v.mu.Lock()
		v.changes = append(v.changes, event)
		v.mu.Unlock()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.broken = fmt.Errorf("the watch of %s has ended", resource.Resource)
}

func objectOf(event watch.Event) *unstructured.Unstructured {
	object, _ := event.Object.(*unstructured.Unstructured)
	return object
}

// losses returns all that was missing at some moment. It fails until the witness has caught up with the cluster.
func (v *witness) losses(ctx context.Context) ([]string, error) {
	v.mu.Lock()
	changes, broken := slices.Clone(v.changes), v.broken
	v.mu.Unlock()
	if broken != nil {
		return nil, finalError{broken}
	}
	revisionOf := func(event watch.Event) int {
		number, _ := strconv.Atoi(objectOf(event).GetResourceVersion()) // etcd's are numbers, and in one order for all kinds.
		return number
	}
	slices.SortStableFunc(changes, func(a, b watch.Event) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	state, lost := maps.Clone(v.first), sets.New[string]()
	needs, rights := needsOf(state), rightsOf(state)
	for _, change := range changes {
		object := objectOf(change)
		if state[object.GetUID()] = object; change.Type == watch.Deleted {
			delete(state, object.GetUID())
		}
		if change.Type == watch.Added {
			continue
		}
		if object.GroupVersionKind().Group != "rbac.authorization.k8s.io" {
			lost = lost.Union(needs.Difference(needsOf(state)))
			continue
		}
		now, changed := rightsOf(state), maps.Clone(rights)
		// Subtracting rights is slow, and most subjects have just what they had.
		maps.DeleteFunc(changed, func(subject string, had rbac.Rights) bool { return reflect.DeepEqual(had, now[subject]) })
		for _, grant := range changed.Without(now) {
			what := grant.Role
			if grant.Rule != nil {
				what = rbac.Describe(*grant.Rule)
			}
			// The right to an OperatorCondition goes with one that is not used.
			if !strings.Contains(what, "operatorconditions") || slices.ContainsFunc(grant.Rule.ResourceNames, v.usedConditions.Has) {
				lost.Insert(fmt.Sprintf("the right of %s to %s%s", grant.Subject, what, rbac.Where(grant.Namespace)))
			}
		}
	}
	seen := sets.New[types.UID]()
	for i, resource := range v.resources {
		list, err := v.client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 5000})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if known := state[item.GetUID()]; known != nil && known.GetResourceVersion() == item.GetResourceVersion() {
				seen.Insert(item.GetUID())
			} else if i < len(witnessed) {
				return nil, fmt.Errorf("the witness has not seen %s %s yet", item.GetKind(), item.GetName())
			}
		}
	}
	for uid, object := range state {
		if seen.Has(uid) {
			continue
		}
		if slices.ContainsFunc(v.resources[len(witnessed):], func(r schema.GroupVersionResource) bool { return r.Group == object.GroupVersionKind().Group }) {
			lost.Insert(fmt.Sprintf("the %s %s as it was", object.GetKind(), object.GetName()))
		} else {
			return nil, fmt.Errorf("the witness has not seen the end of %s %s yet", object.GetKind(), object.GetName())
		}
	}
	return sets.List(lost), nil
}

// needsOf words what must stay, whichever object provides it.
func needsOf(state map[types.UID]*unstructured.Unstructured) sets.Set[string] {
	needs := sets.New[string]()
	for uid, object := range state {
		kind, name := object.GetKind(), object.GetName()
		switch kind {
		case "CustomResourceDefinition", "Deployment", "ServiceAccount", "Service":
			needs.Insert(fmt.Sprintf("the %s %s (%s)", kind, name, uid))
		}
		if trusted, _, _ := unstructured.NestedString(object.Object, "spec", "conversion", "webhook", "clientConfig", "caBundle"); trusted != "" {
			needs.Insert("the conversion of " + name)
		}
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, entry := range webhooks {
			webhook, _ := entry.(map[string]any)
			if trusted, _, _ := unstructured.NestedString(webhook, "clientConfig", "caBundle"); trusted != "" {
				needs.Insert(fmt.Sprintf("the webhook %s of a %s", webhook["name"], kind))
			}
		}
		var pod corev1.PodSpec
		if spec, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); kind == "Deployment" && found && runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod) == nil {
			for _, container := range pod.Containers {
				needs.Insert(fmt.Sprintf("the container %s of %s, with %s %q", container.Name, name, container.Image, container.Args))
				for _, variable := range container.Env {
					if variable.Name != "OPERATOR_CONDITION_NAME" {
						needs.Insert(fmt.Sprintf("the variable %s=%s of %s", variable.Name, variable.Value, name))
					}
				}
			}
		}
	}
	return needs
}

// rightsOf returns what ServiceAccounts outside kube-system may do, and what the built-in roles take in.
func rightsOf(state map[types.UID]*unstructured.Unstructured) rbac.Grants {
	// Half of a cluster's roles and bindings are those of Kubernetes' own controllers.
	objects := slices.DeleteFunc(slices.Collect(maps.Values(state)), func(object *unstructured.Unstructured) bool {
		return strings.HasPrefix(object.GetName(), "system:controller:")
	})
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
	policy, _ := rbac.PolicyOf(objects) // The API server has validated them.
	grants := policy.Grants()
	maps.DeleteFunc(grants, func(subject string, _ rbac.Rights) bool {
		return !strings.HasPrefix(subject, "Holders") && (!strings.HasPrefix(subject, "ServiceAccount ") || strings.Contains(subject, " kube-system/"))
	})
	return grants
}

func (o *underOLMv0) lackedNothing() error {
	return o.eventually(func() error {
		lost, err := o.witness.losses(o.ctx)
		if len(lost) > 0 {
			return finalError{errors.New("at some moment, these were missing:\n" + strings.Join(lost, "\n"))}
		}
		return err
	})
}

func (o *underOLMv0) hasLost(parts string) error {
	return o.eventually(func() error {
		lost, err := o.witness.losses(o.ctx)
		return cmp.Or(err, containsAll("what was lost", strings.Join(lost, "\n"), parts))
	})
}
