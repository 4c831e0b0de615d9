package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// retryPatience is how long the controller may keep failing before a command reports it. It goes on retrying after.
	retryPatience = 15 * time.Second
	// rereadInterval keeps a command going where a watch is refused or has dropped.
	rereadInterval = 2 * time.Second
)

// waitFlags say whether a command follows what it has started.
type waitFlags struct {
	wait    bool
	timeout time.Duration
	// sparesWatch keeps the time that a verification takes from counting against the timeout.
	sparesWatch bool
}

func addWaitFlags(cmd *cobra.Command, byDefault bool) *waitFlags {
	f := &waitFlags{}
	cmd.Flags().BoolVar(&f.wait, "wait", byDefault, "show progress until the end, and exit 1 on failure")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is for ever. The default counts anew after a verification")
	return f
}

// follow shows an extension's progress until it has carried out the spec in edited, or has failed to.
func (f *waitFlags) follow(cmd *cobra.Command, c *cluster, edited *v1.ClusterExtension) error {
	if !f.wait {
		return nil
	}
	c.warnIfStopped(cmd)
	f.sparesWatch = !cmd.Flags().Changed("timeout")
	known := edited.Status.LatestRevision
	view := newProgressView(cmd.OutOrStdout(), known)
	var reason string
	var since time.Time
	return f.watch(cmd.Context(), c, edited, func(state extensionState) (bool, error) {
		if state.extension == nil || state.extension.DeletionTimestamp != nil {
			return true, fmt.Errorf("%s is being uninstalled", edited.Name)
		}
		progressing := progressOf(state.extension)
		if progressing.ObservedGeneration < state.extension.Generation {
			return false, nil
		}
		if state.predatesApproval() {
			return false, nil
		}
		view.show(state, progressing)
		if progressing.Reason != reason {
			reason, since = progressing.Reason, time.Now()
		}
		over, err := judge(state, known, time.Since(since))
		if over && err == nil {
			view.finish(state)
		}
		return over, err
	})
}

// predatesApproval reports whether status is from before a revision was approved, which changes no generation.
func (s extensionState) predatesApproval() bool {
	newest := s.revisions.Live().Newest()
	reason := condition.Of(s.extension.Status.Conditions, v1.TypeUpgradeAvailable).Reason
	if reason == v1.ReasonAwaitingApproval {
		return newest != nil && s.revisions.Last(revision.AwaitsApproval) == nil
	}
	return isPacing(reason) && newest != nil && revision.IsActive(newest) && !revision.HasBegun(newest) &&
		newest.Spec.Key.BundleDigest == s.extension.Status.Change(v1.ChangeUpgrade).ID
}

// judge tells from a status that is up to date whether the wait is over, and if so whether it failed.
// known is the newest revision from before the command, and steady is how long the reason has been the same.
func judge(state extensionState, known int64, steady time.Duration) (over bool, err error) {
	name, progressing := state.extension.Name, progressOf(state.extension)
	patient := steady < retryPatience
	// A rollout that is well goes on to its end, but one that has stalled would wait for its cure until the freeze is over.
	frozen, conditions := state.extension.Status.Hold(v1.GateFreeze), state.extension.Status.Conditions
	if frozen != nil && !meta.IsStatusConditionTrue(conditions, v1.TypeReady) &&
		(progressing.Reason == v1.ReasonFrozen || meta.IsStatusConditionTrue(conditions, v1.TypeStalled)) {
		return true, fmt.Errorf("%s\nThe change is saved, and goes ahead when the freeze ends", frozen.Message)
	}
	if awaitsVerdict(state.extension) && progressing.Reason != v1.ReasonPaused && !extension.NeedsAttention(progressing) {
		return false, nil
	}
	switch progressing.Reason {
	case v1.ReasonSucceeded:
		// The old revision is archived once its objects are gone.
		pruning := len(state.revisions.Live()) > 1
		return !pruning || !patient, nil
	case v1.ReasonAwaitingApproval, v1.ReasonAwaitingWindow, v1.ReasonAwaitingTurn, v1.ReasonBundleFailed,
		v1.ReasonAwaitingAge, v1.ReasonFrozen:
		return true, nil // What was asked for has rolled out, or is for a person to approve.
	case v1.ReasonPaused:
		return true, fmt.Errorf("%s\nThe change is saved, and goes ahead after \"revisor resume %s\"",
			progressing.Message, name)
	case v1.ReasonRollingOut:
		// What the upgrade has broken may hold up the way back too, and the failure is certain either way.
		verdict, running := condition.Of(conditions, v1.TypeVerified), state.revisions.Running()
		goesBack := revision.AnnotationsOf(running).IsAutoRollback() && !revision.HasSucceeded(running)
		if !patient && goesBack && verdict.Status == metav1.ConditionFalse {
			return true, fmt.Errorf("%s\n%s", verdict.Message, progressing.Message)
		}
		return false, nil
	case v1.ReasonProgressDeadlineExceeded:
		if patient && state.extension.Spec.Rollout.OnFailure == v1.FailurePolicyRollback {
			return false, nil // the way back is about to begin, if there is one
		}
	case v1.ReasonRetrying:
		if hasFailedHook(state.extension) {
			return true, errors.New(progressing.Message)
		}
		// An older revision's verdict may be from before this command, which may be its cure.
		newest := state.revisions.Live().Newest()
		if newest != nil && preview.FailedChecks(newest) != "" && newest.Spec.Revision > known {
			return true, fmt.Errorf("%s fails its checks, and none of it was applied:\n%s\nIt goes ahead by itself once they pass", labelOf(newest), preview.FailedChecks(newest))
		}
		if patient {
			return false, nil
		}
		return true, fmt.Errorf("%s\nThe controller keeps trying; see \"revisor status %s\"", progressing.Message, name)
	}
	return true, fmt.Errorf("%s: %s", progressing.Reason, progressing.Message)
}

// gaveUp says what an extension, which is nil if it could never be read, was waiting for.
func gaveUp(when, name string, last *v1.ClusterExtension) error {
	awaited, worker := "the controller has not answered yet; is it running?", "controller"
	if last != nil && progressOf(last).ObservedGeneration == last.Generation {
		awaited = progressOf(last).Message
		if awaitsVerdict(last) {
			awaited += "; " + condition.Of(last.Status.Conditions, v1.TypeVerified).Message
		}
	}
	if last != nil && last.DeletionTimestamp != nil {
		worker = "uninstall"
	}
	return fmt.Errorf("gave up waiting%s: %s\nThe %s goes on; see \"revisor status %s\"", when, awaited, worker, name)
}

// watch calls check with fresh state after each change, until it returns true. A deleted extension comes as nil.
// It returns at once if the command does not wait.
func (f *waitFlags) watch(
	ctx context.Context, c *cluster, extension *v1.ClusterExtension, check func(extensionState) (bool, error),
) error {
	if !f.wait {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := cmp.Or(max(f.timeout, 0), math.MaxInt64)
	timer := time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	defer timer.Stop()
	var last *v1.ClusterExtension
	changed := make(chan struct{}, 1)
	go c.notify(ctx, changed, v1.ClusterExtensionKind, client.MatchingFields{"metadata.name": extension.Name})
	go c.notify(ctx, changed, v1.ClusterExtensionRevisionKind, client.MatchingLabels{v1.OwnerNameLabel: extension.Name})
	for {
		state, err := c.read(ctx, extension.Name)
		if apierrors.IsNotFound(err) || err == nil && state.extension.UID != extension.UID {
			state, err = extensionState{}, nil
		}
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return err
		}
		if err == nil {
			last = state.extension
			if over, failure := check(state); over {
				return failure
			}
			if f.sparesWatch && state.isInWatch(time.Now()) {
				timer.Reset(timeout)
			}
		}
		select {
		case <-changed:
		case <-time.After(rereadInterval):
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
				return gaveUp(" after "+f.timeout.String(), extension.Name, last)
			}
			return gaveUp("", extension.Name, last)
		}
	}
}

func (c *cluster) notify(ctx context.Context, changed chan<- struct{}, kind string, selector client.ListOption) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1.GroupVersion.WithKind(kind + "List"))
	watcher, err := c.Watch(ctx, list, selector)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for range watcher.ResultChan() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
