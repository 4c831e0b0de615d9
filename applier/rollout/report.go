package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// State is how a revision's objects are, from best to worst.
type State int

const (
	// Complete means that every phase is.
	Complete State = iota + 1
	// Progressing waits for an object to become ready.
	Progressing
	// Retrying has met an error that may pass.
	Retrying
	// Stalled has an object that waiting will hardly help: its pods are refused or fail, or it has given up.
	Stalled
	// Refused has an object that cannot be written.
	Refused
	// HookFailed has a hook that does not run again unless somebody asks.
	HookFailed
)

// Report is how far the cluster matches a revision.
type Report struct {
	State  State
	Phases []v1.PhaseStatus
	// Down is the workloads and APIs that the pass has reached, and that serve nothing.
	Down []v1.ObjectIdentity
	// Leftovers are the objects that the revision lacks and that are not gone yet.
	Leftovers []v1.ObjectStatus
	// Repairs says how each repaired object had drifted.
	Repairs  []v1.ObjectStatus
	Warnings []string
	// ObstacleGone is true when the user has deleted an object that blocked a newer revision.
	ObstacleGone bool
	// Retry is true when no watch will say that things have changed.
	Retry bool
}

func (p *pass) noteHealth(status *v1.PhaseStatus, it *item, result syncResult) {
	state, health := Progressing, result.health
	switch {
	case result.skipped:
		status.Skipped = append(status.Skipped, it.identity)
		p.report.Retry = p.report.Retry || p.inventory.IsImminent(it.id.Kind)
		p.warn("%s is skipped until the cluster serves %s", it.identity, it.identity.APIVersion)
		return
	case result.err != nil:
		state, health = Refused, inventory.Unready(explain(it.identity, result.err))
		if kube.IsTransient(result.err) {
			state = Retrying
		}
		if kube.IsFight(result.err) && p.wanted.isManifests {
			health.Message += "; if that is as it should be, name the field in spec.config.inline.leaveFields"
		}
		isDown := result.object == nil || result.object.Health.Readiness == inventory.Down
		if it.isWorkload() && isDown && !errors.As(result.err, new(collisionError)) {
			health.Readiness = inventory.Down
		}
		p.report.Retry = true
		for _, namespace := range p.wanted.ofKind(kube.Namespace) {
			namespace.borrowed = false // It may be what has gone.
		}
	case health.Readiness == inventory.Ready, health.Readiness == inventory.Updating && p.mode != rollingOut:
		return // Pods that someone else replaces later, with rollout restart say, are no news.
	case health.Stalled:
		state = Stalled
	}
	p.report.State = max(p.report.State, state)
	status.Unready = append(status.Unready, v1.ObjectStatus{ObjectIdentity: it.identity, Message: health.Message})
	if health.Readiness == inventory.Down && !slices.ContainsFunc(p.standIns(it.id), isServing) {
		p.report.Down = append(p.report.Down, it.identity)
	}
}

func (p *pass) noteWarnings(it *item, result syncResult) {
	p.noteRepair(it, result)
	p.report.Retry = p.report.Retry || result.kept != "" || result.step.Reason != ""
	if result.kept != "" {
		p.warn("%s: %s", it.identity, result.kept)
	}
	if result.step.Warning != "" {
		p.warn("%s", result.step.Warning)
	}
	if result.object != nil {
		p.report.Warnings = append(p.report.Warnings, p.warningsOf(result.object)...)
	} else if result.err == nil && contains(p.obstacles, it.id) {
		p.report.ObstacleGone = true
	}
}

func (p *pass) noteRepair(it *item, result syncResult) {
	if result.drift != "" {
		p.report.Repairs = append(p.report.Repairs, v1.ObjectStatus{ObjectIdentity: it.identity, Message: result.drift})
	}
}

func (p *pass) warn(format string, args ...any) {
	p.report.Warnings = append(p.report.Warnings, fmt.Sprintf(format, args...))
}

// Explain adds to each unready workload of a report the reason that its pods give, which may make it Stalled.
func (e *Engine) Explain(ctx context.Context, report *Report) {
	for _, phase := range report.Phases {
		for i, unready := range phase.Unready {
			workload := e.inventory.Get(inventory.IDOf(unready.ObjectIdentity))
			if workload == nil || workload.IsHook() || len(workload.PodLabels) == 0 {
				continue
			}
			report.Retry = true
			pods, _ := e.inventory.Pods(ctx, workload) // The replica counts stand without them.
			reason := inventory.WhyUnready(pods)
			if text := cmp.Or(e.inventory.PodRefusal(ctx, workload), reason.Text); text != "" {
				phase.Unready[i].Message += ": " + text
			}
			if pod := e.inventory.BlockingPod(ctx, workload, pods); pod != "" && reason.Severity == inventory.Failing {
				phase.Unready[i].Message += "; delete the pod " + pod + ", since a StatefulSet replaces none that is not ready"
			}
			if workload.Kind == kube.Job { // It tries again after a pod has run and failed, and says when it gives up.
				reason = inventory.WhyUnready(filter(pods, func(pod corev1.Pod) bool {
					return pod.Status.Phase == corev1.PodPending
				}))
			}
			if reason.Severity == inventory.Failing {
				report.State = max(report.State, Stalled)
			}
		}
	}
}

// driftOf says what a write would put right if it were a repair. existing is nil for an object that has gone.
func driftOf(existing *inventory.Object, manifest *unstructured.Unstructured) string {
	if existing == nil {
		return "it was deleted"
	}
	switch paths := existing.Fields.Missing(manifest); {
	case existing.Fields == nil:
		return "" // It has been restored from a backup, or is being adopted.
	case len(paths) == 0:
		return "another manifest had been applied"
	case existing.LastWriter == "":
		return guard.ListKeys(paths) + " had been removed"
	default:
		return fmt.Sprintf("%s had been changed, last by %q", guard.ListKeys(paths), existing.LastWriter)
	}
}

// warningsOf says what is amiss with an object, where no repair puts that right.
func (e *Engine) warningsOf(object *inventory.Object) (warnings []string) {
	if object.Health.Warning != "" {
		warnings = append(warnings, fmt.Sprintf("%s: %s", object.Identity(), object.Health.Warning))
	}
	if object.Additions != "" && object.Kind != kube.Job { // An adopted Job keeps the fields of whoever created it.
		warnings = append(warnings, fmt.Sprintf("%s: %s, which no revision has; undo that, or put it in spec.config",
			object.Identity(), object.Additions))
	}
	if keys := guard.KeptKeys(object.Marks); len(keys) > 0 {
		warnings = append(warnings, describeKeptKeys(object.Identity(), keys))
	}
	if object.Kind != kube.Service {
		return warnings
	}
	if targets := e.inventory.ForeignTargets(object); len(targets) > 0 {
		first := slices.MinFunc(targets, inRolloutOrder)
		warnings = append(warnings, fmt.Sprintf("%s also selects the pods of %s, which belongs to extension %q; "+
			"give each extension its own namespace", object.Identity(), first.Identity(), first.Owner))
	}
	return warnings
}

func describeKeptKeys(object v1.ObjectIdentity, keys []string) string {
	return fmt.Sprintf("%s: what others have stored under %s stays in place of the revision's value; "+
		"to take that, remove the key from the object", object, guard.ListKeys(keys))
}
