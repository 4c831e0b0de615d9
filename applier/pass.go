package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/internal/store"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// pass works out what one Apply should do. It reads the store and renders, but writes nothing.
type pass struct {
	Request
	store *Store
	// share is the room for what the pass renders. Whoever makes a pass releases it.
	share budget.Share

	asked   revision.Content
	orders  Orders
	targets []revision.Target
	inputs  map[fingerprint.Key]inputs
	drafts  map[fingerprint.Key]*draft
	// refreshed is the kept revisions that were rendered again, with the same result.
	refreshed revision.History
	problem   error
}

func newPass(ctx context.Context, request Request, contents *Store) (*pass, error) {
	p := &pass{Request: request, store: contents, inputs: map[fingerprint.Key]inputs{}, drafts: map[fingerprint.Key]*draft{}}
	var err error
	if p.asked, err = request.Asked(); err != nil {
		return nil, err
	}
	if request.Orders != nil {
		p.orders = *request.Orders
	} else {
		p.followSpec(ctx)
	}
	p.targets = p.orders.Targets(p.orders.Pending, func(content revision.Content) (fingerprint.Key, bool) {
		in, err := p.gather(ctx, content)
		p.report(err)
		return in.key, err == nil
	})
	return p, nil
}

// followSpec gives the orders for a request that has none.
func (p *pass) followSpec(ctx context.Context) {
	rollout := p.Extension.Spec.Rollout
	p.orders.Aim, p.problem = revision.TakeAim(rollout, p.asked, p.InstalledDigest(), p.History)
	p.orders.Withhold = rollout.Paused
	if running := p.History.Running(); p.FreezeProxy && running != nil && revision.HasKey(running) {
		in, _ := p.gather(ctx, revision.ContentOf(running)) // After an error its key differs.
		p.orders.Withhold = rollout.Paused || in.key != revision.KeyOf(running)
	}
	if wanted := p.orders.Wanted; wanted != nil && cmp.Or(rollout.Approval, v1.ApprovalAutomatic) != v1.ApprovalAutomatic && !p.orders.Imposed {
		version := p.version(ctx, *wanted)
		p.orders.Pending = revision.NeedsApproval(rollout, *wanted, version, p.InstalledDigest(), p.History)
	}
}

// DigestOf returns the digest of an image that is referred to by one.
func DigestOf(image string) string { return image[strings.LastIndex(image, "@")+1:] }

// decide returns a decision for which every new revision has a draft. A target that cannot be rendered gives way to the next.
func (p *pass) decide(ctx context.Context) revision.Decision {
	for {
		decision := revision.Decide(p.targets, p.History)
		if !p.findOutdated(ctx, decision.Keep) && !p.dropUnrenderable(ctx, decision.Create) {
			return decision
		}
	}
}

// gather finds the bundle and config that content stands for, in the request or else in the history.
func (p *pass) gather(ctx context.Context, content revision.Content) (inputs, error) {
	var in inputs
	switch rev := p.withBundle(content.BundleDigest); {
	case content.BundleDigest == p.asked.BundleDigest:
		in.bundle = *p.Bundle
	case rev == nil:
		in.bundle = *p.Installed
	default:
		in.bundle = Bundle{
			Image: rev.Spec.Source.Image, Reference: rev.Annotations[v1.BundleReferenceAnnotation], Catalog: rev.Annotations[v1.CatalogNameAnnotation],
			Signer:  rev.Annotations[v1.SignerAnnotation],
			Package: rev.Annotations[v1.PackageNameAnnotation], Name: rev.Annotations[v1.BundleNameAnnotation], Version: revision.Version(rev),
		}
	}

	var err error
	if content.ConfigHash == p.asked.ConfigHash {
		in.config = *p.Config
	} else {
		rev := p.History.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.ConfigHash == content.ConfigHash })
		if in.config, err = ConfigOf(ctx, p.store, rev); err != nil {
			return in, err
		}
	}

	if in.proxy, err = p.Renderer.Proxy(in.config); err != nil {
		return in, err
	}
	in.key = fingerprint.Key{BundleDigest: content.BundleDigest, ProxyHash: in.proxy.Hash(), ConfigHash: content.ConfigHash}
	p.inputs[in.key] = in
	return in, nil
}

func (p *pass) withBundle(digest string) *v1.ClusterExtensionRevision {
	return p.History.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.BundleDigest == digest })
}

// version is empty for content that cannot be rendered, which then fails again as a target.
func (p *pass) version(ctx context.Context, content revision.Content) string {
	if rev := p.withBundle(content.BundleDigest); rev != nil {
		return revision.Version(rev)
	}
	if in, err := p.gather(ctx, content); err == nil {
		if d, err := p.render(ctx, in.key); err == nil {
			return revision.Version(d.revision)
		}
	}
	return ""
}

func (p *pass) render(ctx context.Context, key fingerprint.Key) (*draft, error) {
	if d, ok := p.drafts[key]; ok {
		return d, nil
	}
	in := p.inputs[key]
	bundle, err := p.bundleContent(ctx, in)
	if err != nil {
		return nil, err
	}
	weight := budget.Weigh(bundle)
	err = p.share.Decode(ctx, weight, func() error {
		rendered, err := p.Renderer.Render(ctx, bundle, in.config)
		if err != nil {
			return err
		}
		d, err := newDraft(p.Extension, in, bundle, rendered, p.Renderer.Identity())
		if err == nil {
			budget.Note(d.revision, weight)
			p.drafts[key] = d
		}
		return err
	})
	return p.drafts[key], err
}

// bundleContent prefers the cluster's copy, so that a proxy change or a rollback needs no registry.
func (p *pass) bundleContent(ctx context.Context, in inputs) ([]byte, error) {
	// By image and not by key, since the revision that stands for a former Helm release has none.
	if rev := p.History.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return DigestOf(rev.Spec.Source.Image) == in.key.BundleDigest && rev.Spec.Source.Bundle.Name != ""
	}); rev != nil {
		if err := p.share.Need(ctx, budget.WeightOf(rev)); err != nil {
			return nil, err
		}
		content, err := p.store.Get(ctx, rev.Spec.Source.Bundle)
		if !errors.Is(err, store.ErrDamaged) {
			return content, err
		}
	}
	return p.Renderer.Pull(ctx, in.bundle.Image)
}

// findOutdated renders again the kept revisions that another renderer made, or whose stored content is damaged.
// It reports whether one of them no longer matches, in which case its target is marked.
func (p *pass) findOutdated(ctx context.Context, kept revision.History) bool {
	for _, rev := range kept {
		damage := p.verify(ctx, rev)
		if slices.Contains(p.refreshed, rev) || damage == nil && rev.Annotations[v1.RendererAnnotation] == p.Renderer.Identity() {
			continue
		}
		if damage != nil && !errors.Is(damage, store.ErrDamaged) {
			p.report(damage)
			continue
		}
		d, err := p.render(ctx, revision.KeyOf(rev))
		switch {
		case err != nil && damage != nil:
			p.report(fmt.Errorf("revision %d: %w; rebuilding it: %w", rev.Spec.Revision, damage, err))
		case err != nil:
			p.report(err)
		case sameObjects(rev, d.revision) && (damage == nil || d.restores(rev)):
			p.refreshed = append(p.refreshed, rev)
		default:
			p.targets[slices.IndexFunc(p.targets, hasKey(revision.KeyOf(rev)))].Outdated = true
			return true
		}
	}
	return false
}

func (p *pass) verify(ctx context.Context, rev *v1.ClusterExtensionRevision) error {
	for _, ref := range contentRefs(rev) {
		if err := p.store.Verify(ctx, p.Extension.Name, ref); err != nil {
			return err
		}
	}
	return nil
}

// dropUnrenderable renders the targets, the most wanted first, and reports whether it had to drop one.
func (p *pass) dropUnrenderable(ctx context.Context, targets []revision.Target) bool {
	for _, target := range slices.Backward(targets) {
		if _, err := p.render(ctx, target.Key); err != nil {
			p.drop(target.Key, err)
			return true
		}
	}
	return false
}

func (p *pass) drop(key fingerprint.Key, cause error) {
	p.report(cause)
	p.targets = slices.DeleteFunc(p.targets, hasKey(key))
	if running := p.History.Running(); running != nil && (errors.Is(cause, ErrPulling) || errors.Is(cause, errNotRecorded) && kube.IsTransient(cause)) {
		// A new config may be meant for the bundle that is on its way.
		p.targets = slices.DeleteFunc(p.targets, func(target revision.Target) bool {
			return target.Key.ConfigHash != running.Spec.Key.ConfigHash
		})
	}
}

// report keeps the first problem, which is about the most wanted target.
func (p *pass) report(err error) {
	if p.problem == nil {
		p.problem = err
	}
}

// finish returns the revisions to create, in order, with all but their numbers.
func (p *pass) finish(ctx context.Context, targets []revision.Target) []*draft {
	previous := p.History.Running()
	drafts := make([]*draft, len(targets))
	for i, target := range targets {
		drafts[i] = p.drafts[target.Key]
		next := drafts[i].revision
		if target.NeedsApproval {
			next.Spec.LifecycleState = v1.LifecycleStatePending
		}
		if revision.IsRollback(target.Key.BundleDigest, revision.Version(next), p.History) {
			next.Annotations[v1.RollbackAnnotation] = "true"
		}
		if revision.VersionReused(target.Key.BundleDigest, revision.Version(next), p.History) {
			next.Annotations[v1.VersionReusedAnnotation] = "true"
		}
		if from := p.rolledBackFrom(next); from != "" {
			next.Annotations[v1.RolledBackFromAnnotation] = from
		}
		if intent, given := p.orders.Intents[revision.ContentOf(next)]; given {
			next.Annotations[v1.IntentAnnotation] = intent.String()
		}
		setAnnotation(next, v1.ConfigKeysAnnotation, p.configKeys(ctx, previous, next))
		next.Annotations[v1.ChangeKindAnnotation], next.Annotations[v1.ChangeCauseAnnotation] = revision.Change(previous, next)
		previous = next
	}
	return drafts
}

// configKeys is empty if the previous config cannot be read, which only makes the cause less precise.
func (p *pass) configKeys(ctx context.Context, previous, next *v1.ClusterExtensionRevision) string {
	const shown = 12
	if previous == nil || !revision.HasKey(previous) || previous.Spec.Key.ConfigHash == next.Spec.Key.ConfigHash {
		return ""
	}
	before, err := p.gather(ctx, revision.ContentOf(previous))
	if err != nil {
		return ""
	}
	keys := changedKeys(before.config, p.inputs[revision.KeyOf(next)].config)
	if len(keys) > shown {
		keys = append(keys[:shown], "…")
	}
	return strings.Join(keys, ", ")
}

func (p *pass) rolledBackFrom(rev *v1.ClusterExtensionRevision) string {
	if retreat := p.orders.Retreat; retreat != nil && retreat.To == revision.ContentOf(rev) {
		return retreat.From.String()
	}
	return ""
}

func hasKey(key fingerprint.Key) func(revision.Target) bool {
	return func(target revision.Target) bool { return target.Key == key }
}
