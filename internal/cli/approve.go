package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

func newApproveCommand() *cobra.Command {
	var named string
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve EXTENSION",
		Short: "Let a pending revision roll out",
		Long: `Approve sets one pending revision to Active: the one that --revision names, or else the one whose summary it shows.
If another revision has replaced that one meanwhile, nothing is approved.`,
		Example: "  revisor approve argocd\n\n  # The revision that \"revisor diff argocd\" showed\n  revisor approve argocd --revision 4 --wait",
	}
	cmd.Flags().StringVar(&named, "revision", "", "the `NUMBER` of the revision that you have reviewed")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "on a terminal, do not ask after showing the summary")
	wait, flags := addWaitFlags(cmd, false), onExtension(cmd)
	_ = cmd.RegisterFlagCompletionFunc("revision", flags.completeRevision)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		pending := state.newestIn(v1.LifecycleStatePending)
		switch {
		case cmd.Flags().Changed("revision"):
			pending, err = state.revision(named)
		case pending == nil:
			err = fmt.Errorf("no revision of %s awaits approval", args[0])
		default:
			err = review(cmd, c, state, pending, yes)
		}
		if err != nil {
			return err
		}
		if err := c.approve(cmd.Context(), state, pending); err != nil {
			return err
		}
		say(cmd, "Approved %s of %s.", labelOf(pending), args[0])
		return wait.follow(cmd, c, state.extension)
	}
	return cmd
}

func review(cmd *cobra.Command, c *cluster, state extensionState, pending *v1.ClusterExtensionRevision, yes bool) error {
	result, err := c.compare(cmd.Context(), state, state.revisions.Running(), pending)
	if err != nil {
		return fmt.Errorf("%w; to approve %s unseen, pass --revision %d", err, labelOf(pending), pending.Spec.Revision)
	}
	result.print(terminal.NewScreen(cmd.OutOrStdout()), diff.Summary)
	say(cmd, "")
	if yes {
		return nil
	}
	return confirm(cmd, "Approve "+labelOf(pending)+"?")
}

// approve activates that very revision. Its content cannot change, so its UID stands for what was shown.
func (c *cluster) approve(ctx context.Context, state extensionState, shown *v1.ClusterExtensionRevision) error {
	if shown.Spec.LifecycleState == v1.LifecycleStateActive {
		return nil
	}
	if revision.IsPending(shown) {
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/spec/lifecycleState","value":%q},`+
			`{"op":"replace","path":"/spec/lifecycleState","value":%q}]`, shown.UID, v1.LifecycleStatePending, v1.LifecycleStateActive)
		refusal := c.Patch(ctx, shown.DeepCopy(), client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(commandLineManager))
		if refusal == nil {
			return nil
		}
		var err error
		if state, err = c.read(ctx, state.extension.Name); err != nil {
			return refusal
		}
		if now := state.revisions.Number(shown.Spec.Revision); now != nil && now.UID == shown.UID && !revision.IsArchived(now) {
			if revision.IsPending(now) {
				return refusal
			}
			return nil // someone else approved it first
		}
	}
	if next := state.newestIn(v1.LifecycleStatePending); next != nil {
		return fmt.Errorf("nothing was approved: %s has been replaced by %s; see that with \"revisor diff %s\"", labelOf(shown), labelOf(next), state.extension.Name)
	}
	return fmt.Errorf("nothing was approved: %s no longer awaits approval", labelOf(shown))
}
