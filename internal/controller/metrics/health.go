package metrics

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// readTimeout ends a scrape that comes while the cache is still filling.
const readTimeout = 5 * time.Second

var (
	extensionInfo = describe("revisor_extension_info",
		"Always 1. The bundle and version are empty until one is installed.",
		"extension", "install_namespace", "bundle", "version")
	extensionRevision = describe("revisor_extension_latest_revision",
		"The number of the extension's newest revision.",
		"extension")
	extensionCondition = describe("revisor_extension_condition",
		"Always 1. A series for each condition of each ClusterExtension.",
		"extension", "type", "status", "reason")
	extensionAvailable = describe("revisor_extension_available",
		"Always 1, and absent unless a newer version is on offer.",
		"extension", "next", "latest", "other_channel", "other_version")
	maxOpenShift = describe("revisor_extension_max_openshift_version",
		"Always 1, and absent unless the installed bundle names the last version of OpenShift that it supports.",
		"extension", "version")
	changeSince = describe("revisor_extension_change_since_seconds",
		"The Unix time since which a proxy change or an upgrade has been outstanding.",
		"extension", "kind", "state")
	policyCondition = describe("revisor_policy_condition",
		"Always 1. A series for each condition of each ClusterRolloutPolicy.",
		"policy", "type", "status", "reason")
	policyHalted = describe("revisor_policy_halted",
		"Always 1. A series for each extension that halts a kind of change.",
		"policy", "kind", "wave", "extension")
	policyFrozen = describe("revisor_policy_frozen",
		"1 while one of a ClusterRolloutPolicy's freezes is in force, and 0 otherwise.",
		"policy")
	extensionHold = describe("revisor_extension_hold",
		"Always 1. A series for each gate that keeps a change of an extension back.",
		"extension", "gate")
	proxyCondition = describe("revisor_proxy_condition",
		"Always 1. A series for each condition of the ClusterProxy.",
		"proxy", "type", "status", "reason")
	catalogCondition = describe("revisor_catalog_condition",
		"Always 1. A series for each condition of each ClusterCatalog.",
		"catalog", "type", "status", "reason")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// ReportHealth adds the state of extensions, policies and catalogs to the metrics. Only the leader reports it, so that
// replicas do not double it.
func ReportHealth(mgr manager.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(context.Context) error {
		return ctrlmetrics.Registry.Register(health{mgr.GetCache()})
	}))
}

// health reads the cache at each scrape. So it makes no request, and keeps no series of an object that is gone.
type health struct{ cache client.Reader }

// Describe names nothing, which Prometheus allows for a collector whose series come and go.
func (health) Describe(chan<- *prometheus.Desc) {}

func (h health) Collect(series chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	list := func(into client.ObjectList, description *prometheus.Desc) {
		err := h.cache.List(ctx, into, client.UnsafeDisableDeepCopy)
		// A kind is not cached until its controller has started.
		if _, early := errors.AsType[*cache.ErrResourceNotCached](err); err != nil && !early {
			series <- prometheus.NewInvalidMetric(description, err)
		}
	}
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		series <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	conditions := func(description *prometheus.Desc, name string, all []metav1.Condition) {
		for _, c := range all {
			gauge(description, 1, name, c.Type, string(c.Status), c.Reason)
		}
	}

	var extensions v1.ClusterExtensionList
	list(&extensions, extensionInfo)
	for _, e := range extensions.Items {
		var bundle v1.BundleMetadata
		if e.Status.Install != nil {
			bundle = e.Status.Install.Bundle
			if maximum := e.Status.Install.MaxOpenShiftVersion; maximum != "" {
				gauge(maxOpenShift, 1, e.Name, maximum)
			}
		}
		gauge(extensionInfo, 1, e.Name, e.Spec.Namespace, bundle.Name, bundle.Version)
		gauge(extensionRevision, float64(e.Status.LatestRevision), e.Name)
		conditions(extensionCondition, e.Name, e.Status.Conditions)
		if a := e.Status.Available; a != nil {
			gauge(extensionAvailable, 1, e.Name, a.Next, a.Latest, a.OtherChannel, a.OtherVersion)
		}
		gates := sets.New[v1.Gate]() // A series must not be repeated.
		for _, hold := range e.Status.Holds {
			gates.Insert(hold.Gate)
		}
		for gate := range gates {
			gauge(extensionHold, 1, e.Name, string(gate))
		}
		for _, change := range e.Status.Changes {
			if change.Since != nil {
				gauge(changeSince, float64(change.Since.Unix()), e.Name, string(change.Kind), string(change.State))
			}
		}
	}
	var policies v1.ClusterRolloutPolicyList
	list(&policies, policyCondition)
	for _, p := range policies.Items {
		conditions(policyCondition, p.Name, p.Status.Conditions)
		var frozen float64
		if p.Status.Freeze != nil {
			frozen = 1
		}
		gauge(policyFrozen, frozen, p.Name)
		for _, change := range p.Status.Changes {
			for _, name := range change.HaltedBy {
				gauge(policyHalted, 1, p.Name, string(change.Kind), fmt.Sprint(change.Wave), name)
			}
		}
	}
	var proxies v1.ClusterProxyList
	list(&proxies, proxyCondition)
	for _, p := range proxies.Items {
		conditions(proxyCondition, p.Name, p.Status.Conditions)
	}
	var catalogs v1.ClusterCatalogList
	list(&catalogs, catalogCondition)
	for _, c := range catalogs.Items {
		conditions(catalogCondition, c.Name, c.Status.Conditions)
	}
}
