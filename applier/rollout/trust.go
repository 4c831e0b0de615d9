package rollout

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// A chart's caBundle is filled in by one of its programs, or generated along with a certificate at each render. The
// first is left alone. For the second, callers trust both authorities from before the Secret changes until the old pods
// are gone.

// trustNewAuthorities comes before the first phase of a rollout, and reports whether that may start.
func (p *pass) trustNewAuthorities(ctx context.Context, status *v1.PhaseStatus) bool {
	if p.mode != rollingOut || !p.wanted.isManifests || status.Name != p.wanted.phases[0].name {
		return true
	}
	for _, it := range filter(p.wanted.items, isCaller) {
		var result syncResult
		if !it.trusts {
			result.err = p.extendTrust(ctx, it)
			it.trusts = result.err == nil
		}
		if p.waitsOut(it.trustsSince) {
			result.health = inventory.Unready("waits a moment for the API server to trust the new certificate")
		}
		p.noteHealth(status, it, result)
	}
	if len(status.Unready) > 0 {
		status.State = v1.PhaseProgressing
	}
	return len(status.Unready) == 0
}

func (p *pass) extendTrust(ctx context.Context, it *item) error {
	existing := p.inventory.Get(it.id)
	if existing == nil || existing.Owner != p.extension.Name || existing.Digest == it.digest ||
		it.id.Kind == kube.CRD && !convertsByWebhook(existing) {
		return nil
	}
	manifest, err := p.options.Manifest(ctx, it.entry)
	if err != nil || len(webhook.TrustOf(manifest)) == 0 {
		return err
	}
	live, err := p.inventory.Body(ctx, existing)
	if err != nil || p.isFilledIn(ctx, it, manifest, live) {
		return err
	}
	edited := live.DeepCopy()
	webhook.AddTrust(edited, webhook.TrustOf(manifest))
	if equality.Semantic.DeepEqual(live, edited) {
		return nil
	}
	kube.Annotate(edited, v1.ManifestDigestAnnotation, transition.InterimDigest)
	if err = p.edit(ctx, live, edited); err == nil {
		it.trustsSince = time.Now()
	}
	return err
}

// isFilledIn reports whether a caller's caBundle is another program's to write: the manifest has none, or one that the
// program has overwritten before.
func (p *pass) isFilledIn(ctx context.Context, it *item, manifest, live *unstructured.Unstructured) bool {
	shipped := webhook.Encode(webhook.TrustOf(manifest))
	if len(shipped) == 0 || !managed.IsFilledIn(live, "caBundle") {
		return len(shipped) == 0
	}
	former := p.installed.byID[it.id]
	if former == nil {
		return true
	}
	before, err := p.options.Manifest(ctx, former.entry)
	return err == nil && slices.Equal(shipped, webhook.Encode(webhook.TrustOf(before)))
}

// keepTrust edits the manifest of a caller that exists, so that its write takes away no authority that is in use.
func (p *pass) keepTrust(ctx context.Context, existing *inventory.Object, manifest *unstructured.Unstructured) error {
	it := cmp.Or(p.wanted.byID[existing.ID], p.installed.byID[existing.ID])
	if !revision.IsManifests(p.revision) || !isCaller(it) || len(webhook.ServicesOf(manifest)) == 0 ||
		webhook.SkipsTLS(manifest) {
		return nil
	}
	live, err := p.inventory.Body(ctx, existing)
	if err != nil {
		return err
	}
	if p.isFilledIn(ctx, it, manifest, live) {
		webhook.CopyTrust(manifest, live) // A program that fills it in at its start has not seen a new webhook.
		managed.Leave(manifest, live, webhook.TrustPaths)
		return nil
	}
	if p.mode != rollingOut {
		return nil
	}
	stage, err := p.stageOf(ctx, it, manifest)
	keepsOldPods := func(server inventory.ID) bool { return p.keepsOldPods(ctx, p.wanted.byID[server]) }
	if stage < transition.Ready || len(it.servers) == 0 || slices.ContainsFunc(it.servers, keepsOldPods) {
		webhook.AddTrust(manifest, webhook.TrustOf(live))
	}
	return err
}

// keepsOldPods reports whether a workload may be ready with pods that have read the former certificate. In doubt it may.
func (p *pass) keepsOldPods(ctx context.Context, it *item) bool {
	former, live := p.installed.byID[it.id], p.inventory.Get(it.id)
	if former == nil {
		return len(p.installed.items) == 0
	}
	before, oldErr := p.options.Manifest(ctx, former.entry)
	after, err := p.options.Manifest(ctx, it.entry)
	return oldErr != nil || err != nil || live == nil || live.Health.Warning != "" ||
		reflect.DeepEqual(revision.PodTemplate(before), revision.PodTemplate(after))
}
