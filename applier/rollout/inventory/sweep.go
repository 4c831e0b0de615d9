package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

const (
	// sweepPatience bounds each list, which may wait on a dead conversion webhook.
	sweepPatience = 5 * time.Second
	// sweepInterval is how often the APIs that could not be listed are tried again.
	sweepInterval = time.Minute
)

// sweep is how far Sweep has come.
type sweep struct {
	sync.Mutex
	listed   map[schema.GroupKind]bool
	ended    time.Time
	complete bool
}

// Sweep watches every kind in which the rollout has left an object. A chart may hold any kind, and what it has dropped
// must be found with no revision. Each API is listed once, since whatever is written later has passed through Find.
// One that does not answer holds nobody up: it is likely to be another's, and Find tells whoever needs it.
func (v *Inventory) Sweep(ctx context.Context) error {
	s := &v.sweep
	s.Lock()
	defer s.Unlock()
	if s.complete || time.Since(s.ended) < sweepInterval {
		return nil
	}
	lists, err := v.Typed.Discovery().ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	apis := slices.DeleteFunc(watchableIn(lists), func(api *kube.API) bool {
		return s.listed[api.Kind.GroupKind()] || isSurveyed(api.Kind.GroupKind())
	})
	s.complete = err == nil
	for i, err := range Concurrently(apis, func(api *kube.API) error { return v.watchIfUsed(ctx, api) }) {
		s.listed[apis[i].Kind.GroupKind()] = err == nil
		s.complete = s.complete && err == nil
	}
	if ctx.Err() == nil {
		s.ended = time.Now()
	}
	return ctx.Err()
}

func watchableIn(lists []*metav1.APIResourceList) (apis []*kube.API) {
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // The API server wrote it.
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") && resource.Kind != "Event" {
				apis = append(apis, kube.NewAPI(version.WithKind(resource.Kind), resource.Name, resource.Namespaced))
			}
		}
	}
	return apis
}

func (v *Inventory) watchIfUsed(ctx context.Context, api *kube.API) error {
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	fromCache := metav1.ListOptions{LabelSelector: v1.OwnerKindLabel + "=" + v1.OwnerKind(), ResourceVersion: "0"}
	list, err := v.Metadata.Resource(api.Resource).List(ctx, fromCache)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	// Revisions have the labels too, and Kubernetes copies them to EndpointSlices.
	isWritten := func(item metav1.PartialObjectMetadata) bool {
		return item.Annotations[v1.ManifestDigestAnnotation] != ""
	}
	if !slices.ContainsFunc(list.Items, isWritten) {
		return nil
	}
	return v.add(api).wait(ctx)
}
