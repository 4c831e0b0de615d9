package controller

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/revision"
)

// An ApplierName says how renders are recorded. It can be a flag's value.
type ApplierName string

// The appliers.
const (
	Revisions ApplierName = "revisions"
	Helm      ApplierName = "helm"
)

func (n *ApplierName) String() string { return string(*n) }

// Type names the value in a command's help.
func (n *ApplierName) Type() string { return "applier" }

// Set takes an applier's name.
func (n *ApplierName) Set(name string) error {
	if ApplierName(name) != Revisions && ApplierName(name) != Helm {
		return errors.New("use revisions or helm")
	}
	*n = ApplierName(name)
	return nil
}

// chooseApplier gives the controllers Helm, or else has them move what they find under Helm to revisions.
func chooseApplier(record *recordReconciler, enforce *rolloutReconciler, clients clients, store *applier.Store, options Options) error {
	releases, err := helm.NewReleases(clients.config, clients.direct, options.SystemNamespace)
	if err != nil {
		return err
	}
	record.revisions = enforce.revisions
	record.mover = migrate.Mover{Client: clients.direct, WriterFor: clients.writerFor, OLMNamespace: options.OLMNamespace, CertProvider: options.CertProvider}
	if options.Applier != Helm {
		record.mover.Releases = releases
		return nil
	}
	record.applier = &helmApplier{
		releases: helm.New(helm.Options{Config: clients.config, Releases: releases, Store: store, Check: enforce.engine.Check}),
		recorder: record.applier, revisions: enforce.revisions, engine: enforce.engine, events: record.events,
	}
	turns := keymutex.NewHashed(64 * workers)
	record.turns, enforce.turns, enforce.releases = turns, turns, releases
	return nil
}

// helmApplier is the Applier of --applier=helm. A release has no status to write, so it does the rollout controller's
// enforcing too, and keeps the verdict in memory. An extension that has revisions keeps them: leaving would lose its way back.
type helmApplier struct {
	releases  *helm.Applier
	recorder  applier.Applier
	revisions applier.Lister
	engine    *rollout.Engine
	events    eventWriter
	retry     perExtension[backoff]
	// began is when the work on a release began, until it has rolled out.
	began perExtension[time.Time]
}

func (h *helmApplier) hasRevisions(ctx context.Context, extension *v1.ClusterExtension) (bool, error) {
	history, err := h.revisions(ctx, extension.Name)
	return len(history) > 0, err
}

func (h *helmApplier) History(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error) {
	if has, err := h.hasRevisions(ctx, extension); has || err != nil {
		return h.recorder.History(ctx, extension)
	}
	return h.releases.History(ctx, extension)
}

func (h *helmApplier) Apply(ctx context.Context, request applier.Request) (applier.Outcome, error) {
	if newest := request.History.Newest(); newest != nil && !helm.IsRelease(newest) {
		return h.recorder.Apply(ctx, request)
	}
	began := time.Now()
	outcome, err := h.releases.Apply(ctx, request)
	if len(outcome.Created) > 0 {
		*h.began.of(request.Extension.Name) = began
	}
	// What runs is kept in repair even when the next release cannot be made.
	return outcome, errors.Join(err, h.enforce(ctx, request.Extension, &outcome))
}

func (h *helmApplier) enforce(ctx context.Context, extension *v1.ClusterExtension, outcome *applier.Outcome) error {
	running := outcome.History.Running()
	if running == nil {
		return nil
	}
	if extension.Spec.Rollout.Paused {
		if !revision.HasSucceeded(running) {
			running.Status = pausedStatus(running)
		}
		return h.inspect(ctx, extension, outcome.History.Installed())
	}
	report, err := h.engine.Enforce(ctx, extension, running, h.releases.Obstacles(extension.Name))
	if err != nil {
		return err
	}
	h.engine.Explain(ctx, &report)
	if running.Spec.ProgressDeadlineMinutes != extension.Spec.ProgressDeadlineMinutes {
		running.Spec.ProgressDeadlineMinutes = extension.Spec.ProgressDeadlineMinutes
		running.Generation++
	}
	running.Status = enforcedStatus(running, report, time.Now())

	if retry := h.retry.of(extension.Name); report.Retry || report.ObstacleGone {
		outcome.Again = soonest(outcome.Again, retry.next())
	} else {
		h.retry.forget(extension.Name)
	}
	outcome.Again = soonest(outcome.Again, time.Until(deadlineOf(running)))
	if report.Complete {
		if began := *h.began.of(extension.Name); !began.IsZero() {
			metrics.RolledOut(running, time.Since(began))
		}
		h.began.forget(extension.Name)
		outcome.History, err = h.releases.Complete(ctx, extension, outcome.History)
	} else if installed := outcome.History.Installed(); installed != running {
		err = h.inspect(ctx, extension, installed)
	}
	if len(report.Repaired) > 0 {
		metrics.Repaired(extension.Name, report.Repaired)
		h.events.warning(extension, nil, "DriftRepaired", "Repaired %s", strings.Join(linesOf(report.Repaired), ", "))
		// Releases are not watched, and this is how `helm uninstall` or `helm rollback` shows.
		h.releases.Forget(extension.Name)
		outcome.Again = soonest(outcome.Again, fastestRetry)
	}
	return err
}

func (h *helmApplier) inspect(ctx context.Context, extension *v1.ClusterExtension, installed *v1.ClusterExtensionRevision) error {
	if installed == nil {
		return nil
	}
	report, err := h.engine.Inspect(ctx, extension, installed)
	if err == nil {
		installed.Status = inspectedStatus(installed, report)
	}
	return err
}

func (h *helmApplier) Remove(ctx context.Context, extension *v1.ClusterExtension) error {
	h.retry.forget(extension.Name)
	h.began.forget(extension.Name)
	return errors.Join(h.releases.Remove(ctx, extension), h.recorder.Remove(ctx, extension))
}

// takingTurns keeps the two controllers from working on one extension at once. They need to only when
// both use the engine, and a release must not be written behind a teardown. Without turns it changes nothing.
func takingTurns(turns keymutex.KeyMutex, next reconcile.Reconciler) reconcile.Reconciler {
	if turns == nil {
		return next
	}
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		turns.LockKey(request.Name)
		defer turns.UnlockKey(request.Name) //nolint:errcheck // It is always nil.
		return next.Reconcile(ctx, request)
	})
}
