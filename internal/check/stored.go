package check

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/revision"
)

const pageSize = 200

// harmToStored finds the stored objects that replacing live with next would damage.
func harmToStored(ctx context.Context, reader client.Reader, live, next *crd, counted losses) (findings, error) {
	var found findings
	for _, move := range movesOf(live, next) {
		from, to := schemaOf(versionOf(live, move.from)), schemaOf(versionOf(next, move.to))
		if len(compareSchemas("", from, to)) == 0 && !constrainsUnknownFields(from, to) {
			continue
		}
		var change *schemaChange // compiling a large schema is slow, so wait for the first object
		err := eachObject(ctx, reader, live, move.from, func(object *unstructured.Unstructured) error {
			if change == nil {
				compiled, err := newSchemaChange(from, to)
				if err != nil {
					return err
				}
				change = &compiled
			}
			for _, harm := range change.harm(ctx, object.Object, counted) {
				found.add(revision.IdentityOf(object).String() + " " + harm)
			}
			return nil
		})
		if err != nil {
			return findings{}, fmt.Errorf("cannot check its stored objects at %s: %w", move.from, err)
		}
	}
	return found, nil
}

// constrainsUnknownFields reports whether a new field appears where objects could already hold anything.
func constrainsUnknownFields(from, to *schemaProps) bool {
	if from == nil || to == nil {
		return false
	}
	for name := range to.Properties {
		old := property(from, name)
		if old == nil && from.XPreserveUnknownFields != nil && *from.XPreserveUnknownFields || constrainsUnknownFields(old, property(to, name)) {
			return true
		}
	}
	return constrainsUnknownFields(items(from), items(to)) || constrainsUnknownFields(mapValues(from), mapValues(to))
}

// move is a version at which objects are read now, and one whose new schema they must fit.
type move struct{ from, to string }

func movesOf(live, next *crd) []move {
	var moves []move
	for _, name := range storedVersions(live) {
		if versionOf(live, name) == nil || versionOf(next, name) == nil {
			continue
		}
		// A version that is no longer served can be read only through the current storage version.
		if versionOf(live, name).Served || name == storageVersion(live) {
			moves = append(moves, move{name, name})
		}
	}
	// Without a webhook, an object's next write squeezes it into the new storage version as it is.
	if storage := (move{storageVersion(live), storageVersion(next)}); !convertsByWebhook(next) && !slices.Contains(moves, storage) {
		moves = append(moves, storage)
	}
	return moves
}

// eachObject visits a CRD's objects a page at a time, so that memory does not grow with their number.
func eachObject(ctx context.Context, reader client.Reader, c *crd, version string, visit func(*unstructured.Unstructured) error) error {
	version = servedVersion(c, version)
	for next := ""; ; {
		var page unstructured.UnstructuredList
		page.SetGroupVersionKind(schema.GroupVersionKind{Group: c.Spec.Group, Version: version, Kind: c.Spec.Names.Kind + "List"})
		if err := reader.List(ctx, &page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// servedVersion returns wanted if it is served. Else, where all versions show the same data, it returns one that is.
func servedVersion(c *crd, wanted string) string {
	if v := versionOf(c, wanted); v != nil && v.Served || convertsByWebhook(c) {
		return wanted
	}
	for _, v := range c.Spec.Versions {
		if v.Served {
			return v.Name
		}
	}
	return wanted
}
