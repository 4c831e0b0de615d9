package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/internal/store"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/revision"
)

// pass works out what one Apply should do. It reads the store and renders, but writes nothing.
type pass struct {
	Request
	store *Store

	asked   revision.Content
	aim     revision.Aim
	targets []revision.Target
	inputs  map[fingerprint.Key]inputs
	drafts  map[fingerprint.Key]*draft
	// refreshed is the kept revisions that were rendered again, with the same result.
	refreshed revision.History
	problem   error
}

func newPass(request Request, contents *Store) (*pass, error) {
	p := &pass{Request: request, store: contents, inputs: map[fingerprint.Key]inputs{}, drafts: map[fingerprint.Key]*draft{}}
	if p.Bundle != nil {
		p.asked.BundleDigest = DigestOf(p.Bundle.Image)
	}
	if p.Config != nil && !p.Resolving {
		var err error
		if p.asked.ConfigHash, err = p.Config.Hash(); err != nil {
			return nil, err
		}
	}
	p.aim, p.problem = revision.TakeAim(p.Extension.Spec.Rollout, p.asked, p.InstalledDigest(), p.History)
	return p, nil
}

// DigestOf returns the digest of an image that is referred to by one.
func DigestOf(image string) string { return image[strings.LastIndex(image, "@")+1:] }

// decide returns a decision for which every new revision has a draft. A target that cannot be rendered gives way to the next.
func (p *pass) decide(ctx context.Context) revision.Decision {
	if p.aim.Wanted != nil {
		p.addTarget(ctx, *p.aim.Wanted, false)
	}
	for _, content := range p.aim.Fallbacks {
		p.addTarget(ctx, content, true)
	}
	for {
		decision := revision.Decide(p.targets, p.History)
		if !p.findOutdated(ctx, decision.Keep) && !p.dropUnrenderable(ctx, decision.Create) {
			return decision
		}
	}
}

func (p *pass) addTarget(ctx context.Context, content revision.Content, fallback bool) {
	in, err := p.gather(ctx, content)
	if err != nil {
		p.report(err)
		return
	}
	if _, added := p.inputs[in.key]; added {
		return
	}
	p.inputs[in.key] = in
	target := revision.Target{Key: in.key, Fallback: fallback}
	if rollout := p.Extension.Spec.Rollout; rollout.Approval == v1.ApprovalManual && !fallback && !p.aim.Imposed {
		version, err := p.version(ctx, in.key)
		if err != nil {
			p.drop(in.key, err)
			return
		}
		target.NeedsApproval = revision.NeedsApproval(rollout, content, version, p.InstalledDigest(), p.History)
	}
	p.targets = append(p.targets, target)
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
		}
	}

	var err error
	if content.ConfigHash == p.asked.ConfigHash {
		in.config = *p.Config
	} else {
		rev := p.History.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.ConfigHash == content.ConfigHash })
		in.config = Config{CollisionProtection: rev.Spec.CollisionProtection, CreateNamespace: rev.Spec.Source.CreateNamespace}
		if ref := rev.Spec.Source.Config; ref.Name != "" {
			if in.config.Inline, err = p.store.Get(ctx, ref); err != nil {
				return in, fmt.Errorf("the config of revision %d: %w", rev.Spec.Revision, err)
			}
		}
	}

	if in.proxy, err = p.Renderer.Proxy(in.config); err != nil {
		return in, err
	}
	in.key = fingerprint.Key{BundleDigest: content.BundleDigest, ProxyHash: in.proxy.Hash(), ConfigHash: content.ConfigHash}
	return in, nil
}

func (p *pass) withBundle(digest string) *v1.ClusterExtensionRevision {
	return p.History.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.BundleDigest == digest })
}

func (p *pass) version(ctx context.Context, key fingerprint.Key) (string, error) {
	if rev := p.withBundle(key.BundleDigest); rev != nil {
		return revision.Version(rev), nil
	}
	d, err := p.render(ctx, key)
	if err != nil {
		return "", err
	}
	return revision.Version(d.revision), nil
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
	rendered, err := p.Renderer.Render(ctx, bundle, in.config)
	if err != nil {
		return nil, err
	}
	d, err := newDraft(p.Extension, in, bundle, rendered, p.Renderer.Identity())
	if err != nil {
		return nil, err
	}
	p.drafts[key] = d
	return d, nil
}

// bundleContent prefers the cluster's copy, so that a proxy change or a rollback needs no registry.
func (p *pass) bundleContent(ctx context.Context, in inputs) ([]byte, error) {
	// By image and not by key, since the revision that stands for a former Helm release has none.
	if rev := p.History.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return DigestOf(rev.Spec.Source.Image) == in.key.BundleDigest && rev.Spec.Source.Bundle.Name != ""
	}); rev != nil {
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
		case sameObjects(rev, d.revision) && (damage == nil || slices.Equal(contentRefs(rev), contentRefs(d.revision))):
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
	if running := p.History.Running(); running != nil && errors.Is(cause, ErrPulling) {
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

// proxyDiffers reports whether the running revision has other proxy settings than it would get now.
func (p *pass) proxyDiffers() bool {
	running := p.History.Running()
	if running == nil || !revision.HasKey(running) {
		return false
	}
	_, same := p.inputs[revision.KeyOf(running)]
	return !same
}

// finish returns the revisions to create, in order, with all but their numbers.
func (p *pass) finish(targets []revision.Target) []*draft {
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
		next.Annotations[v1.ChangeCauseAnnotation] = revision.Cause(previous, next)
		previous = next
	}
	return drafts
}

func (p *pass) rolledBackFrom(rev *v1.ClusterExtensionRevision) string {
	if retreat := p.aim.Retreat; retreat != nil && retreat.To == revision.ContentOf(rev) {
		return retreat.From.String()
	}
	return ""
}

func hasKey(key fingerprint.Key) func(revision.Target) bool {
	return func(target revision.Target) bool { return target.Key == key }
}
