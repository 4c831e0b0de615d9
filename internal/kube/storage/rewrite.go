package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const (
	// fieldManager is not that of the extension's own objects, since these are the users'.
	fieldManager = "revisor-storage-migration"
	// noChange still has the API server encode the object anew, and store it if the bytes differ.
	noChange = "[]"
	// maxRounds bounds the writes to an object whose managedFields others keep changing.
	maxRounds = 10
)

// ClearManagedFields removes the entries of the removed versions from the objects that have any. Once a CRD lacks a
// version, such an entry makes every server-side apply to its object fail. The CRD must serve its storage version.
func (m *Migrator) ClearManagedFields(ctx context.Context, migration Migration) error {
	j := job{m, migration}
	visit := func(ctx context.Context, object *unstructured.Unstructured) error {
		if string(j.patchFor(object)) == noChange {
			return nil
		}
		return j.rewrite(ctx, object)
	}
	return j.run(ctx, pass{version: j.storageVersion(), outcome: "cleared", visit: visit})
}

// rewrite sends none of an object's content, so it cannot undo what another client has written since the list.
func (j job) rewrite(ctx context.Context, object *unstructured.Unstructured) error {
	var err error
	patch := j.patchFor(object)
	for range maxRounds {
		var current *unstructured.Unstructured
		if current, err = j.patch(ctx, object, patch, false); err == nil {
			patch = j.patchFor(current)
			if string(patch) == noChange {
				return nil
			}
			continue
		}
		if !apierrors.IsInvalid(err) {
			break
		}
		// The API server answers a failed test as it does a policy's refusal. Only the former goes with other entries.
		current, readErr := j.clientFor(object).Get(ctx, object.GetName(), metav1.GetOptions{})
		if readErr != nil {
			err = readErr
			break
		}
		former := patch
		patch = j.patchFor(current)
		if bytes.Equal(patch, former) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("cannot be rewritten: %w", err)
	}
	return nil
}

func (j job) clientFor(object *unstructured.Unstructured) dynamic.ResourceInterface {
	return j.cluster.Dynamic.Resource(j.resource(object.GroupVersionKind().Version)).Namespace(object.GetNamespace())
}

func (j job) patch(
	ctx context.Context, object *unstructured.Unstructured, patch json.RawMessage, dryRun bool,
) (*unstructured.Unstructured, error) {
	write := kube.Write{
		Extension: j.Extension, Object: kube.IdentityOf(object.GroupVersionKind(), object), Manager: fieldManager,
		Quotable: object.Object, DryRun: dryRun,
	}
	return kube.Patch(ctx, j.cluster.Writer, write, j.clientFor(object), types.JSONPatchType, patch)
}

// patchFor returns a JSON patch that removes an object's managedFields entries of the removed versions.
// It tests each entry first, so it touches no other if the list has changed meanwhile.
func (m Migration) patchFor(object *unstructured.Unstructured) []byte {
	var operations [][]byte
	add := func(format string, args ...any) { operations = append(operations, fmt.Appendf(nil, format, args...)) }
	entries := object.GetManagedFields()
	left := len(entries)
	for i, entry := range slices.Backward(entries) {
		if !m.removes(entry.APIVersion) {
			continue
		}
		add(`{"op":"test","path":"/metadata/managedFields/%d/apiVersion","value":%q}`, i, entry.APIVersion)
		if left--; left > 0 {
			add(`{"op":"remove","path":"/metadata/managedFields/%d"}`, i)
			continue
		}
		// With no entry at all, the API server would track no more updates, and the next apply would conflict with
		// every field. So the last one gives way to an entry that owns only the name.
		add(`{"op":"replace","path":"/metadata/managedFields/0","value":{"manager":%q,"operation":"Update",`+
			`"apiVersion":%q,"fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:name":{}}}}}`,
			fieldManager, object.GetAPIVersion())
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(operations, []byte(",")))
}

func (m Migration) removes(apiVersion string) bool {
	return slices.ContainsFunc(m.Removed, func(version string) bool {
		return apiVersion == m.resource(version).GroupVersion().String()
	})
}
