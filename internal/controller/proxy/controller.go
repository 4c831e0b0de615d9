// Package proxy decides which proxy and CA are in effect: a validated ClusterProxy, else OpenShift's
// Proxy, else the environment. It tells a proxy.Provider, and fills the ConfigMaps that ask for the CA.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// fieldOwner is not the manager of an extension's objects: what we fill in a bundle's ConfigMap is no drift.
const fieldOwner = client.FieldOwner("revisor-proxy")

var partOfRevisor = map[string]string{"app.kubernetes.io/part-of": "revisor"}

// Setup takes the settings that provider holds as the environment's, and makes it
// not Loaded until mgr has started and the other sources have been read.
func Setup(mgr manager.Manager, provider *proxy.Provider, writer *kube.Writer, systemNamespace string) error {
	objects, objectsErr := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err := cmp.Or(objectsErr, err); err != nil {
		return err
	}
	r := &reconciler{
		client:      mgr.GetClient(),
		events:      mgr.GetEventRecorder("revisor"),
		provider:    provider,
		environment: provider.Current().Settings,
		namespace:   systemNamespace,
		apiServer:   mgr.GetConfig().Host,
		inputs:      &inputs{objects: objects, watches: kube.Watches{Client: metadataClient}},
		store:       &validatedStore{client: mgr.GetClient(), namespace: systemNamespace},
		injector:    &injector{writer: writer},
	}
	provider.Set(proxy.State{Settings: r.environment})

	if err := r.injector.setup(mgr); err != nil {
		return fmt.Errorf("setting up CA injection: %w", err)
	}
	return builder.ControllerManagedBy(mgr).Named("clusterproxy").WithOptions(queue.Options()).
		WatchesRawSource(source.Func(r.start)).Complete(r)
}

// reconciler has one key, so its passes never overlap.
type reconciler struct {
	client      client.Client
	events      events.EventRecorder
	provider    *proxy.Provider
	environment proxy.Settings
	namespace   string
	apiServer   string

	inputs   *inputs
	store    *validatedStore
	prober   prober
	injector *injector
	// goneSince is when the stored settings were first found without a ClusterProxy.
	goneSince time.Time
}

func (r *reconciler) start(ctx context.Context, requests queue.Queue) error {
	wake := func() { requests.Add(queue.Request(apiv1.ClusterProxyName)) }
	r.inputs.watches.Lifetime, r.inputs.watches.Changed = ctx, wake
	r.prober.lifetime, r.prober.changed = ctx, wake
	wake()
	return nil
}

// Reconcile changes nothing while a source cannot be read: that is not the same as its absence.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	ours := input{resource: apiv1.GroupVersion.WithResource("clusterproxies"), name: apiv1.ClusterProxyName}
	clusterProxy, err := read[apiv1.ClusterProxy](ctx, r.inputs, ours)
	if err != nil {
		return reconcile.Result{}, err
	}
	openShift, err := read[openShiftProxy](ctx, r.inputs, openShiftConfig("proxies"))
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := r.store.refresh(ctx, r.inputs); err != nil {
		return reconcile.Result{}, err
	}

	var result outcome
	var retry error
	var grace time.Duration
	if clusterProxy != nil {
		r.goneSince = time.Time{}
		result, retry = r.validate(ctx, clusterProxy.Spec)
	} else {
		grace, retry = r.letGo(ctx)
	}
	state, err := r.choose(ctx, clusterProxy, openShift, result)
	if err != nil {
		return reconcile.Result{}, err
	}
	if state.Loaded && state != r.provider.Current() {
		log.FromContext(ctx).Info("Proxy settings in effect",
			"settings", state.Settings.String(), "frozen", state.Frozen)
	}
	r.provider.Set(state)

	err = errors.Join(retry, r.writeStatus(ctx, clusterProxy, result), r.distributeCA(ctx, state, openShift != nil))
	r.inputs.watches.StopUnused()
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: grace}, nil
}

// replacePeriod is how long the settings of a deleted ClusterProxy stay in effect. kubectl replace --force and Argo CD's
// Replace create it again within that time, and every operator would restart twice.
const replacePeriod = 3 * time.Second

// letGo forgets the settings of a ClusterProxy that is gone, or returns how long they have left.
func (r *reconciler) letGo(ctx context.Context) (time.Duration, error) {
	r.prober.stop()
	if r.store.latest != nil {
		r.goneSince = cmp.Or(r.goneSince, time.Now())
		if left := replacePeriod - time.Since(r.goneSince); left > 0 {
			return left, nil
		}
	}
	r.goneSince = time.Time{}
	return 0, r.store.forget(ctx)
}

// validate stores spec if it passes. Its error is for what no watch will tell us is cured.
func (r *reconciler) validate(ctx context.Context, spec apiv1.ClusterProxySpec) (result outcome, retry error) {
	var next *validated
	var previousFacts facts
	if latest := r.store.latest; latest != nil {
		next, previousFacts = new(*latest), latest.Facts
	}
	known, unreadable := readFacts(ctx, r.inputs, r.apiServer, previousFacts)
	result.unreadableFacts = unreadable

	found, err := readReferences(ctx, r.inputs, r.namespace, spec)
	wanted, invalid := newCandidate(spec, found)
	switch {
	case err != nil:
		r.prober.stop()
		result.failed = err
	case invalid != nil:
		r.prober.stop()
		result.invalid = invalid
	case next != nil && next.Candidate.equal(wanted):
		r.prober.stop()
	default:
		switch verdict := r.prober.verdictOn(wanted.settings(known), wanted.ReadinessEndpoints); {
		case verdict == nil:
			result.probing = true
		case verdict.Err != nil:
			result.failed = verdict.Err
		default:
			next = &validated{Candidate: wanted, Unverified: verdict.Value}
		}
	}

	// Settings take effect only once they are stored, or a restart could take them back.
	if next != nil {
		next.Facts = known
		if saving := r.store.save(ctx, next); saving != nil {
			result.failed, err = saving, saving
		}
	}
	return result, errors.Join(err, unreadable)
}

// choose applies the order of the sources.
func (r *reconciler) choose(
	ctx context.Context, clusterProxy *apiv1.ClusterProxy, openShift *openShiftProxy, result outcome,
) (proxy.State, error) {
	if latest := r.store.latest; latest != nil {
		settings := latest.settings()
		settings.APIService = strings.Join(latest.Facts[apiServiceFact], "")
		return proxy.State{Settings: settings, Loaded: true}, nil
	}
	state := proxy.State{Settings: r.environment, Loaded: true}
	if openShift != nil {
		var err error
		if state, err = openShift.state(ctx, r.inputs, r.provider.Current().Settings); err != nil {
			return state, err
		}
	}
	// The address is needed even if the cluster has no proxy, since an extension may have one of its own.
	address, err := readAPIService(ctx, r.inputs)
	if len(address) == 0 {
		return state, errors.Join(errors.New("the address of Service default/kubernetes is not known yet"), err)
	}
	state.Settings = state.Settings.Completed(address...)
	state.Settings.APIService = address[0]
	if clusterProxy != nil {
		state.Frozen = neverValid
		// An extension applied together with its ClusterProxy waits for the first verdict, and so starts with the
		// proxy.
		hadVerdict := meta.FindStatusCondition(clusterProxy.Status.Conditions, apiv1.TypeDegraded) != nil
		state.Loaded = hadVerdict || !result.probing
	}
	return state, nil
}

func (r *reconciler) writeStatus(ctx context.Context, clusterProxy *apiv1.ClusterProxy, result outcome) error {
	if clusterProxy == nil {
		return nil
	}
	updated := clusterProxy.DeepCopy()
	updated.Status = statusFor(clusterProxy, r.store.latest, result)
	if equality.Semantic.DeepEqual(updated.Status, clusterProxy.Status) {
		return nil
	}
	// No lock is needed: we alone write status, and each condition names the generation that it judged.
	if err := r.client.Status().Patch(ctx, updated, client.MergeFrom(clusterProxy), fieldOwner); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("writing the ClusterProxy's status: %w", err))
	}
	for _, warning := range updated.Status.Warnings {
		if !slices.Contains(clusterProxy.Status.Warnings, warning) {
			r.events.Eventf(updated, nil, corev1.EventTypeWarning, "LoginInURL", "Validate", "%s", warning)
		}
	}
	if result.probing {
		return nil
	}
	degraded := meta.FindStatusCondition(updated.Status.Conditions, apiv1.TypeDegraded)
	if degraded.Status == metav1.ConditionTrue {
		r.events.Eventf(updated, nil, corev1.EventTypeWarning, degraded.Reason, "Validate", "%s", degraded.Message)
	} else {
		r.events.Eventf(updated, nil, corev1.EventTypeNormal, apiv1.ReasonSucceeded, "Validate",
			"%s", r.store.latest.describe())
	}
	return nil
}
