package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

func printHooks(screen *terminal.Screen, hooks []rollout.HookPlan) {
	for _, hook := range hooks {
		screen.Printf(terminal.Plain, "hook: %s", hook)
	}
}

// withHookPhase adds the event whose hooks are running, if there is one, to the phases of a revision.
func withHookPhase(phases []phaseReport, r *v1.ClusterExtensionRevision) []phaseReport {
	for _, status := range r.Status.Phases {
		hooks := revision.HooksOf(r, v1.HookEvent(status.Name))
		if len(hooks) == 0 {
			continue
		}
		entry, state := phaseReport{Name: status.Name + " hooks", State: status.State}, objectReady
		for _, hook := range hooks {
			object := reportOnObject(hook.Identity, status, nil)
			if object.State == objectUnready {
				state = objectWaiting
			} else {
				object.State = state
			}
			entry.Objects = append(entry.Objects, object)
		}
		at := slices.IndexFunc(phases, func(phase phaseReport) bool { return phase.State == v1.PhaseWaiting })
		if at < 0 {
			at = len(phases)
		}
		phases = slices.Insert(phases, at, entry)
	}
	return phases
}

// hasFailedHook is true once the conditions tell of a hook that waits for a retry.
func hasFailedHook(extension *v1.ClusterExtension) bool {
	return condition.Of(extension.Status.Conditions, v1.TypeStalled).Reason == v1.ReasonHookFailed &&
		unretriedHook(extension) != nil
}

func unretriedHook(extension *v1.ClusterExtension) *v1.HookRun {
	run := revision.FailedRun(extension.Status.Hooks)
	if run == nil || extension.Annotations[v1.RetryHookAnnotation] == revision.HookAttempt(extension.Status.Hooks) {
		return nil
	}
	return run
}

// retryHook asks for the hook that has failed to run again, and follows the rollout or the uninstall.
func retryHook(cmd *cobra.Command, c *cluster, wait *waitFlags, extension *v1.ClusterExtension) error {
	failed, attempt := *revision.FailedRun(extension.Status.Hooks), revision.HookAttempt(extension.Status.Hooks)
	annotate := func() { metav1.SetMetaDataAnnotation(&extension.ObjectMeta, v1.RetryHookAnnotation, attempt) }
	if err := kube.Edit(cmd.Context(), c, extension, annotate, access.FieldOwner); err != nil {
		return err
	}
	say(cmd, "Running the %s hook %s again.", failed.Event, failed.ObjectIdentity)
	if extension.Spec.Rollout.Paused && extension.DeletionTimestamp == nil {
		return fmt.Errorf(`%s is paused, so the hook runs after "revisor resume %[1]s"`, extension.Name)
	}
	if extension.DeletionTimestamp != nil {
		return wait.watch(cmd.Context(), c, extension, newProgressView(cmd.OutOrStdout(), 0).showTeardown)
	}
	// The conditions tell of the old failure for a moment yet, and of a missed deadline until the end.
	err := wait.watch(cmd.Context(), c, extension, func(now extensionState) (bool, error) {
		return now.extension == nil || unretriedHook(now.extension) != nil ||
			condition.Of(now.extension.Status.Conditions, v1.TypeStalled).Status != metav1.ConditionTrue, nil
	})
	if err != nil {
		return err
	}
	return wait.follow(cmd, c, extension)
}
