package cli

import (
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

func newRetryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry EXTENSION",
		Short: "Try a bundle, config or hook that has failed again",
		Long: `A rollout that failed is not tried again by itself. Retry lets it go once more, with the config that the spec has now.
It waits for no window or wave, but it does for an approval and for the end of a freeze.
If a chart's hook has failed, that runs again, and those that have succeeded do not.
What runs and has failed its verification is watched again, and judged by what was healthy before it.`,
		Example: "  revisor retry argocd",
	}
	wait := addWaitFlags(cmd, true)
	onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		if revision.FailedRun(state.extension.Status.Hooks) != nil &&
			(state.extension.DeletionTimestamp != nil || state.extension.Status.Hold(v1.GateFailure) == nil) {
			return retryHook(cmd, c, wait, state.extension)
		}
		failures, retried, err := extension.Retry(state.extension)
		if err != nil {
			return err
		}
		annotate := func() {
			metav1.SetMetaDataAnnotation(&state.extension.ObjectMeta, v1.FailuresAnnotation,
				extension.EncodeFailures(failures))
		}
		if err := kube.Edit(cmd.Context(), c, state.extension, annotate, access.FieldOwner); err != nil {
			return err
		}
		say(cmd, "Trying %s of %s again.", retried.Version, state.extension.Name)
		// An annotation changes no generation, so only the end of the hold shows that the controller has seen it.
		err = wait.watch(cmd.Context(), c, state.extension, func(now extensionState) (bool, error) {
			return now.extension == nil || now.extension.Status.LatestRevision > state.extension.Status.LatestRevision ||
				now.extension.Status.Hold(v1.GateFailure) == nil &&
					(retried.Revision == 0 || now.extension.Status.Hold(v1.GateFreeze) != nil && retried.RolledBack), nil
		})
		if err != nil {
			return err
		}
		return wait.follow(cmd, c, state.extension)
	})
	return cmd
}
