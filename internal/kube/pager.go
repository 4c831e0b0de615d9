package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	maxPageBytes   = 8 << 20
	maxPageObjects = 500
	// firstPageObjects is small, since a conversion webhook is sent a whole page at once.
	firstPageObjects = 32
	// pageFactor is how fast the number of objects in a page may grow or shrink.
	pageFactor = 8

	metadataListType = runtime.ContentTypeJSON + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

var errPageTooLarge = errors.New("the page is too large")

// Pager lists objects in memory that grows with neither their number nor their size.
// The API server limits a page only by a count, so the Pager stops reading one that is too large, and asks for fewer.
type Pager struct {
	client   func() (*rest.RESTClient, error)
	maxBytes int
	// namespace is empty for all.
	namespace string
}

// NewPager makes no request.
func NewPager(config *rest.Config) *Pager {
	return &Pager{maxBytes: maxPageBytes, client: sync.OnceValues(func() (*rest.RESTClient, error) {
		return rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	})}
}

// In returns a Pager for one namespace, or for all if that is empty.
func (p *Pager) In(namespace string) *Pager {
	within := *p
	within.namespace = namespace
	return &within
}

// Listed describes a list that has ended.
type Listed struct {
	// ResourceVersion is that of the first page. A watch from it shows all that the list may have missed.
	ResourceVersion string
	Pages           int
}

// Each visits a resource's objects, and stops at the first error. No request is open during a visit, which may be
// slow: a list that outlasts the API server's history goes on where it was, among the objects of that time.
func (p *Pager) Each(
	ctx context.Context, resource schema.GroupVersionResource, visit func(*unstructured.Unstructured) error,
) (Listed, error) {
	return each(ctx, p, resource, runtime.ContentTypeJSON, func(fields *map[string]any) error {
		return visit(&unstructured.Unstructured{Object: *fields})
	})
}

// EachMetadata is Each for the objects' metadata alone, which annotations and managedFields can make large too.
func (p *Pager) EachMetadata(
	ctx context.Context, resource schema.GroupVersionResource, visit func(*metav1.PartialObjectMetadata) error,
) (Listed, error) {
	return each(ctx, p, resource, metadataListType, visit)
}

// page holds its objects encoded, since a decoded one is several times as large.
type page struct {
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
	bytes    int
}

func each[Object any](
	ctx context.Context, p *Pager, resource schema.GroupVersionResource, accept string, visit func(*Object) error,
) (Listed, error) {
	var listed Listed
	options := metav1.ListOptions{Limit: firstPageObjects}
	for {
		current, err := p.read(ctx, resource, accept, options)
		switch resumeAt := StatusOf(err).Continue; {
		case errors.Is(err, errPageTooLarge):
			options.Limit = max(1, options.Limit/pageFactor)
			continue
		case apierrors.IsResourceExpired(err) && resumeAt != "" && resumeAt != options.Continue:
			options.Continue = resumeAt
			continue
		case err != nil:
			return listed, err
		}
		listed.ResourceVersion = cmp.Or(listed.ResourceVersion, current.Metadata.ResourceVersion)
		listed.Pages++
		for _, item := range current.Items {
			var object Object
			if err := utiljson.Unmarshal(item, &object); err != nil {
				return listed, fmt.Errorf("decoding one of the %s: %w", resource.GroupResource(), err)
			}
			if err := visit(&object); err != nil {
				return listed, err
			}
		}
		if current.Metadata.Continue == "" {
			return listed, nil
		}
		// Half of the bytes leaves room for objects that are larger than these.
		fitting := int64(len(current.Items)) * int64(p.maxBytes/2) / int64(current.bytes)
		options.Limit = max(1, min(fitting, options.Limit*pageFactor, maxPageObjects))
		options.Continue = current.Metadata.Continue
	}
}

func (p *Pager) read(
	ctx context.Context, resource schema.GroupVersionResource, accept string, options metav1.ListOptions,
) (*page, error) {
	client, err := p.client()
	if err != nil {
		return nil, err
	}
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	request := client.Get().AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(p.namespace, p.namespace != "").Resource(resource.Resource).
		SetHeader("Accept", accept).Param("limit", strconv.FormatInt(options.Limit, 10))
	if options.Continue != "" {
		request.Param("continue", options.Continue)
	}
	stream, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stream.Close() }() // It was only read.

	allowed := int64(p.maxBytes)
	if options.Limit == 1 {
		allowed = math.MaxInt32 // The API server bounds the size of one object.
	}
	body, err := io.ReadAll(io.LimitReader(stream, allowed+1))
	if err != nil {
		return nil, fmt.Errorf("reading a list of %s: %w", resource.GroupResource(), err)
	}
	if int64(len(body)) > allowed && options.Limit > 1 {
		return nil, errPageTooLarge
	}
	current := &page{bytes: len(body)}
	if err := json.Unmarshal(body, current); err != nil {
		return nil, fmt.Errorf("decoding a list of %s: %w", resource.GroupResource(), err)
	}
	return current, nil
}
