package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

type uninstallOptions struct {
	crds                v1.CRDPolicy
	hooks               v1.UninstallHookPolicy
	orphan, yes, dryRun bool

	format *dataFormat
	wait   *waitFlags
}

func newUninstallCommand() *cobra.Command {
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
	o := &uninstallOptions{format: addDataFormat(cmd), wait: addWaitFlags(cmd, true)}
	addChoice(cmd, &o.crds, "crds", "", "what becomes of the CRDs (default: spec.uninstall.crds)",
		v1.CRDPolicyKeepIfUsed, v1.CRDPolicyKeep, v1.CRDPolicyDelete)
	addChoice(cmd, &o.hooks, "hooks", "", "whether a chart's delete hooks run (default: spec.uninstall.hooks)",
		v1.UninstallHooksIfSafe, v1.UninstallHooksRun, v1.UninstallHooksSkip)
	cmd.Flags().BoolVar(&o.orphan, "orphan", false, "leave everything running")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false,
		"on a terminal, do not ask before deleting custom resources, or what another extension needs")
	cmd.MarkFlagsMutuallyExclusive("crds", "orphan")
	cmd.MarkFlagsMutuallyExclusive("hooks", "orphan")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "list what would be deleted and what kept, and write nothing")
	onExtension(cmd, o.run)
	return cmd
}

func (o *uninstallOptions) run(cmd *cobra.Command, c *cluster, state extensionState) error {
	if o.format.structured() && !o.dryRun {
		return errors.New("--output is for --dry-run; an uninstall leaves nothing to print")
	}
	extension, policy := state.extension, state.extension.Spec.Uninstall
	policy.CRDs, policy.Hooks = cmp.Or(o.crds, policy.CRDs), cmp.Or(o.hooks, policy.Hooks)
	if cmd.Flags().Changed("orphan") {
		policy.Orphan = o.orphan
	}
	var unmet []string
	if !policy.Orphan {
		unmet = c.unmet(cmd.Context(), state, nil)
	}
	if o.dryRun {
		extension.Spec.Uninstall = policy
		teardown, err := c.previewUninstall(cmd, state)
		if err != nil {
			return err
		}
		teardown.Warnings = append(unmet, teardown.Warnings...)
		err = o.format.show(cmd, teardown, func(screen *terminal.Screen) { printTeardown(screen, teardown, diff.Full) })
		if err == nil && len(teardown.Held) > 0 {
			return exitBlocked
		}
		return err
	}
	printWarnings(cmd, unmet)
	if len(unmet) > 0 && !o.yes {
		if err := confirm(cmd, "Uninstall "+extension.Name+" all the same?"); err != nil {
			return err
		}
	}
	if policy.CRDs == v1.CRDPolicyDelete && !policy.Orphan && !o.yes {
		const question = "Delete every custom resource of %s, and the values stored in its Secrets and ConfigMaps?"
		if err := confirm(cmd, fmt.Sprintf(question, extension.Name)); err != nil {
			return err
		}
	}
	return o.uninstall(cmd, c, state, policy)
}

// uninstall deletes an extension, shows its teardown, and names what has stayed.
func (o *uninstallOptions) uninstall(cmd *cobra.Command, c *cluster, state extensionState, policy v1.UninstallConfig) (err error) {
	// The policy is saved only once nothing holds the uninstall, or a later deletion would follow it unasked.
	ctx, extension := cmd.Context(), state.extension
	state.extension = extension.DeepCopy()
	state.extension.Spec.Uninstall = policy
	// What the extension's objects own can be found only while they exist.
	var teardown preview.Teardown
	if !policy.Orphan {
		if teardown, err = c.previewUninstall(cmd, state); err != nil {
			printWarnings(cmd, []string{"cannot tell what is kept: " + err.Error()})
		}
	}
	if len(teardown.Held) > 0 {
		return fmt.Errorf("nothing is deleted: %s", teardown.Held[0])
	}
	if _, err := c.Edit(ctx, extension, func(spec *v1.ClusterExtensionSpec) { spec.Uninstall = policy }); err != nil {
		return err
	}
	if err := guard.RemoveRecord(ctx, c, extension); err != nil {
		return err
	}
	say(cmd, "Uninstalling %s", extension.Name)
	view := newProgressView(cmd.OutOrStdout(), 0)
	if err := o.wait.watch(ctx, c, extension, view.showTeardown); err != nil || !o.wait.wait {
		return err
	}
	for _, object := range teardown.Remaining(ctx, c) {
		view.screen.Printf(terminal.Yellow, "Kept %s", object)
	}
	outcome := "is uninstalled"
	if extension.Spec.Uninstall.Orphan {
		outcome = "is no longer managed. All its objects stay, and its operator keeps running"
	}
	view.screen.Printf(terminal.Green, "%s %s.", extension.Name, outcome)
	return nil
}

func (c *cluster) previewUninstall(cmd *cobra.Command, state extensionState) (preview.Teardown, error) {
	env, err := new(registryFlags).previews(cmd, c)
	if err != nil {
		return preview.Teardown{}, err
	}
	return preview.Uninstall(cmd.Context(), env, state.extension, state.departing())
}

// departing returns the revision by which an uninstall is previewed. It is nil if none has begun.
func (s extensionState) departing() *v1.ClusterExtensionRevision {
	if s.extension.Status.Hooks == nil {
		return s.revisions.Running()
	}
	return revision.Departing(s.extension, s.revisions)
}

func printTeardown(screen *terminal.Screen, teardown preview.Teardown, detail diff.Detail) {
	noun := "objects"
	if len(teardown.Deleted) == 1 {
		noun = "object"
	}
	screen.Printf(terminal.Bold, "Uninstalling %s would delete %d %s and keep %d",
		teardown.Extension, len(teardown.Deleted), noun, len(teardown.Kept))
	for _, held := range teardown.Held {
		printRows(screen, paragraph(terminal.Red, "blocked: ", held.String()))
	}
	printHooks(screen, teardown.Hooks)
	for _, warning := range teardown.Warnings {
		printRows(screen, paragraph(terminal.Yellow, "warning: ", warning))
	}
	for _, object := range teardown.Deleted {
		if detail != diff.Summary || object.Message != "" { // One with a message takes data with it.
			screen.Printf(terminal.Red, "  - %s", strings.TrimSuffix(object.String(), ": "))
		}
	}
	for _, object := range teardown.Kept {
		screen.Printf(terminal.Plain, "  = %s", object)
	}
}
