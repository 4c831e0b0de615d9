// Package olmv0 stands in for OLMv0, which the tests cannot run. It installs Subscriptions with OLMv0's names and marks,
// and defends them as OLMv0 does: it reinstalls, puts back its marks, runs its finalizer, resets conversion and cleans up copies.
//
// It shares nothing with the migration but the pulling of images. It answers at once where OLMv0 may take minutes.
package olmv0

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
)

type csv = v1alpha1.ClusterServiceVersion

// OLM is a running stand-in.
type OLM struct {
	// The two clients have the field managers of OLMv0's two programs.
	olm, catalog client.Client
	registry     *registry.Client
	discovery    discovery.ServerVersionInterface
	indexes      map[string]*catalog.Index

	wake   chan struct{}
	stop   func()
	writes atomic.Int64
	// deleted holds the last state of each CSV whose end has been seen and not answered.
	deleted sync.Map
	// pass is held while one runs.
	pass    sync.Mutex
	problem atomic.Pointer[error]
	// recordsOnly waits for no pod, and has webhooks match no request.
	recordsOnly bool
}

var (
	csvs    = v1alpha1.SchemeGroupVersion.WithResource("clusterserviceversions")
	watched = []schema.GroupVersionResource{
		v1alpha1.SchemeGroupVersion.WithResource("subscriptions"), v1alpha1.SchemeGroupVersion.WithResource("installplans"),
		v1alpha1.SchemeGroupVersion.WithResource("catalogsources"), operatorsv2.GroupVersion.WithResource("operatorconditions"),
		operatorsv1.GroupVersion.WithResource("operatorgroups"), operatorsv1.GroupVersion.WithResource("operators"),
		appsv1.SchemeGroupVersion.WithResource("deployments"), corev1.SchemeGroupVersion.WithResource("secrets"),
		corev1.SchemeGroupVersion.WithResource("namespaces"), apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"),
		rbacv1.SchemeGroupVersion.WithResource("roles"), rbacv1.SchemeGroupVersion.WithResource("rolebindings"),
		rbacv1.SchemeGroupVersion.WithResource("clusterroles"), rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"),
		admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"), admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
	}
)

func newOLM(config *rest.Config, images *registry.Client) (*OLM, error) {
	o := &OLM{registry: images, indexes: map[string]*catalog.Index{}, wake: make(chan struct{}, 1)}
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeCounter{next, &o.writes} })
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme, operatorsv1.AddToScheme, operatorsv2.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	o.olm, o.catalog = client.WithFieldOwner(c, "olm"), client.WithFieldOwner(c, "catalog")
	o.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	return o, err
}

// MakeRecords writes, in one go, what OLMv0 has once the cluster's Subscriptions have succeeded. It needs no pod.
func MakeRecords(ctx context.Context, config *rest.Config, images *registry.Client) error {
	o, err := newOLM(config, images)
	if err != nil {
		return err
	}
	o.recordsOnly = true
	for _, part := range []func(context.Context) error{
		o.syncGroups, o.syncSubscriptions, o.syncPlans, o.syncSubscriptions, o.syncCSVs, o.syncConditions, o.syncComponents,
	} {
		err = errors.Join(err, part(ctx))
	}
	return err
}

// Start runs the stand-in on a cluster that has its CRDs, until Stop. It pulls catalogs and bundles with images.
func Start(ctx context.Context, config *rest.Config, images *registry.Client) (*OLM, error) {
	o, err := newOLM(config, images)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	o.stop = func() { cancel(); running.Wait() }
	if err := o.watch(ctx, config, &running); err != nil {
		o.stop()
		return nil, err
	}
	running.Go(func() { o.run(ctx) })
	return o, nil
}

// Stop ends the stand-in, and waits.
func (o *OLM) Stop() { o.stop() }

// Problem returns what went wrong in the last pass, or nil.
func (o *OLM) Problem() error {
	if problem := o.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// AtRest takes a pass, and fails if that found something to do.
func (o *OLM) AtRest(ctx context.Context) error {
	writes, err := o.sync(ctx)
	if err == nil && writes > 0 {
		err = fmt.Errorf("OLMv0 has just made %d writes", writes)
	}
	return err
}

type writeCounter struct {
	next  http.RoundTripper
	count *atomic.Int64
}

func (w writeCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "reviews") {
		w.count.Add(1)
	}
	return w.next.RoundTrip(request)
}

func (o *OLM) watch(ctx context.Context, config *rest.Config, running *sync.WaitGroup) error {
	poke := func(any) {
		select {
		case o.wake <- struct{}{}:
		default:
		}
	}
	informers := []cache.SharedIndexInformer{dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(config), csvs, "", 0, nil, nil).Informer()}
	for _, resource := range watched {
		informers = append(informers, metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(config), resource, "", 0, nil, nil).Informer())
	}
	for _, informer := range informers {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: poke, UpdateFunc: func(_, object any) { poke(object) }, DeleteFunc: func(object any) {
			var last csv
			if gone, isCSV := object.(*unstructured.Unstructured); isCSV && runtime.DefaultUnstructuredConverter.FromUnstructured(gone.Object, &last) == nil {
				o.deleted.Store(last.UID, &last)
			}
			poke(object)
		}}); err != nil {
			return err
		}
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	if !cache.WaitForCacheSync(ctx.Done(), informers[0].HasSynced) {
		return ctx.Err()
	}
	return nil
}

const (
	// breather lets events gather, so that a burst of them costs one pass.
	breather = 40 * time.Millisecond
	// restPerIdlePass keeps passes that find nothing to do to a quarter of the time. Each reads the whole cluster.
	restPerIdlePass = 3
)

func (o *OLM) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake:
		case <-retry:
		}
		began := time.Now()
		writes, err := o.sync(ctx)
		if o.problem.Store(&err); err != nil {
			retry = time.After(5 * breather)
		}
		rest := breather
		if writes == 0 {
			rest = max(breather, restPerIdlePass*time.Since(began))
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

// sync reads the API server itself, so it never acts on what a cache has missed.
func (o *OLM) sync(ctx context.Context) (writes int64, err error) {
	o.pass.Lock()
	defer o.pass.Unlock()
	before := o.writes.Load()
	for _, part := range []func(context.Context) error{o.answerDeletions, o.syncSources, o.syncGroups, o.syncPlans, o.syncSubscriptions, o.syncCSVs, o.syncConditions, o.syncComponents} {
		err = errors.Join(err, part(ctx))
	}
	return o.writes.Load() - before, err
}
