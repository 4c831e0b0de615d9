package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// storedAs has the resources whose keys in etcd do not hold their names.
var storedAs = map[string]string{"replicationcontrollers": "controllers", "ingresses": "ingress"}

// createdAfter narrows resources to those that may have an object newer than a resourceVersion. One request to etcd
// costs far less than a list of each resource.
func (c *Cluster) createdAfter(
	ctx context.Context, version string, resources []schema.GroupVersionResource,
) ([]schema.GroupVersionResource, error) {
	query, err := json.Marshal(map[string]any{
		"key": []byte("/registry/"), "range_end": []byte("/registry0"), "keys_only": true, "min_create_revision": version,
	})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/range", bytes.NewReader(query))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("listing etcd's keys: %s", response.Status)
	}
	var found struct{ KVs []struct{ Key []byte } }
	if err := json.NewDecoder(response.Body).Decode(&found); err != nil {
		return nil, fmt.Errorf("listing etcd's keys: %w", err)
	}
	segments := sets.New[string]()
	for _, entry := range found.KVs {
		segments.Insert(strings.Split(string(entry.Key), "/")...)
	}
	var narrowed []schema.GroupVersionResource
	for _, resource := range resources {
		if segments.Has(cmp.Or(storedAs[resource.Resource], resource.Resource)) {
			narrowed = append(narrowed, resource)
		}
	}
	return narrowed, nil
}
