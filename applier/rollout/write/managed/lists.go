package managed

import (
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// An openList is an atomic list to which platforms add. An apply would remove their entries, so those are taken from
// the live object. Rules and subjects are no such lists: what is added there is drift.
type openList struct {
	// holder is the object itself or one of its webhooks, and path leads from there to the list.
	holder map[string]any
	path   []string
	// field is the path in managedFields of the atomic value that has the list.
	field []any
}

func (l openList) entries() []any {
	entries, _, _ := unstructured.NestedSlice(l.holder, l.path...)
	return entries
}

// openLists returns an object's lists by a name that stays the same from one manifest to the next.
func openLists(object *unstructured.Unstructured) map[string]openList {
	const pullSecrets = "imagePullSecrets"
	kind := object.GroupVersionKind().GroupKind()
	if kind == (schema.GroupKind{Kind: "ServiceAccount"}) {
		return map[string]openList{pullSecrets: {object.Object, []string{pullSecrets}, []any{pullSecrets}}}
	}
	if !webhook.IsConfiguration(kind) {
		return nil
	}
	lists := map[string]openList{}
	for _, hook := range kube.Entries(object.Object, "webhooks") {
		name, _ := hook["name"].(string)
		for _, selector := range []string{"namespaceSelector", "objectSelector"} {
			field := []any{"webhooks", fieldpath.KeyByFields("name", name), selector}
			lists[name+"/"+selector] = openList{hook, []string{selector, "matchExpressions"}, field}
		}
	}
	return lists
}

// HasOpenLists reports whether a manifest has entries in a list to which platforms add.
func HasOpenLists(manifest *unstructured.Unstructured) bool { return len(ownEntries(manifest)) > 0 }

func ownEntries(manifest *unstructured.Unstructured) map[string][]any {
	own := map[string][]any{}
	for name, list := range openLists(manifest) {
		if entries := list.entries(); len(entries) > 0 {
			own[name] = entries
		}
	}
	return own
}

// KeepListEntries edits a manifest so that it takes from current no entry that others have added to an atomic list.
// An annotation records which entries are the manifest's own. current is empty if there is no such object yet.
func KeepListEntries(manifest, current *unstructured.Unstructured) error {
	var recorded map[string][]any
	// An earlier Revisor kept no record.
	_ = kjson.Unmarshal([]byte(current.GetAnnotations()[v1.OwnEntriesAnnotation]), &recorded)
	own, live := ownEntries(manifest), openLists(current)
	for name, wanted := range openLists(manifest) {
		former, known := recorded[name]
		isOurs := Of(current).Has(wanted.field...)
		if live[name].holder == nil || !known && (len(own[name]) == 0 || isOurs) {
			continue // It is all theirs and not in the manifest, or all ours.
		}
		// In the live order, so that nothing changes if nothing is missing.
		merged := slices.DeleteFunc(live[name].entries(), func(entry any) bool {
			return hasEntry(former, entry) && !hasEntry(own[name], entry)
		})
		for _, entry := range own[name] {
			if !hasEntry(merged, entry) {
				merged = append(merged, entry)
			}
		}
		if len(merged) == 0 && isOurs {
			continue
		}
		own[name] = append([]any{}, own[name]...) // A list of only others' entries gets an empty record.
		if err := unstructured.SetNestedSlice(wanted.holder, merged, wanted.path...); err != nil {
			return err
		}
	}
	if len(own) == 0 {
		return nil
	}
	record, err := json.Marshal(own)
	kube.Annotate(manifest, v1.OwnEntriesAnnotation, string(record))
	return err
}

func hasEntry(entries []any, entry any) bool {
	return slices.ContainsFunc(entries, func(other any) bool { return reflect.DeepEqual(other, entry) })
}
