// Package helm is the Applier that stores each render as a version of a Helm release.
//
// Helm is only the storage. A version stands in a history as a revision that exists only in memory,
// and the engine checks, writes, repairs and deletes its objects as it does any revision's.
package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Applier implements applier.Applier. After each Apply, its caller must call Tidy and enforce the running revision.
type Applier struct {
	Releases *Releases
	// Store holds each release's bundle and config, which would leave it little room for its manifest.
	Store *applier.Store
	// Check is rollout.Engine's Check.
	Check func(_ context.Context, _ *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) (rollout.Findings, error)

	// states holds a *state for each extension.
	states sync.Map
}

// state spares an idle extension all requests. Losing it costs only those.
type state struct {
	extension types.UID
	// history is the installed release, then the newest one if that is another.
	history revision.History
	// stale is set by the watch when the release changes. tidy is true once the release has been tidied after that.
	stale atomic.Bool
	tidy  bool
	// obstacles are the objects that the last failed check told the user to delete.
	obstacles []v1.ObjectIdentity
	// oversized is the render that did not fit in a release, and why.
	oversized    v1.RevisionKey
	oversizedErr error
}

// known returns an empty state for an extension that has not been read.
func (a *Applier) known(extension string) *state {
	value, _ := a.states.Load(extension)
	s, _ := value.(*state)
	return cmp.Or(s, &state{})
}

// Watch wakes an extension whenever its release changes, as by `helm rollback` or `helm uninstall`, until ctx ends.
func (a *Applier) Watch(ctx context.Context, config *rest.Config, wake func(extension string)) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	secrets := corev1.SchemeGroupVersion.WithResource("secrets")
	ours := metav1.ListOptions{LabelSelector: succeededLabel}
	kube.WatchEach(ctx, client, secrets, a.Releases.namespace, ours, func(secret metav1.Object) {
		extension := secret.GetLabels()["name"]
		a.known(extension).stale.Store(true)
		wake(extension)
	})
	return nil
}

// stateOf reads the release if that may have changed.
func (a *Applier) stateOf(ctx context.Context, extension *v1.ClusterExtension) (*state, error) {
	s := a.known(extension.Name)
	if s.extension != extension.UID {
		s = &state{extension: extension.UID}
		s.stale.Store(true)
		a.states.Store(extension.Name, s)
	}
	if !s.stale.Swap(false) {
		return s, nil
	}
	history, err := a.Releases.Load(ctx, extension, s.history...)
	if err != nil {
		s.stale.Store(true)
		return nil, err
	}
	s.history, s.tidy = history, false
	return s, nil
}

// History implements applier.Applier. The caller may set the revisions' status, which is kept in memory.
func (a *Applier) History(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
	s, err := a.stateOf(ctx, extension)
	if err != nil {
		return nil, err
	}
	return s.history, nil
}

// Obstacles returns the objects that must not be brought back, since a change waits for their deletion.
func (a *Applier) Obstacles(extension string) []v1.ObjectIdentity {
	return a.known(extension).obstacles
}

// Apply implements applier.Applier. It releases the first of the targets that passes its checks.
func (a *Applier) Apply(ctx context.Context, request applier.Request) (applier.Result, error) {
	outcome, targets := applier.Result{History: request.History}, request.Targets
	s, err := a.stateOf(ctx, request.Extension)
	if err != nil {
		return outcome, err
	}
	s.obstacles = nil
	for _, target := range targets {
		request.Targets = []revision.Target{target}
		next, problem, err := a.draft(ctx, request)
		if err == nil && next != nil && request.Withhold {
			outcome.Withheld = []string{next.revision.Annotations[v1.ChangeCauseAnnotation]}
		} else if err == nil && next != nil {
			problem, err = a.release(ctx, request.Extension, s, next)
			if problem == nil && err == nil {
				outcome.History, outcome.Created = s.history, revision.History{s.history.Newest()}
			}
		}
		outcome.Problem = cmp.Or(outcome.Problem, problem)
		if err != nil {
			return outcome, err
		}
		if problem == nil {
			break
		}
	}
	if len(outcome.History) > 0 && !request.Withhold {
		outcome.Again, err = a.Store.Sweep(ctx, request.Extension, applier.ContentRefs(outcome.History...))
	}
	return outcome, err
}

// release checks a draft and stores it. problem is why it may not be stored.
func (a *Applier) release(ctx context.Context, extension *v1.ClusterExtension, s *state, next *draft) (problem, err error) {
	rev := next.revision
	if rev.Spec.Key == s.oversized {
		return s.oversizedErr, nil
	}
	findings, err := a.Check(ctx, extension, rev, s.history.Installed())
	if err != nil {
		return nil, err
	}
	if len(findings.Faults) > 0 {
		s.obstacles = append(s.obstacles, findings.Obstacles...)
		return fmt.Errorf("%s fails its checks: %s", rev.Annotations[v1.ChangeCauseAnnotation],
			strings.Join(findings.Messages(), "\n")), nil
	}
	rev.Status.Held, rev.Status.CheckWarnings = findings.Held, findings.Warnings
	if err := a.Store.PutAll(ctx, extension, next.sources); err != nil {
		return nil, err
	}

	err = a.Releases.add(ctx, extension, rev)
	if tooLarge, ok := errors.AsType[tooLargeError](err); ok {
		s.oversized, s.oversizedErr = rev.Spec.Key, tooLarge
		return tooLarge, nil
	}
	s.stale.Store(true) // A write may land though its reply is lost.
	if err != nil {
		return nil, fmt.Errorf("writing the Helm release: %w", err)
	}
	if _, err := a.stateOf(ctx, extension); err != nil || len(s.history) == 0 {
		return nil, cmp.Or(err, errors.New("the Helm release was uninstalled as it was written"))
	}
	return nil, nil
}

// Tidy brings a release that has changed in line with what runs.
func (a *Applier) Tidy(ctx context.Context, extension *v1.ClusterExtension) error {
	s := a.known(extension.Name)
	if s.tidy || len(s.history) == 0 {
		return nil
	}
	all, err := a.Releases.listOurs(ctx, extension)
	if err == nil {
		err = a.Releases.tidy(ctx, extension, all, s.history.Newest())
	}
	if err != nil {
		return fmt.Errorf("updating the Helm release: %w", err)
	}
	s.tidy = true
	return nil
}

// Complete records that the newest release of a history has rolled out, and returns the history that is left.
func (a *Applier) Complete(
	ctx context.Context, extension *v1.ClusterExtension, history revision.History,
) (revision.History, error) {
	newest, s := history.Newest(), a.known(extension.Name)
	if newest.Annotations[v1.SucceededAnnotation] == "true" {
		return history, nil
	}
	newest.Annotations[v1.SucceededAnnotation] = "true"
	s.history, s.tidy = revision.History{newest}, false
	return s.history, a.Tidy(ctx, extension)
}

// Discard deletes the newest version of an extension's release, which must not have written anything.
func (a *Applier) Discard(ctx context.Context, extension *v1.ClusterExtension) error {
	defer a.known(extension.Name).stale.Store(true)
	all, err := a.Releases.listOurs(ctx, extension)
	live := all.live()
	if len(live) == 0 {
		return err
	}
	return a.Releases.delete(ctx, live[len(live)-1:])
}

// Remove implements applier.Applier.
func (a *Applier) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	a.states.Delete(extension.Name)
	if err := a.Releases.Remove(ctx, extension); err != nil {
		return err
	}
	_, err := a.Store.Sweep(ctx, extension, nil)
	return err
}
