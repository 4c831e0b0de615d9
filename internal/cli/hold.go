package cli

import (
	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func newPauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause EXTENSION",
		Short:   "Stop new revisions and all writes to an extension's objects",
		Long:    "Pause sets spec.rollout.paused. The operator keeps running, but drift is not repaired, and a proxy change waits.",
		Example: "  revisor pause argocd",
	}
	return editsRollout(cmd, &waitFlags{}, "is paused", "was paused already",
		func(rollout *v1.RolloutConfig) { rollout.Paused = true })
}

func newResumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume EXTENSION",
		Short:   "Let a paused extension go on",
		Long:    "Resume clears spec.rollout.paused. Whatever was waiting rolls out.",
		Example: "  revisor resume argocd --wait",
	}
	return editsRollout(cmd, addWaitFlags(cmd, false), "is resumed", "was not paused",
		func(rollout *v1.RolloutConfig) { rollout.Paused = false })
}

func newUnpinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpin EXTENSION",
		Short: "End a rollback, and follow the spec again",
		Long: "Unpin clears spec.rollout.pinnedRevision. If the spec still asks for the version that you left, it comes back,\n" +
			"unless it had failed. \"revisor upgrade --unpin\" changes both at once.",
		Example: "  revisor unpin argocd --wait",
	}
	return editsRollout(cmd, addWaitFlags(cmd, false), "is unpinned, and follows its spec again", "was not pinned",
		func(rollout *v1.RolloutConfig) { rollout.PinnedRevision = 0 })
}

func editsRollout(
	cmd *cobra.Command, wait *waitFlags, outcome, needless string, change func(*v1.RolloutConfig),
) *cobra.Command {
	onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		changed, err := c.Edit(cmd.Context(), state.extension,
			func(spec *v1.ClusterExtensionSpec) { change(&spec.Rollout) })
		if err != nil {
			return err
		}
		if !changed {
			outcome = needless
		}
		say(cmd, "%s %s.", state.extension.Name, outcome)
		return wait.follow(cmd, c, state.extension)
	})
	return cmd
}
