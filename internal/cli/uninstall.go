package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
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
		var unmet []string
		if !policy.Orphan {
			unmet = c.unmet(ctx, state, nil)
		}
		if dryRun {
			extension.Spec.Uninstall = policy
			teardown, err := c.previewUninstall(cmd, state)
			if err != nil {
				return err
			}
			teardown.Warnings = append(unmet, teardown.Warnings...)
			return printTeardown(cmd, *format, teardown)
		}
		printWarnings(cmd, unmet)
		if len(unmet) > 0 && !yes {
			if err := confirm(cmd, "Uninstall "+extension.Name+" all the same?"); err != nil {
				return err
			}
		}
		if policy.CRDs == v1.CRDPolicyDelete && !policy.Orphan && !yes {
			if err := confirm(cmd, "Delete every custom resource of "+extension.Name+", and the values stored in its Secrets and ConfigMaps?"); err != nil {
				return err
			}
		}
		if _, err := c.Edit(ctx, extension, func(spec *v1.ClusterExtensionSpec) { spec.Uninstall = policy }); err != nil {
			return err
		}
		// What the extension's objects own can be found only while they exist.
		var teardown preview.Teardown
		if wait.wait && !policy.Orphan {
			if teardown, err = c.previewUninstall(cmd, state); err != nil {
				printWarnings(cmd, []string{"cannot tell what is kept: " + err.Error()})
			}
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
		for _, object := range teardown.Remaining(ctx, c) {
			view.screen.Printf(terminal.Yellow, "Kept %s", object)
		}
		view.screen.Printf(terminal.Green, "%s is uninstalled.", extension.Name)
		return nil
	}
	return cmd
}

func (c *cluster) previewUninstall(cmd *cobra.Command, state extensionState) (preview.Teardown, error) {
	env, err := new(registryFlags).previews(cmd, c)
	if err != nil {
		return preview.Teardown{}, err
	}
	return preview.Uninstall(cmd.Context(), env, state.extension, state.revisions.Running())
}

func printTeardown(cmd *cobra.Command, format dataFormat, teardown preview.Teardown) error {
	if format.structured() {
		return format.print(cmd.OutOrStdout(), teardown)
	}
	screen := terminal.NewScreen(cmd.OutOrStdout())
	noun := "objects"
	if len(teardown.Deleted) == 1 {
		noun = "object"
	}
	screen.Printf(terminal.Bold, "Uninstalling %s would delete %d %s and keep %d",
		teardown.Extension, len(teardown.Deleted), noun, len(teardown.Kept))
	for _, warning := range teardown.Warnings {
		printRows(screen, paragraph(terminal.Yellow, "warning: ", warning))
	}
	for _, object := range teardown.Deleted {
		screen.Printf(terminal.Red, "  - %s", strings.TrimSuffix(object.String(), ": "))
	}
	for _, object := range teardown.Kept {
		screen.Printf(terminal.Plain, "  = %s", object)
	}
	return nil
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
