package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history EXTENSION",
		Short:   "List an extension's revisions, and why each was made",
		Example: "  revisor history argocd\n\n  # With each revision's key\n  revisor history argocd -o wide",
	}
	format, flags := addDataFormat(cmd, asWide), onExtension(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		if format.structured() {
			for _, r := range state.revisions {
				r.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind))
			}
			return format.print(cmd.OutOrStdout(), listOf(state.revisions))
		}
		if len(state.revisions) == 0 {
			cmd.PrintErrf("%s has no revision yet; \"revisor status %[1]s\" says why.\n", args[0])
			return nil
		}
		rows := [][]string{{"REVISION", "VERSION", "STATE", "RESULT", "AGE", "CAUSE", "BUNDLE", "PROXY", "CONFIG"}}
		for _, r := range state.revisions {
			rows = append(rows, []string{
				strconv.FormatInt(r.Spec.Revision, 10), revision.Version(r), string(r.Spec.LifecycleState), resultOf(r), ageOf(r.CreationTimestamp),
				causeOf(r), r.Spec.Key.BundleDigest, r.Spec.Key.ProxyHash, r.Spec.Key.ConfigHash,
			})
		}
		return format.printTable(cmd.OutOrStdout(), rows, 6)
	}
	return cmd
}

// resultOf says in a word how far a revision came.
func resultOf(r *v1.ClusterExtensionRevision) string {
	switch {
	case revision.HasSucceeded(r):
		return v1.ReasonSucceeded
	case failedChecks(r) != "":
		return v1.ReasonChecksFailed
	case r.Spec.LifecycleState == v1.LifecycleStatePending:
		return v1.ReasonAwaitingApproval
	case r.Spec.LifecycleState == v1.LifecycleStateArchived:
		return "Superseded"
	}
	return condition.Of(r.Status.Conditions, v1.TypeProgressing).Reason
}
