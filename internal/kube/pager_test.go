package kube

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const testPageBytes = 64 << 10

var widgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}

func pagerFor(t *testing.T, handler http.HandlerFunc) *Pager {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	pager := NewPager(&rest.Config{Host: server.URL, QPS: -1})
	pager.maxBytes = testPageBytes
	return pager
}

// listOf serves objects of the given sizes. Each has the number of the request that fetched it.
func listOf(sizes []int, requests *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := requests.Add(1)
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		to, metadata := min(from+limit, len(sizes)), metav1.ListMeta{ResourceVersion: fmt.Sprint(100 + from)}
		if to < len(sizes) {
			metadata.Continue = strconv.Itoa(to)
		}
		var items []any
		for i := from; i < to; i++ {
			items = append(items, map[string]any{"index": i, "request": request, "data": strings.Repeat("x", sizes[i])})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"metadata": metadata, "items": items})
	}
}

func refuse(w http.ResponseWriter, status metav1.Status) {
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

func TestPagesAreBoundedByBytes(t *testing.T) {
	small, large := slices.Repeat([]int{10}, 1000), slices.Repeat([]int{testPageBytes / 10}, 100)
	for name, c := range map[string]struct {
		sizes       []int
		maxRequests int64
	}{
		"none":                   {nil, 1},
		"small":                  {small, 4},
		"large":                  {large, 30},
		"large after small":      {slices.Concat(small, large), 45},
		"small after large":      {slices.Concat(large, small), 35},
		"one larger than a page": {[]int{10, 2 * testPageBytes, 10}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			visited, pages := 0, map[any][]int{}
			pager := pagerFor(t, listOf(c.sizes, &requests))
			listed, err := pager.Each(t.Context(), widgets, func(object *unstructured.Unstructured) error {
				if object.Object["index"] != int64(visited) {
					return fmt.Errorf("object %v came in place of %d", object.Object["index"], visited)
				}
				pages[object.Object["request"]] = append(pages[object.Object["request"]], c.sizes[visited])
				visited++
				return nil
			})
			if err != nil || visited != len(c.sizes) || listed.ResourceVersion != "100" || requests.Load() > c.maxRequests {
				t.Fatalf("visited %d of %d in %d requests: %+v, %v", visited, len(c.sizes), requests.Load(), listed, err)
			}
			for _, sizes := range pages {
				bytes := 0
				for _, size := range sizes {
					bytes += size
				}
				if bytes > testPageBytes && len(sizes) > 1 {
					t.Errorf("a page of %d objects has %d bytes", len(sizes), bytes)
				}
			}
		})
	}
}

func TestAListGoesOnAfterItsTokenExpires(t *testing.T) {
	list := listOf(make([]int, 100), new(atomic.Int64))
	pager := pagerFor(t, func(w http.ResponseWriter, r *http.Request) {
		if token := r.FormValue("continue"); token != "" && !strings.HasPrefix(token, "0") {
			status := apierrors.NewResourceExpired("too old").ErrStatus
			status.Continue = "0" + token
			refuse(w, status)
			return
		}
		list(w, r)
	})
	visited := 0
	_, err := pager.EachMetadata(t.Context(), widgets, func(*metav1.PartialObjectMetadata) error { visited++; return nil })
	if err != nil || visited != 100 {
		t.Errorf("visited %d of 100: %v", visited, err)
	}
}

func TestAListFailsWithTheStatusOfTheServer(t *testing.T) {
	pager := pagerFor(t, func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, metav1.Status{Status: metav1.StatusFailure, Code: 500, Message: "conversion webhook for Widget failed"})
	})
	_, err := pager.Each(t.Context(), widgets, func(*unstructured.Unstructured) error { return nil })
	if !ConversionFailed(err) {
		t.Errorf("got %v", err)
	}
}
