package steps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// missingServer hands an API to a Service that does not exist, as when an aggregated API server is down.
const missingServer = `
metadata: {labels: null}
spec: {service: {namespace: operators, name: missing}, insecureSkipTLSVerify: true}
`

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^discovery of `+quoted+` fails$`, w.breakDiscovery)
		sc.Step(`^discovery of `+quoted+` works again$`, w.mendDiscovery)
	})
}

func apiServiceOf(apiVersion string) *unstructured.Unstructured {
	group, version, _ := strings.Cut(apiVersion, "/")
	var service unstructured.Unstructured
	service.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"})
	service.SetName(version + "." + group)
	return &service
}

func (w *world) breakDiscovery(apiVersion string) error {
	if _, err := w.localCluster(); err != nil {
		return err
	}
	w.cleanUp(func() error { return w.mendDiscovery(apiVersion) })
	if err := w.patchObject("APIService", apiServiceOf(apiVersion).GetName(), missingServer); err != nil {
		return err
	}
	return w.eventually(func() error {
		if err := w.discoverAll(); !discovery.IsGroupDiscoveryFailedError(err) {
			return errors.Join(fmt.Errorf("discovery of %s has not failed", apiVersion), err)
		}
		return nil
	})
}

// mendDiscovery deletes the APIService. The API server registers a CRD's again by itself.
func (w *world) mendDiscovery(apiVersion string) error {
	if w.discoverAll() == nil {
		return nil
	}
	if err := w.client.Delete(w.ctx, apiServiceOf(apiVersion)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return w.eventually(w.discoverAll)
}

func (w *world) discoverAll() error {
	discoverer, err := discovery.NewDiscoveryClientForConfig(w.site.config)
	if err == nil {
		_, err = discoverer.ServerPreferredResources()
	}
	return err
}
