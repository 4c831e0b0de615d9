package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

// facts is the cluster's own noProxy entries, by where they were read. It is a stored format.
type facts map[string][]string

func (f facts) entries() []string { return slices.Concat(slices.Collect(maps.Values(f))...) }

const apiServiceFact = "apiService"

type factReader func(context.Context, *inputs) ([]string, error)

// factSources lists only what is stable: a node that joins must not restart every operator.
// A source returns nil when the cluster has no record of it.
var factSources = []struct {
	name string
	read factReader
}{
	{apiServiceFact, readAPIService},
	{"serviceCIDRs", fromObject(serviceCIDRs, cidrsOf)},
	{"kubeadm", fromKubeSystem("kubeadm-config", "ClusterConfiguration", kubeadmConfig.entries)},
	{"installConfig", fromKubeSystem("cluster-config-v1", "install-config", installConfig.entries)},
	{"network", fromObject(openShiftConfig("networks"), openShiftNetwork.entries)},
	{"infrastructure", fromObject(openShiftConfig("infrastructures"), openShiftInfrastructure.entries)},
}

// readFacts keeps the previous entries of a source that is unreadable, empty or gone, since none of
// them disappears from a working cluster for long. The facts are usable even when there is an error.
func readFacts(ctx context.Context, from *inputs, apiServer string, previous facts) (facts, error) {
	known := facts{"apiServer": {hostOf(apiServer)}}
	var faults []error
	for _, source := range factSources {
		entries, err := source.read(ctx, from)
		entries = slices.DeleteFunc(entries, func(entry string) bool { return entry == "" })
		if err == nil {
			if err = proxy.CheckNoProxy(strings.Join(entries, ",")); err != nil {
				err = fmt.Errorf("%s: %w", source.name, err)
			}
		}
		if err != nil || len(entries) == 0 {
			entries = previous[source.name]
		}
		if len(entries) > 0 {
			known[source.name] = slices.Sorted(slices.Values(entries))
		}
		faults = append(faults, err)
	}
	return known, errors.Join(faults...)
}

var (
	apiService   = input{corev1.SchemeGroupVersion.WithResource("services"), metav1.NamespaceDefault, "kubernetes"}
	serviceCIDRs = input{resource: networkingv1.SchemeGroupVersion.WithResource("servicecidrs")}
)

// readAPIService returns what a pod finds in KUBERNETES_SERVICE_HOST.
var readAPIService = fromObject(apiService, func(s corev1.Service) []string { return []string{s.Spec.ClusterIP} })

func cidrsOf(list networkingv1.ServiceCIDRList) (entries []string) {
	for _, serviceCIDR := range list.Items {
		entries = append(entries, serviceCIDR.Spec.CIDRs...)
	}
	return entries
}

func fromObject[Object any](source input, entries func(Object) []string) factReader {
	return func(ctx context.Context, from *inputs) ([]string, error) {
		object, err := read[Object](ctx, from, source)
		if object == nil {
			return nil, err
		}
		return entries(*object), nil
	}
}

func fromKubeSystem[Document any](name, key string, entries func(Document) []string) factReader {
	return func(ctx context.Context, from *inputs) ([]string, error) {
		configMap, err := read[corev1.ConfigMap](ctx, from, input{configMaps, metav1.NamespaceSystem, name})
		if configMap == nil {
			return nil, err
		}
		var document Document
		if yaml.Unmarshal([]byte(configMap.Data[key]), &document) != nil {
			// The parser's message can quote the text, and an install-config can hold a proxy password.
			return nil, fmt.Errorf("ConfigMap %s/%s: key %s is not the YAML that was expected",
				metav1.NamespaceSystem, name, key)
		}
		return entries(document), nil
	}
}

type kubeadmConfig struct {
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	Networking           struct {
		PodSubnet     string `json:"podSubnet"`
		ServiceSubnet string `json:"serviceSubnet"`
		DNSDomain     string `json:"dnsDomain"`
	} `json:"networking"`
}

func (c kubeadmConfig) entries() []string {
	// A dual-stack cluster has two subnets in each field.
	entries := strings.Split(c.Networking.PodSubnet+","+c.Networking.ServiceSubnet, ",")
	if c.Networking.DNSDomain != "" {
		entries = append(entries, "."+c.Networking.DNSDomain)
	}
	return append(entries, hostOf(c.ControlPlaneEndpoint))
}

// hostOf takes a URL or a host[:port].
func hostOf(address string) string {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}
