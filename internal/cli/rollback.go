package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func newRollbackCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "rollback EXTENSION",
		Short: "Run an earlier revision's bundle and config again",
		Long: `Rollback sets spec.rollout.pinnedRevision, by default to the last good revision with another bundle or config.
That runs as a new revision, with today's proxy, and needs no registry. It holds until "revisor unpin".`,
		Example: "  revisor rollback argocd\n  revisor rollback argocd --to 3",
	}
	cmd.Flags().StringVar(&to, "to", "", "the `NUMBER` of the revision, from \"revisor history\"")
	format, wait, flags := addDataFormat(cmd), addWaitFlags(cmd, true), onExtension(cmd)
	_ = cmd.RegisterFlagCompletionFunc("to", flags.completeRevision)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		target, err := state.rollbackTarget(to)
		if err != nil {
			return err
		}
		return withResult(cmd, c, *format, state.extension, func() error {
			if _, err := c.edit(cmd.Context(), state.extension, func(spec *v1.ClusterExtensionSpec) { spec.Rollout.PinnedRevision = target.Spec.Revision }); err != nil {
				return err
			}
			say(cmd, "Pinned %s to %s, until \"revisor unpin %[1]s\"", args[0], labelOf(target))
			return wait.follow(cmd, c, state.extension)
		})
	}
	return cmd
}

func (s extensionState) rollbackTarget(given string) (*v1.ClusterExtensionRevision, error) {
	name := s.extension.Name
	if given == "" {
		// Going back from a rollback would lead to the very revision that was left.
		if pinned := s.revisions.Number(s.extension.Spec.Rollout.PinnedRevision); pinned != nil {
			return nil, fmt.Errorf("%s is pinned to %s already; choose another with --to, from \"revisor history %[1]s\"", name, labelOf(pinned))
		}
		if target := s.revisions.WayBack(); target != nil {
			return target, nil
		}
		hint := "see \"revisor history " + name + "\""
		if running := s.revisions.Running(); running != nil && len(s.revisions.Candidates()) > 0 {
			hint = fmt.Sprintf("its %s still runs, and --to %d holds it there", labelOf(running), running.Spec.Revision)
		}
		return nil, fmt.Errorf("%s has no earlier good revision with another bundle or config; %s", name, hint)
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
