package rollout

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// settling is the time that API servers and kube-proxy get to learn of a change. Nothing tells when they all have.
const settling = 5 * time.Second

// step gathers what transition.Step needs to know about an object that is to be written, and asks it.
func (p *pass) step(
	ctx context.Context, it *item, existing *inventory.Object, want *unstructured.Unstructured,
) (decision transition.Decision, err error) {
	live, stage := transition.Live{}, transition.Starting
	if existing != nil {
		live.Digest = existing.Digest
	}
	switch kind := it.id.Kind; {
	case live.Digest == it.digest:
		return decision, nil
	case changesShared(it, existing):
		return p.awaitSharers(ctx, it, existing)
	case kind == kube.Deployment:
		live.Replacement, err = p.shrinkPredecessors(ctx, it, existing, want)
		it.replacing = it.replacing || err == nil && existing == nil && live.Replacement.OldPods > 0
	case p.mode != rollingOut:
		return decision, nil
	case kind == kube.CRD && existing != nil && len(p.wanted.servicesOf(want)) > 0:
		stage, err = p.stageOf(ctx, it, want)
		if err == nil && stage == transition.Starting && it.keptAt == existing.ResourceVersion {
			return transition.Decision{Action: transition.Keep}, nil
		}
		if err == nil {
			live.Object, err = p.inventory.CRDWithoutSchemas(ctx, existing)
		}
	case webhook.IsConfiguration(kind) && existing == nil && p.wanted.isManifests: // whyWait has let it go.
	case webhook.IsConfiguration(kind) && len(p.installed.items) > 0 && !p.installed.has(it) && !p.relabels(ctx, it):
		stage, err = p.stageOf(ctx, it, want)
	case kind == kube.Service || kind == kube.Certificate:
		if existing != nil {
			live, err = p.readService(ctx, p.wanted, existing, want)
		}
		if err == nil {
			live.Handover, err = p.handOver(ctx, want, live)
		}
		if err == nil {
			stage, err = p.stageOf(ctx, it, want)
		}
	}
	if err == nil {
		decision, err = transition.Step(want, live, stage)
	}
	if decision.Action == transition.Keep {
		it.keptAt = existing.ResourceVersion
	}
	return decision, err
}

// relabels reports whether an object has the installed manifest, and is to get other labels only. In doubt it is not.
func (p *pass) relabels(ctx context.Context, it *item) bool {
	former := p.installed.byID[it.id]
	if former == nil || p.applied(former) == nil {
		return false
	}
	before, oldErr := p.options.Manifest(ctx, former.entry)
	after, err := p.options.Manifest(ctx, it.entry)
	return oldErr == nil && err == nil && transition.Relabels(before, after)
}

// readService reads a Service or a Certificate, and the pods of a webhook's Service that is to lead elsewhere.
func (e *Engine) readService(
	ctx context.Context, set *objectSet, existing *inventory.Object, want *unstructured.Unstructured,
) (live transition.Live, err error) {
	live.Digest = existing.Digest
	live.Object, err = e.inventory.Body(ctx, existing)
	if err != nil || !transition.Reroutes(want, live.Object) {
		return live, err
	}
	for _, it := range filter(set.items, isCaller) {
		caller, err := e.options.Manifest(ctx, it.entry)
		if err != nil {
			return live, err
		}
		if !webhook.Calls(caller, types.NamespacedName{Namespace: existing.Namespace, Name: existing.Name}) {
			continue
		}
		servers, err := e.serversOf(ctx, set, want)
		if err != nil {
			return live, err
		}
		live.Endpoints = &transition.Endpoints{}
		if len(servers) > 0 {
			live.Endpoints.Next = servers[0].template
		}
		live.Endpoints.Current, err = e.inventory.Pods(ctx, existing)
		return live, err
	}
	return live, nil
}

func isCaller(it *item) bool { return webhook.IsCaller(it.id.Kind) }

func serviceID(name types.NamespacedName) inventory.ID {
	return inventory.ID{Kind: kube.Service, Namespace: name.Namespace, Name: name.Name}
}

// servicesOf returns those of the set's Services that a manifest calls.
func (s *objectSet) servicesOf(caller *unstructured.Unstructured) (services []*item) {
	for _, name := range webhook.ServicesOf(caller) {
		if it := s.byID[serviceID(name)]; it != nil {
			services = append(services, it)
		}
	}
	return services
}

// server is a workload, and the pods that it is to run.
type server struct {
	id       inventory.ID
	template corev1.PodTemplateSpec
}

// serversOf returns the set's workloads that a Service selects, or that are behind the Services of a caller.
func (e *Engine) serversOf(
	ctx context.Context, set *objectSet, manifest *unstructured.Unstructured,
) (servers []server, _ error) {
	for _, it := range set.servicesOf(manifest) {
		service, err := e.options.Manifest(ctx, it.entry)
		if err != nil {
			return nil, err
		}
		behind, err := e.serversOf(ctx, set, service)
		if err != nil {
			return nil, err
		}
		servers = append(servers, behind...)
	}
	for _, it := range filter(set.workloads(), func(it *item) bool { return it.id.Namespace == manifest.GetNamespace() }) {
		workload, err := e.deploymentOf(ctx, it) // The other kinds have their template in the same place.
		if err != nil {
			return nil, err
		}
		if inventory.Selects(selectorOf(manifest), workload.Spec.Template.Labels) {
			servers = append(servers, server{it.id, workload.Spec.Template})
		}
	}
	return servers, nil
}

func selectorOf(service *unstructured.Unstructured) map[string]string {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return selector
}

func (e *Engine) deploymentOf(ctx context.Context, it *item) (appsv1.Deployment, error) {
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil {
		return appsv1.Deployment{}, err
	}
	return kube.As[appsv1.Deployment](manifest)
}

// stageOf returns how far an item's own servers are. If those cannot be told, a bundle's goes by all workloads.
func (p *pass) stageOf(ctx context.Context, it *item, manifest *unstructured.Unstructured) (transition.Stage, error) {
	if p.stages == nil {
		return transition.Starting, nil
	}
	if it.servers == nil {
		servers, err := p.serversOf(ctx, p.wanted, manifest)
		if err != nil {
			return transition.Starting, err
		}
		for id := range p.stages {
			isServer := func(s server) bool { return s.id == id }
			if len(servers) == 0 && !p.wanted.isManifests || slices.ContainsFunc(servers, isServer) {
				it.servers = append(it.servers, id)
			}
		}
	}
	return p.stageOfAll(it.servers...), nil
}

func (p *pass) stageOfAll(workloads ...inventory.ID) transition.Stage {
	stage := transition.Settled
	for _, id := range workloads {
		if p.stages[id] != transition.Ready || p.waitsOut(p.wanted.readySince[id]) {
			stage = min(stage, p.stages[id])
		}
	}
	return stage
}

// waitsOut reports whether a change is too young for all to know of it. The extension is then woken when it is not.
func (p *pass) waitsOut(change time.Time) bool {
	left := settling - time.Since(change)
	if left > 0 {
		p.wanted.alarm.Reset(left)
	}
	return left > 0
}

// switchToNewPods gives the postponed items their turn, as a part of the workloads' phase.
func (p *pass) switchToNewPods(ctx context.Context, status *v1.PhaseStatus) {
	p.stages = map[inventory.ID]transition.Stage{}
	for _, it := range p.wanted.workloads() {
		p.stages[it.id] = p.stageOfWorkload(ctx, it)
		if p.stages[it.id] != transition.Ready {
			delete(p.wanted.readySince, it.id)
		} else if p.wanted.readySince[it.id].IsZero() {
			p.wanted.readySince[it.id] = time.Now()
		}
	}
	p.syncPhase(ctx, status, filter(p.postponed, func(it *item) bool { return !isCaller(it) }))
	p.syncPhase(ctx, status, filter(p.postponed, isCaller))
	// A Service that keeps a port for now loses it once the revision has succeeded.
	p.report.Retry = p.report.Retry || len(p.postponed) > 0
}

func (p *pass) stageOfWorkload(ctx context.Context, it *item) transition.Stage {
	if workload := p.applied(it); workload != nil && workload.Health.Readiness == inventory.Ready {
		return transition.Ready
	}
	isLast := p.wanted.phases[len(p.wanted.phases)-1].name == revision.WorkloadPhase
	isAwaited := len(p.postponed) > 0 || p.wanted.isManifests && !isLast
	if workload := p.withNewPods(it); workload != nil && isAwaited {
		pods, _ := p.inventory.Pods(ctx, workload) // The next pass asks again.
		if inventory.NewestStruggles(pods) {
			return transition.Struggling
		}
	}
	return transition.Starting
}

// webhooksOfReadyServers returns the items of a phase that need not wait for a stuck upgrade's other workloads.
func (p *pass) webhooksOfReadyServers(ctx context.Context, items []*item) []*item {
	return filter(items, func(it *item) bool {
		if !webhook.IsConfiguration(it.id.Kind) || p.stages == nil || len(p.installed.items) == 0 {
			return false
		}
		manifest, err := p.options.Manifest(ctx, it.entry)
		if err != nil {
			return false // Its phase will say what is wrong.
		}
		stage, _ := p.stageOf(ctx, it, manifest)
		return stage >= transition.Ready
	})
}

// noteSwitch remembers when calls last began to take another way.
func (p *pass) noteSwitch(it *item, result syncResult) {
	if !result.written || p.stages == nil || it.id.Kind != kube.Service && !isCaller(it) {
		return
	}
	p.wanted.switchedAt = time.Now()
	if it.id.Kind == kube.Service {
		for _, id := range it.servers {
			p.wanted.readySince[id] = time.Now()
		}
	}
}

// awaitLastCalls holds up the end of a rollout, after which the former way to a webhook is removed.
func (p *pass) awaitLastCalls() {
	former := filter(p.dropped(), func(object *inventory.Object) bool {
		return object.Kind == kube.Service || object.Kind == kube.ReplicaSet
	})
	for _, it := range p.postponed {
		if object := p.inventory.Get(it.id); object != nil && object.Digest != it.digest {
			former = append(former, object)
		}
	}
	if len(former) > 0 && p.waitsOut(p.wanted.switchedAt) {
		last := &p.report.Phases[len(p.report.Phases)-1]
		last.State, p.report.State = v1.PhaseProgressing, Progressing
		last.Unready = []v1.ObjectStatus{{ObjectIdentity: former[0].Identity(), Message: "answers its last calls"}}
	}
}
