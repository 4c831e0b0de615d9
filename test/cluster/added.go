package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Added is an object that came after a snapshot.
type Added struct {
	Resource schema.GroupVersionResource
	metav1.ObjectMeta
}

// Added returns the objects that Restore would delete, but for Events, which are many and expire by themselves.
func (s *Snapshot) Added(ctx context.Context) ([]Added, error) {
	var resources []schema.GroupVersionResource
	for _, resource := range s.resources {
		if resource.Resource != "events" {
			resources = append(resources, resource)
		}
	}
	objects, err := s.newObjects(ctx, resources)
	added := make([]Added, len(objects))
	for i, o := range objects {
		added[i] = Added{Resource: o.resource, ObjectMeta: o.ObjectMeta}
	}
	return added, err
}
