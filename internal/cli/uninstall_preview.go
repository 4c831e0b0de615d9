package cli

import (
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
)

// uninstallReport is the output of uninstall --dry-run -o json.
type uninstallReport struct {
	Extension string   `json:"extension"`
	Warnings  []string `json:"warnings,omitempty"`

	rollout.Fates `json:",inline"`
}

func (c *cluster) previewUninstall(cmd *cobra.Command, format dataFormat, state extensionState, policy v1.UninstallConfig) (err error) {
	ctx, extension := cmd.Context(), state.extension.DeepCopy()
	extension.Spec.Uninstall = policy
	report := uninstallReport{Extension: extension.Name}
	if report.Fates, err = rollout.PreviewTeardown(ctx, check.EngineOptions(c.config, c, nil, nil), extension, state.revisions.Running()); err != nil {
		return err
	}
	if !policy.Orphan {
		report.Warnings = c.unmet(ctx, state, nil)
	}
	if len(report.Unread) > 0 {
		var apis []string
		for _, api := range report.Unread {
			apis = append(apis, api.Name)
		}
		report.Warnings = append(report.Warnings, "there may be more objects, since these could not be listed from here: "+strings.Join(apis, ", "))
	}
	if format.structured() {
		return format.print(cmd.OutOrStdout(), report)
	}
	screen := terminal.NewScreen(cmd.OutOrStdout())
	screen.Printf(terminal.Bold, "Uninstalling %s would delete %d objects and keep %d", extension.Name, len(report.Deleted), len(report.Kept))
	for _, warning := range report.Warnings {
		printRows(screen, paragraph(terminal.Yellow, "warning: ", warning))
	}
	for _, object := range report.Deleted {
		screen.Printf(terminal.Red, "  - %s", strings.TrimSuffix(object.String(), ": "))
	}
	for _, object := range report.Kept {
		screen.Printf(terminal.Plain, "  = %s", object)
	}
	return nil
}
