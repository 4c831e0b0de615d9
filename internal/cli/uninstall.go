package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func newUninstallCommand() *cobra.Command {
	var crds v1.CRDPolicy
	var orphan, yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "uninstall EXTENSION",
		Short: "Remove an operator, keeping the data that it managed",
		Long: "Uninstall deletes the ClusterExtension and shows the teardown. Namespaces and volume claims stay. So do the CRDs\n" +
			"while any has objects, and Secrets and ConfigMaps in which others have stored values, unless --crds says otherwise.",
		Example: `  revisor uninstall argocd --dry-run
  revisor uninstall argocd

  # Delete the custom resources too, while their operator can still clean up after them
  revisor uninstall argocd --crds Delete`,
	}
	addChoice(cmd, &crds, "crds", "", "what becomes of the CRDs (default: spec.uninstall.crds)", v1.CRDPolicyKeepIfUsed, v1.CRDPolicyKeep, v1.CRDPolicyDelete)
	cmd.Flags().BoolVar(&orphan, "orphan", false, "leave everything running")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "on a terminal, do not ask before deleting custom resources, or what another extension needs")
	cmd.MarkFlagsMutuallyExclusive("crds", "orphan")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list what would be deleted and what kept, and write nothing")
	format, wait, flags := addDataFormat(cmd), addWaitFlags(cmd, true), onExtension(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if format.structured() && !dryRun {
			return errors.New("--output is for --dry-run; an uninstall leaves nothing to print")
		}
		ctx := cmd.Context()
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		extension := state.extension
		policy := extension.Spec.Uninstall
		policy.CRDs = cmp.Or(crds, policy.CRDs)
		if cmd.Flags().Changed("orphan") {
			policy.Orphan = orphan
		}
		if dryRun {
			return c.previewUninstall(cmd, *format, state, policy)
		}
		if unmet := c.unmet(ctx, state, nil); len(unmet) > 0 && !policy.Orphan {
			if printWarnings(cmd, unmet); !yes {
				if err := confirm(cmd, "Uninstall "+extension.Name+" all the same?"); err != nil {
					return err
				}
			}
		}
		if policy.CRDs == v1.CRDPolicyDelete && !policy.Orphan && !yes {
			if err := confirm(cmd, "Delete every custom resource of "+extension.Name+", and the values stored in its Secrets and ConfigMaps?"); err != nil {
				return err
			}
		}
		if _, err := c.edit(ctx, extension, func(spec *v1.ClusterExtensionSpec) { spec.Uninstall = policy }); err != nil {
			return err
		}
		var keptBefore []v1.ObjectStatus
		if wait.wait && !policy.Orphan {
			keptBefore = c.keptBy(cmd, extension, state.revisions.Running())
		}
		if err := guard.RemoveRecord(ctx, c, extension); err != nil {
			return err
		}
		say(cmd, "Uninstalling %s", extension.Name)
		if !wait.wait {
			return nil
		}
		view := newProgressView(cmd.OutOrStdout(), 0)
		if err := wait.followTeardown(ctx, c, extension, view); err != nil {
			return err
		}
		if policy.Orphan {
			view.screen.Printf(terminal.Green, "%s is no longer managed. All its objects stay, and its operator keeps running.", extension.Name)
			return nil
		}
		// What the extension's objects owned can be found only while they exist.
		kept := c.keptBy(cmd, extension, nil)
		for _, object := range keptBefore {
			isSame := func(other v1.ObjectStatus) bool { return other.ObjectIdentity == object.ObjectIdentity }
			if !slices.ContainsFunc(kept, isSame) && c.exists(ctx, object.ObjectIdentity) {
				kept = append(kept, object)
			}
		}
		for _, object := range kept {
			view.screen.Printf(terminal.Yellow, "Kept %s", object)
		}
		view.screen.Printf(terminal.Green, "%s is uninstalled.", extension.Name)
		return nil
	}
	return cmd
}

// keptBy returns what an uninstall of the extension leaves, as far as the user can see.
func (c *cluster) keptBy(cmd *cobra.Command, extension *v1.ClusterExtension, running *v1.ClusterExtensionRevision) []v1.ObjectStatus {
	fates, err := rollout.PreviewTeardown(cmd.Context(), check.EngineOptions(c.config, c, nil, nil), extension, running)
	if err != nil {
		printWarnings(cmd, []string{"cannot tell what is kept: " + err.Error()})
	}
	return fates.Kept
}

// exists is true in doubt.
func (c *cluster) exists(ctx context.Context, object v1.ObjectIdentity) bool {
	key := client.ObjectKey{Namespace: object.Namespace, Name: object.Name}
	return !apierrors.IsNotFound(c.Get(ctx, key, kube.Metadata(object.GroupVersionKind())))
}

func (f *waitFlags) followTeardown(ctx context.Context, c *cluster, extension *v1.ClusterExtension, view *progressView) error {
	var last extensionState
	err := f.watch(ctx, c, extension, func(state extensionState) (bool, error) {
		if last = state; state.extension == nil {
			view.draw(nil)
			return true, nil
		}
		if progressing := condition.Of(state.extension.Status.Conditions, v1.TypeProgressing); progressing.ObservedGeneration == state.extension.Generation {
			view.draw(paragraph(terminal.Faint, "  … ", progressing.Message))
		}
		return false, nil
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("%w: %s\nThe uninstall goes on; see \"revisor status %s\"", err, waitingFor(last), extension.Name)
	}
	return err
}
