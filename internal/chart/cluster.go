package chart

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	baseversion "k8s.io/component-base/version"
)

const (
	maxListBytes = 16 << 20
	// listPage is small since an object may have megabytes.
	listPage = 25
)

// A Cluster answers what templates ask of one.
type Cluster interface {
	Capabilities(ctx context.Context) (Capabilities, error)
	// Lookup returns an object or a list as JSON. It returns nil only if it knows that there is none.
	Lookup(ctx context.Context, lookup Lookup) ([]byte, error)
}

// Capabilities become a template's .Capabilities.
type Capabilities struct {
	// Version, Major and Minor are as the API server gives them, such as v1.33.4-gke.1, 1 and 33+.
	Version, Major, Minor string
	// APIVersions has each GROUP/VERSION and GROUP/VERSION/KIND.
	APIVersions []string
	// Offline is true if those come on top of the ones that helm template assumes.
	Offline bool
}

// A Lookup has the arguments of the template function. Without a Name it asks for a list.
type Lookup struct{ APIVersion, Kind, Namespace, Name string }

// Offline answers as helm template does.
type Offline struct {
	// KubeVersion defaults to that of the Kubernetes libraries.
	KubeVersion string
	APIVersions []string
}

// Capabilities implements Cluster.
func (o Offline) Capabilities(context.Context) (Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(o.KubeVersion, baseversion.DefaultKubeBinaryVersion+".0"))
	if err != nil {
		return Capabilities{}, fmt.Errorf("%q is no version of Kubernetes; write it as 1.33.2", o.KubeVersion)
	}
	return Capabilities{version.Version, version.Major, version.Minor, o.APIVersions, true}, nil
}

// Lookup implements Cluster, and finds nothing.
func (Offline) Lookup(context.Context, Lookup) ([]byte, error) { return nil, nil }

func orOffline(cluster Cluster) Cluster {
	if cluster == nil {
		return Offline{}
	}
	return cluster
}

// Live is a real cluster.
type Live struct {
	// Discovery must have no cache.
	Discovery discovery.DiscoveryInterface
	// Client has the rights of the extension, and no more.
	Client dynamic.Interface
	// Account names whose rights those are, for a message, such as "the ServiceAccount ops/installer".
	Account string
}

// Capabilities implements Cluster. As in Helm, an aggregated API that is down is left out.
func (l Live) Capabilities(context.Context) (Capabilities, error) {
	version, err := l.Discovery.ServerVersion()
	if err != nil {
		return Capabilities{}, fmt.Errorf("reading the cluster's version for the chart: %w", err)
	}
	groups, lists, err := l.Discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return Capabilities{}, fmt.Errorf("reading the cluster's APIs for the chart: %w", err)
	}
	var served []string
	for _, group := range groups {
		for _, version := range group.Versions {
			served = append(served, version.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			served = append(served, list.GroupVersion+"/"+resource.Kind)
		}
	}
	slices.Sort(served)
	return Capabilities{version.GitVersion, version.Major, version.Minor, slices.Compact(served), false}, nil
}

// Lookup implements Cluster. A refusal is an error: a chart that finds no Secret generates a new password.
func (l Live) Lookup(ctx context.Context, lookup Lookup) ([]byte, error) {
	resource, namespaced, err := l.resourceOf(lookup)
	if err != nil || resource.Empty() {
		return nil, err
	}
	if !namespaced {
		lookup.Namespace = ""
	}
	found, err := fetch(ctx, l.Client.Resource(resource).Namespace(lookup.Namespace), lookup.Name)
	verb, what := "list", resource.GroupResource().String()
	if lookup.Name != "" {
		verb, what = "get", fmt.Sprintf("%s %q", what, lookup.Name)
	}
	where := "across the cluster"
	if lookup.Namespace != "" {
		where = "in the namespace " + lookup.Namespace
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("the chart looks up %s %s; grant %s the verb %s on that: %w",
			what, where, cmp.Or(l.Account, "your account"), verb, err)
	case err != nil:
		return nil, fmt.Errorf("the chart looks up %s %s: %w", what, where, err)
	}
	return found, nil
}

// resourceOf returns no resource for a kind that the cluster does not serve.
func (l Live) resourceOf(lookup Lookup) (_ schema.GroupVersionResource, namespaced bool, _ error) {
	groupVersion, err := schema.ParseGroupVersion(lookup.APIVersion)
	if err != nil || groupVersion.Version == "" {
		return schema.GroupVersionResource{}, false,
			&Error{fmt.Sprintf("the chart looks up %q, which is not an apiVersion", lookup.APIVersion)}
	}
	list, err := l.Discovery.ServerResourcesForGroupVersion(groupVersion.String())
	if apierrors.IsNotFound(err) {
		return schema.GroupVersionResource{}, false, nil
	} else if err != nil {
		return schema.GroupVersionResource{}, false, fmt.Errorf("the chart looks up a %s: %w", lookup.Kind, err)
	}
	for _, resource := range list.APIResources {
		if resource.Kind == lookup.Kind && !strings.Contains(resource.Name, "/") {
			return groupVersion.WithResource(resource.Name), resource.Namespaced, nil
		}
	}
	return schema.GroupVersionResource{}, false, nil
}

func fetch(ctx context.Context, client dynamic.ResourceInterface, name string) ([]byte, error) {
	if name != "" {
		object, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return object.MarshalJSON()
	}
	items, size := []json.RawMessage{}, 0
	for options := (metav1.ListOptions{Limit: listPage}); ; {
		page, err := client.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			encoded, err := item.MarshalJSON()
			if err != nil {
				return nil, err
			}
			items, size = append(items, encoded), size+len(encoded)
		}
		if size > maxListBytes {
			return nil, &Error{fmt.Sprintf("they come to more than %d MiB, which is the limit", maxListBytes>>20)}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			page.Object["items"] = items
			return json.Marshal(page.Object)
		}
	}
}
