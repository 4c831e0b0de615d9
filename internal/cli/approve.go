package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

type approveOptions struct {
	named, reason string
	yes, inWindow bool

	registries *registryFlags
	wait       *waitFlags
}

func newApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve EXTENSION",
		Short: "Let an upgrade that waits roll out",
		Long: `Approve sets one pending revision to Active: the one that --revision names, or else the one whose summary it shows.
If another revision has replaced that one meanwhile, nothing is approved.

For an upgrade that a ClusterRolloutPolicy holds, it sets spec.rollout.approvedVersion, and that upgrade goes at once.
No approval leads through a freeze. "revisor history" shows who approved, when, why, and the risks that were accepted.`,
		Example: `  revisor approve argocd --reason CHG-1042

  # The revision that "revisor diff argocd" showed
  revisor approve argocd --revision 4 --wait

  # Approve now, and roll out when the policies allow
  revisor approve argocd --in-window`,
	}
	o := &approveOptions{wait: addWaitFlags(cmd, false), registries: addRegistryFlags(cmd)}
	cmd.Flags().StringVar(&o.named, "revision", "", "the `NUMBER` of the revision that you have reviewed")
	cmd.Flags().StringVar(&o.reason, "reason", "", "a `TEXT` for the record, such as a ticket; every viewer can read it")
	cmd.Flags().BoolVar(&o.inWindow, "in-window", false, "wait for the policies' minAge, window, wave and soak all the same")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "on a terminal, do not ask after showing the summary")
	flags := onExtension(cmd, o.run)
	_ = cmd.RegisterFlagCompletionFunc("revision",
		func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			return flags.completeRevisionIf(cmd, args, prefix, revision.IsPending)
		})
	return cmd
}

func (o *approveOptions) run(cmd *cobra.Command, c *cluster, state extensionState) error {
	if length := utf8.RuneCountInString(o.reason); length > v1.MaxApprovalReason {
		return fmt.Errorf("--reason has %d characters, and may have %d; name a ticket instead", length, v1.MaxApprovalReason)
	}
	env, err := o.registries.follow(cmd, c).previews(cmd, c)
	if err != nil {
		return err
	}
	frozen := state.extension.Status.Hold(v1.GateFreeze)
	switch pending := state.newestIn(v1.LifecycleStatePending); {
	case pending != nil || o.named != "":
		err = o.approveRevision(cmd, c, state, env, pending)
	case state.isPaced():
		err = o.approvePaced(cmd, c, state, env)
	case frozen != nil:
		err = fmt.Errorf("no revision of %s awaits approval, and none would help: %s", state.extension.Name, frozen.Message)
	default:
		err = fmt.Errorf("no revision of %s awaits approval", state.extension.Name)
	}
	if err != nil {
		return err
	}
	if frozen != nil && !o.wait.wait {
		say(cmd, "waiting: %s", frozen.Message)
	}
	return o.wait.follow(cmd, c, state.extension)
}

// approveRevision approves the revision that --revision names, or else the pending one, which it shows.
func (o *approveOptions) approveRevision(
	cmd *cobra.Command, c *cluster, state extensionState, env preview.Env, pending *v1.ClusterExtensionRevision,
) (err error) {
	ctx, risks := cmd.Context(), state.extension.Status.Risks
	if o.named == "" {
		risks, err = review(cmd, env, state, pending, o.yes)
	} else if pending, err = state.revision(o.named); err == nil && revision.IsPending(pending) {
		printWarnings(cmd, c.unmet(ctx, state, pending))
	}
	if err != nil {
		return err
	}
	if err := env.VerifyRevision(ctx, state.extension, state.revisions, pending); err != nil {
		return fmt.Errorf("nothing was approved: %w", err)
	}
	if own := revision.OwnApprovals(pending); len(own) > 0 && !revision.IsArchived(pending) {
		last := own[len(own)-1]
		if isSooner := last.InWindow && !o.inWindow; !isSooner || !revision.IsPending(pending) {
			say(cmd, "Nothing to record: %s was %s", labelOf(pending), describeApproval(last, ""))
			return nil
		}
		risks = last.Risks // Status has them only until the first approval.
	}
	record, err := o.record(ctx, c, risks)
	if err == nil {
		err = c.approve(ctx, state, pending, record)
	}
	if err == nil {
		o.sayApproved(cmd, labelOf(pending), state)
	}
	return err
}

func review(
	cmd *cobra.Command, env preview.Env, state extensionState, pending *v1.ClusterExtensionRevision, yes bool,
) ([]v1.Risk, error) {
	result, err := preview.Diff(cmd.Context(), env, state.extension, state.revisions, state.revisions.Running(), pending)
	if err != nil {
		return nil, fmt.Errorf("%w; to approve %s unseen, pass --revision %d", err, labelOf(pending), pending.Spec.Revision)
	}
	return result.Risks, ask(cmd, result, yes)
}

// approvePaced approves the bundle that it shows, which has no revision yet.
func (o *approveOptions) approvePaced(cmd *cobra.Command, c *cluster, state extensionState, env preview.Env) error {
	result, err := preview.RunPaced(cmd.Context(), env, state.extension, state.revisions)
	if err != nil {
		return fmt.Errorf("%w; to approve it unseen, set spec.rollout.approvedVersion: %s", err,
			state.extension.Status.Change(v1.ChangeUpgrade).ID)
	}
	if err := ask(cmd, result, o.yes); err != nil {
		return err
	}
	approved, rollout := result.To.Version, state.extension.Spec.Rollout
	digest := revision.DigestOf(result.To.Image)
	if state.extension.Spec.Source.Catalog == nil || revision.VersionReused(digest, approved, state.revisions) {
		approved = digest // A tag can move, and keep its version.
	}
	if old := rollout.ApprovalRecord; o.inWindow && old != nil && rollout.ApprovedVersion == approved &&
		old.ApprovedVersion == approved {
		say(cmd, "Nothing to record: %s was %s", &result.To, describeApproval(old.ApprovalRecord, ""))
		return nil
	}
	record, err := o.record(cmd.Context(), c, result.Risks)
	if err != nil {
		return err
	}
	record.ApprovedVersion = approved
	if old := rollout.ApprovalRecord; old != nil && old.ApprovedVersion == approved {
		// The spec has room for one record.
		record.Reason = condition.Clip(strings.TrimPrefix(
			record.Reason+"; before that, "+describeApproval(old.ApprovalRecord, ""), "; "), v1.MaxApprovalReason)
	}
	if _, err := c.Edit(cmd.Context(), state.extension, func(spec *v1.ClusterExtensionSpec) {
		spec.Rollout.ApprovedVersion = approved
		spec.Rollout.ApprovalRecord = &v1.VersionApproval{ApprovalRecord: record, ExtensionUID: string(state.extension.UID)}
	}); err != nil {
		return err
	}
	o.sayApproved(cmd, result.To.String(), state)
	return nil
}

func (o *approveOptions) sayApproved(cmd *cobra.Command, what string, state extensionState) {
	say(cmd, "Approved %s of %s.", what, state.extension.Name)
	if o.inWindow {
		say(cmd, "It goes when its policies allow, or at once if it has none.")
	}
}

// record asks the API server who the user is, since only it knows what a token or --as stands for.
func (o *approveOptions) record(ctx context.Context, c *cluster, risks []v1.Risk) (v1.ApprovalRecord, error) {
	var self authenticationv1.SelfSubjectReview
	if err := c.Create(ctx, &self); err != nil {
		return v1.ApprovalRecord{}, fmt.Errorf("nothing was approved: asking for your user name: %w", err)
	}
	return v1.ApprovalRecord{
		User: self.Status.UserInfo.Username, Time: metav1.Now(), Reason: o.reason, InWindow: o.inWindow,
		Risks: extension.AcceptedRisks(risks),
	}, nil
}

func ask(cmd *cobra.Command, result preview.Result, yes bool) error {
	printResult(result, terminal.NewScreen(cmd.OutOrStdout()), diff.Summary)
	say(cmd, "")
	if yes {
		return nil
	}
	return confirm(cmd, "Approve "+result.To.String()+"?")
}

// approvalPatch adds a record to that very revision. Its content cannot change, so its UID stands for what was shown.
func approvalPatch(state extensionState, shown *v1.ClusterExtensionRevision, record v1.ApprovalRecord) client.Patch {
	next := v1.LifecycleStateActive
	if record.InWindow || state.extension.Status.Hold(v1.GateFreeze) != nil {
		next = v1.LifecycleStatePending // The controller activates it when it may go.
	}
	patch, _ := json.Marshal([]map[string]any{ //nolint:errchkjson // These types always encode.
		{"op": "test", "path": "/metadata/uid", "value": shown.UID},
		{"op": "test", "path": "/spec/lifecycleState", "value": v1.LifecycleStatePending},
		{"op": "replace", "path": "/spec/lifecycleState", "value": next},
		{"op": "add", "path": "/spec/approvals", "value": append(slices.Clip(shown.Spec.Approvals), record)},
	})
	return client.RawPatch(types.JSONPatchType, patch)
}

// approve fails if another revision has replaced the one that was shown.
func (c *cluster) approve(
	ctx context.Context, state extensionState, shown *v1.ClusterExtensionRevision, record v1.ApprovalRecord,
) error {
	if shown.Spec.LifecycleState == v1.LifecycleStateActive {
		return nil
	}
	if revision.IsPending(shown) {
		refusal := c.Patch(ctx, shown.DeepCopy(), approvalPatch(state, shown, record), access.FieldOwner)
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
