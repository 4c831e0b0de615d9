// Package helm is the Applier that records each render as a Helm release, and has Helm write its objects.
//
// A release stands in a history as a revision that exists only in memory. The checks, probes,
// drift repair and deletions that revisions have therefore serve releases too.
package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

// Options configure an Applier.
type Options struct {
	Config   *rest.Config
	Releases *Releases
	Writer   *rollout.Writer
	// Store holds each release's bundle and config, which would leave it little room for its manifest.
	Store *applier.Store
	// Check is rollout.Engine's CheckUpgrade.
	Check func(ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) (rollout.Findings, error)
}

// Applier implements applier.Applier. Its caller must enforce the running revision after each Apply, and then call Complete.
type Applier struct {
	options Options
	// states holds a *state for each extension.
	states sync.Map
}

// state spares an idle extension all requests. Losing it costs only those.
type state struct {
	extension types.UID
	// history is the installed release, then the newest one if that is another.
	history revision.History
	// obstacles are the objects that the last failed check told the user to delete.
	obstacles []v1.ObjectIdentity
	// oversized is the render that did not fit in a release, and why.
	oversized    v1.RevisionKey
	oversizedErr error
}

// New returns an Applier.
func New(options Options) *Applier {
	kube.ManagedFieldsManager = v1.FieldManager // Helm has only this global, and would use the binary's name.
	return &Applier{options: options}
}

func (a *Applier) known(extension string) *state {
	value, _ := a.states.Load(extension)
	s, _ := value.(*state)
	return s
}

func (a *Applier) stateOf(ctx context.Context, extension *v1.ClusterExtension) (*state, error) {
	if s := a.known(extension.Name); s != nil && s.extension == extension.UID {
		return s, nil
	}
	history, err := a.options.Releases.Load(ctx, extension)
	if err == nil && len(history) > 0 {
		err = a.options.Releases.adopt(ctx, extension)
	}
	if err != nil {
		return nil, err
	}
	loaded := &state{extension: extension.UID, history: history}
	a.states.Store(extension.Name, loaded)
	return loaded, nil
}

// Forget drops what is remembered of an extension, so that its releases are read again.
func (a *Applier) Forget(extension string) { a.states.Delete(extension) }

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
	return cmp.Or(a.known(extension), &state{}).obstacles
}

// Apply implements applier.Applier, for a request that has Orders. It releases the first of their contents that passes its checks.
func (a *Applier) Apply(ctx context.Context, request applier.Request) (applier.Outcome, error) {
	outcome, orders := applier.Outcome{History: request.History}, request.Orders
	s, err := a.stateOf(ctx, request.Extension)
	if err != nil {
		return outcome, err
	}
	s.obstacles = nil
	contents := orders.Fallbacks
	if orders.Wanted != nil {
		contents = slices.Insert(slices.Clone(contents), 0, *orders.Wanted)
	}
	for _, content := range slices.Compact(slices.Clone(contents)) {
		request.Orders = &applier.Orders{Aim: revision.Aim{Wanted: &content}}
		next, problem, err := a.draft(ctx, request)
		if err == nil && next != nil && orders.Withhold {
			outcome.Withheld = []string{next.revision.Annotations[v1.ChangeCauseAnnotation]}
		} else if err == nil && next != nil {
			if problem, err = a.release(ctx, request.Extension, s, next); problem == nil && err == nil {
				outcome.History, outcome.Created = s.history, revision.History{s.history.Newest()}
			}
		}
		if outcome.Problem = cmp.Or(outcome.Problem, problem); err != nil {
			return outcome, err
		} else if problem == nil {
			break
		}
	}
	if len(outcome.History) > 0 && !orders.Withhold {
		outcome.Again, err = a.options.Store.Sweep(ctx, request.Extension, sourcesOf(outcome.History))
	}
	return outcome, err
}

// release checks a draft and deploys it. problem is why it was not, with nothing written to its objects.
func (a *Applier) release(ctx context.Context, extension *v1.ClusterExtension, s *state, next *draft) (problem, err error) {
	rev := next.revision
	if rev.Spec.Key == s.oversized {
		return s.oversizedErr, nil
	}
	findings, err := a.options.Check(ctx, extension, rev, s.history.Installed())
	if err != nil {
		return nil, err
	}
	if len(findings.Faults) > 0 {
		s.obstacles = append(s.obstacles, findings.Obstacles...)
		return fmt.Errorf("%s fails its checks: %s", rev.Annotations[v1.ChangeCauseAnnotation], strings.Join(findings.Messages(), "\n")), nil
	}
	rev.Status.Held, rev.Status.CheckWarnings = findings.Held, findings.Warnings
	if err := a.keep(ctx, extension, next.sources); err != nil {
		return nil, err
	}

	failure := a.deploy(ctx, extension, rev)
	if tooLarge, ok := errors.AsType[tooLargeError](failure); ok {
		s.oversized, s.oversizedErr = rev.Spec.Key, tooLarge
		return tooLarge, nil
	}
	history, err := a.options.Releases.Load(ctx, extension)
	if err != nil {
		a.Forget(extension.Name)
		return nil, err
	}
	// Once the release is stored it runs, even if Helm failed halfway: enforcing it writes the rest, or says why it cannot.
	stored := len(history) > 0 && (len(s.history) == 0 || history.Newest().UID != s.history.Newest().UID)
	if installed := s.history.Installed(); installed != nil && len(history) > 1 && history[0].Name == installed.Name {
		history[0] = installed
	}
	s.history = history
	if !stored {
		return nil, fmt.Errorf("writing the Helm release: %w", cmp.Or(failure, errors.New("it was deleted at once")))
	}
	return nil, nil
}

func (a *Applier) keep(ctx context.Context, extension *v1.ClusterExtension, sources [][]byte) error {
	for _, content := range sources {
		if _, err := a.options.Store.Put(ctx, extension, content); err != nil {
			return err
		}
	}
	return nil
}

func sourcesOf(history revision.History) []v1.ContentRef {
	var refs []v1.ContentRef
	for _, rev := range history {
		refs = append(refs, rev.Spec.Source.Bundle, rev.Spec.Source.Config)
	}
	return slices.DeleteFunc(refs, func(ref v1.ContentRef) bool { return ref.Name == "" })
}

// Complete records that the newest release of a history has rolled out, and returns the history that is left.
func (a *Applier) Complete(ctx context.Context, extension *v1.ClusterExtension, history revision.History) (revision.History, error) {
	newest := history.Newest()
	if newest.Annotations[v1.SucceededAnnotation] == "true" {
		return history, nil
	}
	if err := a.options.Releases.complete(ctx, extension, newest.Spec.Revision); err != nil {
		a.Forget(extension.Name)
		return history, fmt.Errorf("updating the Helm release: %w", err)
	}
	newest.Annotations[v1.SucceededAnnotation] = "true"
	if s := a.known(extension.Name); s != nil {
		s.history = revision.History{newest}
	}
	return revision.History{newest}, nil
}

// Remove implements applier.Applier.
func (a *Applier) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	a.Forget(extension.Name)
	if err := a.options.Releases.Remove(ctx, extension); err != nil {
		return err
	}
	_, err := a.options.Store.Sweep(ctx, extension, nil)
	return err
}
