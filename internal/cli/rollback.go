package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

func newRollbackCommand() *cobra.Command {
	var to string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback EXTENSION",
		Short: "Run an earlier revision's bundle and config again",
		Long: `Rollback sets spec.rollout.pinnedRevision, by default to where the last change began, past the hops of an upgrade graph.
After an edit that has written nothing, that is what runs. Without --to it never goes to a higher version.
That runs as a new revision, with today's proxy, and needs no registry. It holds until "revisor unpin".`,
		Example: "  revisor rollback argocd\n  revisor rollback argocd --to 3 --dry-run",
	}
	cmd.Flags().StringVar(&to, "to", "", "the `NUMBER` of the revision, from \"revisor history\"")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change and what the checks find, and write nothing")
	format, wait := addDataFormat(cmd), addWaitFlags(cmd, true)
	flags := onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		target, err := state.rollbackTarget(to)
		if err != nil {
			return err
		}
		if dryRun {
			return c.previewRollback(cmd, *format, state, target)
		}
		printWarnings(cmd, c.unmet(cmd.Context(), state, target))
		return withResult(cmd, c, *format, state.extension, func() error {
			pin := func(spec *v1.ClusterExtensionSpec) { spec.Rollout.PinnedRevision = target.Spec.Revision }
			if _, err := c.Edit(cmd.Context(), state.extension, pin); err != nil {
				return err
			}
			say(cmd, "Pinned %s to %s, until \"revisor unpin %[1]s\"", state.extension.Name, labelOf(target))
			return wait.follow(cmd, c, state.extension)
		})
	})
	_ = cmd.RegisterFlagCompletionFunc("to", flags.completeRevision)
	return cmd
}

// previewRollback fails if the rollback would.
func (c *cluster) previewRollback(
	cmd *cobra.Command, format dataFormat, state extensionState, target *v1.ClusterExtensionRevision,
) error {
	pinned := state.extension.DeepCopy()
	pinned.Spec.Rollout.PinnedRevision = target.Spec.Revision
	env, err := new(registryFlags).follow(cmd, c).previews(cmd, c)
	if err != nil {
		return err
	}
	result, err := preview.Run(cmd.Context(), env, pinned)
	if err != nil {
		return err
	}
	result.To.Revision = target.Spec.Revision
	err = format.show(cmd, result, func(screen *terminal.Screen) { printResult(result, screen, diff.Brief) })
	if err == nil && len(result.Faults) > 0 {
		err = fmt.Errorf("a rollback to %s would be blocked", labelOf(target))
	}
	return err
}

func (s extensionState) rollbackTarget(given string) (*v1.ClusterExtensionRevision, error) {
	name := s.extension.Name
	if given == "" {
		if target := extension.RollbackTarget(s.extension, s.revisions); target != nil {
			return target, nil
		}
		if pinned := s.revisions.Number(s.extension.Spec.Rollout.PinnedRevision); pinned != nil {
			return nil, fmt.Errorf("%s is pinned to %s already; choose another with --to, from \"revisor history %[1]s\"", name, labelOf(pinned))
		}
		hint := "see \"revisor history " + name + "\""
		if running := s.revisions.Running(); running != nil && len(s.revisions.Candidates()) > 0 {
			hint = fmt.Sprintf("its %s still runs, and --to %d holds it there", labelOf(running), running.Spec.Revision)
		}
		return nil, fmt.Errorf("%s has no earlier good revision with another bundle or config that is not a higher version; %s", name, hint)
	}
	target, err := s.revision(given)
	switch {
	case err != nil:
		return nil, err
	case !revision.HasKey(target):
		return nil, fmt.Errorf("%s was not made by Revisor and cannot be rendered again; ask for its version with \"revisor upgrade\"", labelOf(target))
	case revision.IsPending(target):
		return nil, fmt.Errorf("%s has never run; approve it with \"revisor approve %s\"", labelOf(target), name)
	}
	return target, nil
}
