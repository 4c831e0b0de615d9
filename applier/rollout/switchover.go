package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// Until an upgrade's pods are ready, the old ones must go on answering the API server. So whatever leads calls to a
// webhook server stays as it is, or gets an interim manifest, and is switched over after the workloads: Services first,
// then their callers. An interim manifest has a digest of its own, so no repair undoes it and any revision replaces it.

// settling is the time that API servers and kube-proxy get to learn of a change. Nothing tells when they all have.
const settling = 5 * time.Second

const interimDigest = "interim"

// stage is how far a pass has found the revision's workloads.
type stage int

const (
	starting stage = iota
	// struggling workloads have a new pod that runs, and does not become ready.
	struggling
	serving
)

// A detour is what a rollout does for now, in place of writing a manifest. The zero value is none.
type detour struct {
	// interim is true if the manifest has been edited, and is written so. Else the object stays as it is.
	interim bool
	// postponed lets the phase end. The object has another turn after the workloads.
	postponed bool
	// waits says what holds the phase up.
	waits   string
	warning string
}

// around adds the detour to an outcome.
func (d detour) around(result outcome) outcome {
	if result.detour = d; d.waits != "" {
		result.health = health{readiness: impaired, message: d.waits}
	}
	return result
}

// detourFor may edit the manifest.
func (f *enforcer) detourFor(ctx context.Context, it *item, existing *live, manifest *unstructured.Unstructured) (d detour, err error) {
	if f.repairOnly || revision.HasSucceeded(f.revision) || existing != nil && existing.digest == it.digest {
		return detour{}, nil
	}
	switch {
	case it.id.kind == crdKind && existing != nil:
		d, err = f.postponeConversion(ctx, it, existing, manifest)
	case isWebhookConfiguration(it.id.kind) && len(f.installed.items) > 0 && !f.installed.has(it):
		d.waits = f.awaitServices()
	case it.id.kind == serviceKind && existing != nil:
		d, err = f.bridgeService(ctx, f.plan, existing, manifest, f.stage == serving)
	}
	if err == nil && (it.id.kind == serviceKind || it.id.kind == certificateKind) {
		d.waits, err = f.handOver(ctx, existing, manifest)
		d.interim = d.interim || d.waits != ""
	}
	if err != nil || !d.interim {
		return d, err
	}
	content, err := revision.Encode(manifest)
	digest := fmt.Sprintf("%s-%x", interimDigest, sha256.Sum256(content))
	manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.ManifestDigestAnnotation: digest}))
	d.interim = existing == nil || existing.digest != digest
	return d, err
}

// waitsOut reports whether a change is too young for all to know of it. The extension is then woken when it is not.
func (f *enforcer) waitsOut(change time.Time) bool {
	left, extension := settling-time.Since(change), f.extension.Name
	if left > 0 {
		time.AfterFunc(left, func() { f.options.Wake(extension) })
	}
	return left > 0
}

// awaitServices says why callers cannot be switched yet, or is "".
func (f *enforcer) awaitServices() string {
	if f.stage == serving && f.waitsOut(f.plan.servingSince) {
		return "waits a moment for its Service to lead to the new pods"
	}
	return ""
}

// switchOver gives the postponed items their turn, as a part of the workloads' phase.
func (f *enforcer) switchOver(ctx context.Context, postponed []*item, report *Report, status *v1.PhaseStatus) {
	if len(status.Unready) == 0 {
		if f.stage = serving; f.plan.servingSince.IsZero() {
			f.plan.servingSince = time.Now()
		}
	} else if f.plan.servingSince = (time.Time{}); len(postponed) > 0 && f.newPodStruggles(ctx) {
		f.stage = struggling
	}
	for _, services := range []bool{true, false} {
		items := slices.DeleteFunc(slices.Clone(postponed), func(it *item) bool { return (it.id.kind == serviceKind) != services })
		results := f.syncAll(ctx, items)
		for i, it := range items {
			f.tally(report, status, it, results[i], false)
			f.noteSwitch(it, results[i])
			report.Retry = true // A Service that keeps a port for now loses it once the revision has succeeded.
		}
	}
}

// noteSwitch remembers when calls last began to take another way.
func (f *enforcer) noteSwitch(it *item, result outcome) {
	switch {
	case !result.written || f.stage != serving:
	case it.id.kind == serviceKind:
		f.plan.servingSince, f.plan.switchedAt = time.Now(), time.Now()
	case it.id.kind == crdKind, isWebhookConfiguration(it.id.kind):
		f.plan.switchedAt = time.Now()
	}
}

// awaitLastCalls holds up the end of a rollout, after which the former way to a webhook is removed.
func (f *enforcer) awaitLastCalls(report *Report, postponed []*item) {
	if !report.Complete || f.readOnly || revision.HasSucceeded(f.revision) || time.Since(f.plan.switchedAt) > settling {
		return
	}
	former := slices.DeleteFunc(f.leftovers(f.extension.Name, f.plan, f.installed), func(object *live) bool {
		return object.id.kind != serviceKind && object.id.kind != replicaSetKind
	})
	for _, it := range postponed {
		if object := f.inventory.get(it.id); object != nil && object.digest != it.digest {
			former = append(former, object)
		}
	}
	if len(former) > 0 && f.waitsOut(f.plan.switchedAt) {
		last := &report.Phases[len(report.Phases)-1]
		last.State, report.Complete = v1.PhaseProgressing, false
		last.Unready = []v1.ObjectStatus{{ObjectIdentity: former[0].identity(), Message: "answers its last calls"}}
	}
}
