package cli

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/revision"
)

// check adds to a change what the controller's CRD and permission checks would find. They run as the user, who may
// not be allowed to read all that they need.
func (c *cluster) check(ctx context.Context, review rollout.Review, result *change) {
	verdict, err := check.Guard{Client: c}.Check(ctx, review)
	if err != nil {
		result.Warnings = append(result.Warnings, "the checks could not be run from here: "+err.Error())
	}
	result.Faults = append(result.Faults, verdict.Faults...)
	result.Warnings = append(result.Warnings, verdict.Warnings...)
	for _, held := range verdict.Held {
		result.Warnings = append(result.Warnings, held.String())
	}
}

func (c *cluster) reviewOf(before, after []*unstructured.Unstructured) rollout.Review {
	skipped := func(object *unstructured.Unstructured) bool {
		if kind := object.GroupVersionKind().GroupKind(); revision.IsOptional(kind) {
			_, err := c.RESTMapper().RESTMapping(kind)
			return err != nil
		}
		return false
	}
	leftover := map[v1.ObjectIdentity]*unstructured.Unstructured{}
	for _, object := range slices.DeleteFunc(slices.Clone(before), skipped) {
		leftover[revision.IdentityOf(object)] = object
	}
	var review rollout.Review
	for _, object := range slices.DeleteFunc(slices.Clone(after), skipped) {
		id := revision.IdentityOf(object)
		review.Objects = append(review.Objects, id)
		if old := leftover[id]; !reflect.DeepEqual(old, object) {
			review.Writes = append(review.Writes, rollout.Write{Manifest: object, Create: old == nil})
		}
		delete(leftover, id)
	}
	review.Removals = slices.Collect(maps.Keys(leftover))
	return review
}
