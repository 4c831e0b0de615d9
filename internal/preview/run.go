package preview

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/revision"
)

// subject is an extension as it will be once a manifest is applied.
type subject struct {
	extension *v1.ClusterExtension
	// former is the extension in the cluster, or nil.
	former   *v1.ClusterExtension
	history  revision.History
	releases *helm.Releases
	// movingIn is true while OLMv1's objects have yet to be taken over.
	movingIn bool
}

// Run takes the controller's steps for an extension as it will be once wanted is applied.
// The result is where the extension goes once nothing holds it back.
func Run(ctx context.Context, env Env, wanted *v1.ClusterExtension) (Result, error) {
	s, err := env.read(ctx, wanted)
	if err != nil {
		return Result{}, err
	}
	d, err := env.decide(ctx, s.extension, s.history)
	switch {
	case errors.Is(err, extension.ErrValuesUnread) && apierrors.IsForbidden(err):
		return uncompared(s, d, err), nil
	case errors.Is(err, extension.ErrOtherDigest):
		running := sideOf(s.history.Running())
		return Result{
			Extension: wanted.Name, From: running, To: Side{Version: "the pinned digest"}, Changed: true, Uncompared: true,
			Faults: []string{err.Error()},
		}, nil
	case err != nil:
		return Result{}, err
	}
	if d.facts.UnderHelm { // The drafts must carry Helm's marks.
		d.facts.Renderer = s.releases.Renderer(d.facts.Request(d.goal))
	}
	unedited := s.former != nil && equality.Semantic.DeepEqual(s.former.Spec, s.extension.Spec)
	if env.showsGoal {
		d.shown = d.goal.Goal
	} else if unedited && d.goal.Hold(v1.GateFailure) != nil && len(d.goal.Targets) > 0 {
		d.shown = d.goal.Targets[0].Content() // A failure that an applied manifest has met is no news.
	}
	running := s.history.Running()
	if env.unpublished != nil && running != nil && revision.HasKey(running) &&
		(!d.rendersAsBefore(running) || running.Spec.Key.ProxyHash != "" || extension.IsRelease(running)) {
		return Result{}, fmt.Errorf("%w; a preview of %s needs them, since it does not run with the defaults",
			env.unpublished, wanted.Name)
	}
	from, next, err := env.draft(ctx, s, d)
	if err != nil && d.goal.Hold(v1.GateDependsOn) != nil {
		return uncompared(s, d, err), nil // Its templates may need what the dependency brings.
	} else if err == nil {
		err = env.VerifyRevision(ctx, s.extension, s.history, next)
	}
	if err != nil {
		return Result{}, err
	}
	env.findIgnored = env.sources().IgnoredFinder(ctx, s.extension, d.facts.Config)
	result, err := env.compare(ctx, wanted.Name, from, next, withStandIns)
	if err != nil {
		return Result{}, err
	}
	result.Hooks = rollout.PlanHooks(revision.HookChange(s.extension, next, d.facts.Baseline()),
		extension.ToRollOut(s.extension, next))
	result.markGenerated(from, next, s.history)
	result.Changed = result.Changed || running == nil || revision.ContentOf(running) != revision.ContentOf(next)
	result.warn(env.Warnings...)
	if _, err := env.Policies(); err != nil {
		result.warn("a ClusterRolloutPolicy may hold this: " + err.Error())
	}
	if pin := s.extension.Spec.Rollout.PinnedRevision; pin != wanted.Spec.Rollout.PinnedRevision {
		result.warn(fmt.Sprintf("the extension is pinned to revision %d; the manifest counts once the pin is cleared", pin))
	}
	d.explain(&result, running != nil && running.Spec.Key.BundleDigest != next.Spec.Key.BundleDigest)
	result.warn(extension.UnmatchedChecks(ctx, env.Store(), s.extension, next)...)
	env.noteSignatures(s.extension, s.history, next, &result)
	switch {
	case result.Changed && s.movingIn:
		result.warn("the checks run once its objects have been taken over from OLMv1")
	case result.Changed:
		result.warn(deps.Warnings(deps.Losses(ctx, env.Cluster, s.extension.Name, running, next))...)
		result.warn(extension.RenderWarnings(next)...)
		env.addFindings(ctx, s.extension, s.history, next, &result)
	case !equality.Semantic.DeepEqual(s.former.Spec.ServiceAccount, s.extension.Spec.ServiceAccount):
		env.checkAccount(ctx, s, &result)
	}
	return result, nil
}

// uncompared is the result for an extension whose objects cannot be known here.
func uncompared(s subject, d decision, cause error) Result {
	running, next := s.history.Running(), d.facts.Next
	result := Result{
		Extension: s.extension.Name, From: sideOf(running), To: Side{Version: next.Version, Image: next.Image},
		Uncompared: true, Warnings: []string{"its objects cannot be shown: " + cause.Error()},
	}
	changesBundle := running == nil || running.Spec.Key.BundleDigest != next.Digest()
	result.Changed = changesBundle || !equality.Semantic.DeepEqual(s.former.Spec, s.extension.Spec)
	d.explain(&result, running != nil && changesBundle)
	return result
}

// Render returns the first revision that a new extension would get, without any applier's marks.
func (e Env) Render(ctx context.Context, wanted *v1.ClusterExtension) (extension.Rendered, error) {
	d, err := e.decide(ctx, wanted, nil)
	if err != nil {
		return extension.Rendered{}, err
	}
	first, err := extension.Draft(ctx, e.Store(), d.facts, d.shown)
	if err != nil {
		return extension.Rendered{}, err
	}
	return extension.Load(ctx, e.Store(), first)
}

// read finds an extension's history wherever the controller would: in revisions, OLMv1's records or a Helm release.
func (e Env) read(ctx context.Context, wanted *v1.ClusterExtension) (s subject, err error) {
	s.former, s.history, err = e.Cluster.Extension(ctx, wanted.Name)
	if client.IgnoreNotFound(err) != nil {
		return s, err
	}
	if s.extension, err = asApplied(s.former, wanted); err != nil {
		return s, err
	}
	mover := migrate.Mover{Client: e.Cluster, OLMNamespace: e.Controller.OLMNamespace}
	if s.history, s.movingIn, err = mover.Former(ctx, s.extension, s.history); err != nil {
		return s, err
	}
	if s.releases, err = helm.NewReleases(e.Cluster.Config, e.Cluster, e.Controller.Namespace); err != nil {
		return s, err
	}
	if len(s.history) == 0 && s.extension.Status.LatestRevision > 0 {
		s.history, err = s.releases.Load(ctx, s.extension)
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("you may read no revision of it, nor its Helm release if it has one: %w", err)
	}
	return s, err
}

// draft returns what runs, in a form to compare with, and the revision that would follow it.
func (e Env) draft(ctx context.Context, s subject, d decision) (from, next *v1.ClusterExtensionRevision, err error) {
	if isUnreadable(ctx, e.Store(), s.history) {
		return draftWithoutStore(ctx, s, d)
	}
	next, err = extension.Draft(ctx, e.Store(), d.facts, d.shown)
	return s.history.Running(), next, err
}

// RunPaced is Run for the upgrade that a policy holds. For a user who may not read the catalogs, it goes by status.
func RunPaced(ctx context.Context, env Env, live *v1.ClusterExtension, history revision.History) (Result, error) {
	env.showsGoal = true
	result, err := Run(ctx, env, live)
	upgrade := live.Status.Change(v1.ChangeUpgrade)
	if !apierrors.IsForbidden(err) || len(upgrade.Path) == 0 || env.HasPolicy {
		return result, err
	}
	result = Result{
		Extension: live.Name, From: sideOf(history.Running()), To: Side{Version: upgrade.Path[0], Image: upgrade.ID},
		Changed: true, Path: upgrade.Path, Risks: live.Status.Risks, Uncompared: true,
		Warnings: []string{"its objects cannot be shown: " + err.Error()},
	}
	result.addHolds(HoldsOf(live)...)
	return result, nil
}
