package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

func newApproveCommand() *cobra.Command {
	var named string
	var yes bool
	cmd := &cobra.Command{
		Use:   "approve EXTENSION",
		Short: "Let an upgrade that waits roll out",
		Long: `Approve sets one pending revision to Active: the one that --revision names, or else the one whose summary it shows.
If another revision has replaced that one meanwhile, nothing is approved.

For an upgrade that a ClusterRolloutPolicy holds, it sets spec.rollout.approvedVersion, and that upgrade goes at once.`,
		Example: "  revisor approve argocd\n\n  # The revision that \"revisor diff argocd\" showed\n  revisor approve argocd --revision 4 --wait",
	}
	cmd.Flags().StringVar(&named, "revision", "", "the `NUMBER` of the revision that you have reviewed")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "on a terminal, do not ask after showing the summary")
	wait, registries := addWaitFlags(cmd, false), addRegistryFlags(cmd)
	flags := onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		env, err := registries.follow(cmd, c).previews(cmd, c)
		if err != nil {
			return err
		}
		pending := state.newestIn(v1.LifecycleStatePending)
		switch {
		case cmd.Flags().Changed("revision"):
			if pending, err = state.revision(named); err == nil && revision.IsPending(pending) {
				printWarnings(cmd, c.unmet(cmd.Context(), state, pending))
			}
		case state.isPaced():
			if err := approvePaced(cmd, c, state, env, yes); err != nil {
				return err
			}
			return wait.follow(cmd, c, state.extension)
		case pending == nil:
			err = fmt.Errorf("no revision of %s awaits approval", state.extension.Name)
		default:
			err = review(cmd, env, state, pending, yes)
		}
		if err != nil {
			return err
		}
		if err := env.VerifyRevision(cmd.Context(), state.extension, state.revisions, pending); err != nil {
			return fmt.Errorf("nothing was approved: %w", err)
		}
		if err := c.approve(cmd.Context(), state, pending); err != nil {
			return err
		}
		say(cmd, "Approved %s of %s.", labelOf(pending), state.extension.Name)
		return wait.follow(cmd, c, state.extension)
	})
	_ = cmd.RegisterFlagCompletionFunc("revision", flags.completeRevision)
	return cmd
}

func review(cmd *cobra.Command, env preview.Env, state extensionState, pending *v1.ClusterExtensionRevision, yes bool) error {
	result, err := preview.Diff(cmd.Context(), env, state.extension, state.revisions, state.revisions.Running(), pending)
	if err != nil {
		return fmt.Errorf("%w; to approve %s unseen, pass --revision %d", err, labelOf(pending), pending.Spec.Revision)
	}
	return ask(cmd, result, yes)
}

// approvePaced approves the bundle that it shows, which has no revision yet.
func approvePaced(cmd *cobra.Command, c *cluster, state extensionState, env preview.Env, yes bool) error {
	result, err := preview.RunPaced(cmd.Context(), env, state.extension, state.revisions)
	if err != nil {
		return fmt.Errorf("%w; to approve it unseen, set spec.rollout.approvedVersion: %s", err,
			state.extension.Status.Change(v1.ChangeUpgrade).ID)
	}
	if err := ask(cmd, result, yes); err != nil {
		return err
	}
	approved := result.To.Version
	if digest := revision.DigestOf(result.To.Image); state.extension.Spec.Source.Catalog == nil || revision.VersionReused(digest, approved, state.revisions) {
		approved = digest // A tag can move, and keep its version.
	}
	if _, err := c.Edit(cmd.Context(), state.extension, func(spec *v1.ClusterExtensionSpec) { spec.Rollout.ApprovedVersion = approved }); err != nil {
		return err
	}
	say(cmd, "Approved %s of %s.", &result.To, state.extension.Name)
	return nil
}

func ask(cmd *cobra.Command, result preview.Result, yes bool) error {
	printResult(result, terminal.NewScreen(cmd.OutOrStdout()), diff.Summary)
	say(cmd, "")
	if yes {
		return nil
	}
	return confirm(cmd, "Approve "+result.To.String()+"?")
}

// approve activates that very revision. Its content cannot change, so its UID stands for what was shown.
func (c *cluster) approve(ctx context.Context, state extensionState, shown *v1.ClusterExtensionRevision) error {
	if shown.Spec.LifecycleState == v1.LifecycleStateActive {
		return nil
	}
	if revision.IsPending(shown) {
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/spec/lifecycleState","value":%q},`+
			`{"op":"replace","path":"/spec/lifecycleState","value":%q}]`, shown.UID, v1.LifecycleStatePending, v1.LifecycleStateActive)
		refusal := c.Patch(ctx, shown.DeepCopy(), client.RawPatch(types.JSONPatchType, patch), access.FieldOwner)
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
		return fmt.Errorf("nothing was approved: %s has been replaced by %s; see that with \"revisor diff %s\"",
			labelOf(shown), labelOf(next), state.extension.Name)
	}
	return fmt.Errorf("nothing was approved: %s no longer awaits approval", labelOf(shown))
}
