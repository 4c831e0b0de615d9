package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

// The exit codes of diff and plan.
const (
	exitChanged = 1
	exitTrouble = 2
	exitBlocked = 3
)

func printResult(c preview.Result, screen *terminal.Screen, detail diff.Detail) {
	screen.Printf(terminal.Bold, "%s: %s → %s", c.Extension, c.From, &c.To)
	if len(c.Path) > 1 {
		screen.Printf(terminal.Plain, "path: %s; this is the first step", strings.Join(c.Path, " → "))
	}
	for _, fault := range c.Faults {
		printRows(screen, paragraph(terminal.Red, "blocked: ", fault))
	}
	for _, warning := range c.Warnings {
		screen.Printf(terminal.Yellow, "warning: %s", warning)
	}
	for _, risk := range c.Risks {
		printRows(screen, paragraph(terminal.Yellow, "risk: ", risk.Message))
	}
	if c.Uncompared {
		return
	}
	if len(c.Objects) == 0 {
		screen.Printf(terminal.Plain, "No object changes.")
		return
	}
	c.Print(screen, detail)
}

// changeFlags say how diff and plan show a change.
type changeFlags struct {
	summary, full bool
	format        *dataFormat
}

// showsChange gives cmd the flags and the exit codes of diff(1). Call it when the rest of cmd is set.
func (f *changeFlags) showsChange(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.summary, "summary", false, "leave out the fields")
	cmd.Flags().BoolVar(&f.full, "full", false, "show every field and every value in full")
	f.format = addDataFormat(cmd)

	trouble := func(err error) error {
		if _, coded := errors.AsType[*exitError](err); coded || err == nil {
			return err
		}
		return &exitError{code: exitTrouble, err: err}
	}
	checkArgs, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error { return trouble(checkArgs(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return trouble(run(cmd, args)) }
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return trouble(cmd.Root().FlagErrorFunc()(cmd, err)) })
}

func (f *changeFlags) detail() diff.Detail {
	switch {
	case f.summary:
		return diff.Summary
	case f.full:
		return diff.Full
	}
	return diff.Brief
}

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff EXTENSION [FROM [TO]]",
		Short: "Show what changes between two revisions",
		Long: `Diff shows objects, images, permissions and CRD risks first, then fields. Secret values are masked.

With no revision it compares what runs with what is waiting; if nothing is, it shows the last change.
An upgrade that a ClusterRolloutPolicy holds has no revision yet, so its bundle is pulled from here.
TO is the newest revision by default. It exits 0 for no change, 1 for a change, 2 for an error and 3 for a change that is blocked.`,
		Example: "  revisor diff argocd\n  revisor diff argocd 3 5 --summary",
	}
	var show changeFlags
	registries, flags := addRegistryFlags(cmd), onExtension(cmd)
	cmd.Args = arguments(1, 3, "the name of an extension")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return flags.completeExtension(cmd, args, prefix)
		}
		return flags.completeRevision(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		env, err := registries.follow(cmd, c).previews(cmd, c)
		if err != nil {
			return err
		}
		var result preview.Result
		var approval string
		waits := true
		if len(args) == 1 && state.isPaced() {
			result, err = preview.RunPaced(cmd.Context(), env, state.extension, state.revisions)
			approval = "To let it go now: revisor approve " + args[0]
		} else {
			var from, to *v1.ClusterExtensionRevision
			if from, to, err = state.toCompare(args[1:]); err != nil {
				return err
			}
			if err := env.VerifyRevision(cmd.Context(), state.extension, state.revisions, to); err != nil {
				return err
			}
			result, err = preview.Diff(cmd.Context(), env, state.extension, state.revisions, from, to)
			waits = !revision.IsArchived(to)
			// An edit that cannot become a revision has nothing to compare, and must not pass for no change.
			progress := condition.Of(state.extension.Status.Conditions, v1.TypeProgressing)
			if len(args) == 1 && (progress.Reason == v1.ReasonBlocked || progress.Reason == v1.ReasonInvalidConfiguration) {
				result.Faults, waits = append(result.Faults, progress.Message), true
			}
			if revision.IsPending(to) {
				approval = fmt.Sprintf("To approve this: revisor approve %s --revision %d", args[0], to.Spec.Revision)
			}
		}
		if err != nil {
			return err
		}
		if show.format.structured() {
			err = show.format.print(cmd.OutOrStdout(), result)
		} else {
			screen := terminal.NewScreen(cmd.OutOrStdout())
			printResult(result, screen, show.detail())
			if approval != "" && len(result.Faults) == 0 {
				screen.Printf(terminal.Plain, "")
				screen.Printf(terminal.Bold, "%s", approval)
			}
		}
		switch {
		case err != nil:
			return err
		case waits && len(result.Faults) > 0:
			return &exitError{code: exitBlocked}
		case result.Changed:
			return &exitError{code: exitChanged}
		}
		return nil
	}
	show.showsChange(cmd)
	return cmd
}

// toCompare picks the revisions that diff's arguments mean. from is nil for a first install that has not begun.
func (s extensionState) toCompare(given []string) (from, to *v1.ClusterExtensionRevision, err error) {
	if unseen := s.unseen(); len(unseen) > 0 {
		return nil, nil, errors.New(unseen[0])
	}
	if to = s.revisions.Live().Newest(); to == nil {
		if to = s.revisions.Newest(); to == nil {
			return nil, nil, fmt.Errorf("%s has no revision yet; \"revisor status %[1]s\" says why", s.extension.Name)
		}
	}
	if len(given) > 1 {
		if to, err = s.revision(given[1]); err != nil {
			return nil, nil, err
		}
	}
	if len(given) > 0 {
		from, err = s.revision(given[0])
		return from, to, err
	}
	if from = s.revisions.Running(); from != to {
		return from, to, nil
	}
	ranBefore := s.revisions.Last(func(r *v1.ClusterExtensionRevision) bool {
		return r.Spec.Revision < to.Spec.Revision && (revision.HasSucceeded(r) || meta.IsStatusConditionTrue(r.Status.Conditions, v1.TypeValidated))
	})
	return cmp.Or(ranBefore, to), to, nil
}
