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
	"github.com/revisor-k8s/revisor/revision"
)

// pass works out what one Apply should do. It reads the store and renders, but writes nothing.
type pass struct {
	Request
	store *Store
	// share is the room for what the pass renders. Whoever makes a pass releases it.
	share budget.Share

	// targets are the request's, with today's proxy, and without those that cannot be had.
	targets []revision.Target
	inputs  map[fingerprint.Key]inputs
	drafts  map[fingerprint.Key]*draft
	outputs map[OutputKey][]byte
	// refreshed is the kept revisions that were rendered again, with the same result.
	refreshed revision.History
	problem   error
}

func newPass(ctx context.Context, request Request, contents *Store) *pass {
	p := &pass{
		Request: request, store: contents, inputs: map[fingerprint.Key]inputs{}, drafts: map[fingerprint.Key]*draft{},
		outputs: map[OutputKey][]byte{},
	}
	for _, target := range request.Targets {
		in, err := p.inputsOf(ctx, target.Content())
		if err != nil {
			p.report(err)
			continue
		}
		target.Key = in.key
		if target.KeepsProxy {
			target.Key = revision.KeyOf(request.History.Running())
		}
		p.inputs[target.Key] = in
		p.targets = append(p.targets, target)
	}
	return p
}

// decide returns a decision for which every new revision has a draft. A target that cannot be rendered gives way to the
// next.
func (p *pass) decide(ctx context.Context) revision.Decision {
	for {
		decision := revision.Decide(p.targets, p.History)
		if !p.findOutdated(ctx, decision.Keep) && !p.dropUnrenderable(ctx, decision.Create) {
			return decision
		}
	}
}

// inputsOf finds the bundle and config that content stands for, in the request or else in the history.
func (p *pass) inputsOf(ctx context.Context, content revision.Content) (in inputs, err error) {
	var given bool
	in.bundle, given = p.Bundles[content.BundleDigest]
	if !given {
		in.bundle = *revision.BundleOf(p.History.WithBundle(content.BundleDigest))
	}
	in.config, given = p.Configs[content.ConfigHash]
	if !given {
		if in.config, err = ConfigOf(ctx, p.store, p.History.WithConfig(content.ConfigHash)); err != nil {
			return in, err
		}
	}
	if in.proxy, err = p.Renderer.Proxy(in.config); err != nil {
		return in, err
	}
	in.key = fingerprint.Key{BundleDigest: content.BundleDigest, ProxyHash: in.proxy.Hash(), ConfigHash: content.ConfigHash}
	return in, nil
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
	output, err := p.output(ctx, in, bundle)
	if err != nil {
		return nil, err
	}
	weight := max(budget.Weigh(bundle), budget.Weigh(output))
	err = p.share.Decode(ctx, weight, func() error {
		rendered, err := p.Renderer.Render(ctx, bundle, output, in.config)
		if err != nil {
			return err
		}
		d, err := newDraft(p.Extension, in, bundle, output, rendered, p.Renderer.Identity())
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
		return revision.DigestOf(rev.Spec.Source.Image) == in.key.BundleDigest && rev.Spec.Source.Bundle.Name != ""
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

// findOutdated renders again the kept revisions that another renderer made, that were made for an earlier extension of
// the same name in another namespace, or whose stored content is damaged.
// It reports whether one of them no longer matches, in which case its target is marked.
func (p *pass) findOutdated(ctx context.Context, kept revision.History) bool {
	for _, rev := range kept {
		if p.inputs[revision.KeyOf(rev)].key != revision.KeyOf(rev) {
			continue // It keeps a proxy that is no longer at hand, so it cannot be rendered again.
		}
		damage := p.verify(ctx, rev)
		current := rev.Annotations[v1.RendererAnnotation] == p.Renderer.Identity() &&
			revision.RunsIn(rev, p.Extension.Spec.Namespace)
		if slices.Contains(p.refreshed, rev) || damage == nil && current {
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
	for _, ref := range ContentRefs(rev) {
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
}

// report keeps the first problem, which is about the most wanted target.
func (p *pass) report(err error) { p.problem = cmp.Or(p.problem, err) }

// finish returns the revisions to create, in order, with all but their numbers.
func (p *pass) finish(ctx context.Context, targets []revision.Target) []*draft {
	previous := p.History.Running()
	drafts := make([]*draft, len(targets))
	for i, target := range targets {
		drafts[i] = p.drafts[target.Key]
		next := drafts[i].revision
		revision.Mark(next, target, p.History)
		setAnnotation(next, v1.ConfigKeysAnnotation, p.configKeys(ctx, previous, next))
		kind, cause := revision.Change(previous, next)
		if kind == "config" && p.goesBack(previous, next) {
			cause = "rollback; " + cause
		}
		next.Annotations[v1.ChangeKindAnnotation], next.Annotations[v1.ChangeCauseAnnotation] = kind, cause
		previous = next
	}
	return drafts
}

// goesBack tells the rollback of a config from an edit, which the two revisions alone do not.
func (p *pass) goesBack(previous, next *v1.ClusterExtensionRevision) bool {
	content, pin := revision.ContentOf(next), p.Extension.Spec.Rollout.PinnedRevision
	isLeft := revision.AnnotationsOf(next).RolledBackFrom == revision.ContentOf(previous)
	return isLeft || pin != 0 && p.History.RanBefore(content, previous)
}

// configKeys is empty if the previous config cannot be read, which only makes the cause less precise.
func (p *pass) configKeys(ctx context.Context, previous, next *v1.ClusterExtensionRevision) string {
	const shown = 12
	if !revision.HasKey(previous) || previous.Spec.Key.ConfigHash == next.Spec.Key.ConfigHash {
		return ""
	}
	before, err := p.inputsOf(ctx, revision.ContentOf(previous))
	if err != nil {
		return ""
	}
	keys := changedKeys(before.config, p.inputs[revision.KeyOf(next)].config)
	if len(keys) > shown {
		keys = append(keys[:shown], "…")
	}
	return strings.Join(keys, ", ")
}

func hasKey(key fingerprint.Key) func(revision.Target) bool {
	return func(target revision.Target) bool { return target.Key == key }
}
