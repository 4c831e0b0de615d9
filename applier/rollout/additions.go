package rollout

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// An apply leaves alone the fields that others add. It cannot do so for an entry in an atomic list,
// so those are taken from the live object.

// An openList is an atomic list to which platforms add. Rules and subjects are none: what is added there is drift.
type openList struct {
	// holder is the object itself or one of its webhooks, and held is our fields in that.
	holder map[string]any
	held   fieldSet
	path   []string
}

func (l openList) entries() []any {
	entries, _, _ := unstructured.NestedSlice(l.holder, l.path...)
	return entries
}

// openLists returns an object's lists by a name that stays the same from one manifest to the next.
func openLists(object *unstructured.Unstructured, ours fieldSet) map[string]openList {
	lists := map[string]openList{}
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == schema.GroupKind{Kind: "ServiceAccount"}:
		lists["imagePullSecrets"] = openList{object.Object, ours, []string{"imagePullSecrets"}}
	case isWebhookConfiguration(kind):
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, entry := range webhooks {
			webhook, _ := entry.(map[string]any)
			held := ours.at("webhooks")[ours.at("webhooks").keyOf(webhook)]
			for _, selector := range []string{"namespaceSelector", "objectSelector"} {
				lists[text(webhook, "name")+"/"+selector] = openList{webhook, held, []string{selector, "matchExpressions"}}
			}
		}
	}
	return lists
}

// keepAdditions edits a manifest so that applying it to existing, which may be nil, takes away nothing that others have added.
func (e *Engine) keepAdditions(ctx context.Context, existing *live, manifest *unstructured.Unstructured) error {
	own := map[string][]any{}
	for name, list := range openLists(manifest, nil) {
		if entries := list.entries(); len(entries) > 0 {
			own[name] = entries
		}
	}
	if existing != nil && (len(own) > 0 || existing.marks[v1.OwnEntriesAnnotation] != "") {
		current, err := e.clients.body(ctx, existing)
		if err != nil {
			return err
		}
		manifest.SetResourceVersion(current.GetResourceVersion()) // The next addition must not be lost either.
		if err := mergeAdditions(manifest, current, own); err != nil {
			return err
		}
	}
	if len(own) == 0 {
		return nil
	}
	record, err := json.Marshal(own)
	manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.OwnEntriesAnnotation: string(record)}))
	return err
}

// mergeAdditions also gives own an empty record of each list that holds only others' entries.
func mergeAdditions(manifest, current *unstructured.Unstructured, own map[string][]any) error {
	ours := ourFields(current.GetManagedFields())
	var recorded map[string][]any
	_ = kjson.Unmarshal([]byte(current.GetAnnotations()[v1.OwnEntriesAnnotation]), &recorded) // An earlier Revisor kept none.
	live, wanted := openLists(current, ours), openLists(manifest, nil)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		list := live[name]
		former, known := recorded[name]
		if list.holder == nil || !known && (len(own[name]) == 0 || list.held.at(list.path[0]) != nil) {
			continue // It is all theirs and not in the manifest, or all ours.
		}
		// In the live order, so that nothing changes if nothing is missing.
		merged := slices.DeleteFunc(list.entries(), func(entry any) bool { return hasEntry(former, entry) && !hasEntry(own[name], entry) })
		for _, entry := range own[name] {
			if !hasEntry(merged, entry) {
				merged = append(merged, entry)
			}
		}
		if len(merged) == 0 && list.held.at(list.path[0]) != nil {
			continue
		}
		own[name] = append([]any{}, own[name]...)
		if err := unstructured.SetNestedSlice(wanted[name].holder, merged, list.path...); err != nil {
			return err
		}
	}
	return nil
}

func hasEntry(entries []any, entry any) bool {
	return slices.ContainsFunc(entries, func(other any) bool { return reflect.DeepEqual(other, entry) })
}
