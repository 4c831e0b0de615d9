package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/revision"
)

// The exit codes of diff and plan, which have the annotation exitsLikeDiff.
const (
	exitChanged = exitCode(1)
	exitTrouble = 2
	exitBlocked = exitCode(3)

	exitsLikeDiff = "exits-like-diff"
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
	printHooks(screen, c.Hooks)
	switch {
	case len(c.Objects) > 0 && c.From == nil && detail == diff.Summary:
		c.PrintOverview(screen)
	case len(c.Objects) > 0:
		c.Print(screen, detail)
	case !c.Uncompared:
		screen.Printf(terminal.Plain, "No object changes.")
	}
}

// changeFlags say how diff and plan show a change.
type changeFlags struct {
	summary, full bool
	format        *dataFormat
}

// addChangeFlags gives cmd the flags and the exit codes of diff(1).
func addChangeFlags(cmd *cobra.Command) *changeFlags {
	f := &changeFlags{format: addDataFormat(cmd)}
	cmd.Flags().BoolVar(&f.summary, "summary", false, "leave out the fields, and sum up a first install")
	cmd.Flags().BoolVar(&f.full, "full", false, "show every field and every value in full")
	cmd.Annotations = map[string]string{exitsLikeDiff: "true"}
	return f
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
		Use:   "diff EXTENSION [FROM [TO]] | diff SOURCE SOURCE",
		Short: "Show what changes between two revisions, or two bundles or charts",
		Long: `Diff shows objects, images, permissions and CRD risks first, then fields. Secret values are masked.

With no revision it compares what runs with what is waiting; if nothing is, it shows the last change.
An upgrade that a ClusterRolloutPolicy holds has no revision yet, so its bundle is pulled from here.
TO is the newest revision by default.

With two sources, as "revisor render" takes them, it needs no cluster.
It exits 0 for no change, 1 for a change, 2 for an error and 3 for a change that is blocked.`,
		Example: `  revisor diff argocd
  revisor diff argocd 3 5 --summary
  revisor diff ./bundle registry.example.com/widgets-bundle:1.2.0
  revisor diff widgets:1.4.0 widgets:1.5.0 --repo https://charts.example.com -f values.yaml`,
	}
	show, registries := addChangeFlags(cmd), addRegistryFlags(cmd)
	offline := addOfflineFlags(cmd, registries)
	flags := onExtension(cmd, func(cmd *cobra.Command, c *cluster, state extensionState) error {
		if err := refuseOfflineFlags(cmd); err != nil {
			return err
		}
		env, err := registries.follow(cmd, c).previews(cmd, c)
		if err != nil {
			return err
		}
		found, err := state.compare(cmd.Context(), env, cmd.Flags().Args()[1:])
		if err != nil {
			return err
		}
		return show.printComparison(cmd, found)
	})
	ofExtension := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !namesSources(args) {
			return ofExtension(cmd, args)
		}
		found, err := offline.compare(cmd, args[0], args[1])
		if err != nil {
			return err
		}
		return show.printComparison(cmd, found)
	}
	cmd.Args = arguments(1, 3, "the name of an extension, or two bundles or charts")
	cmd.ValidArgsFunction = orFiles(func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return flags.completeExtension(cmd, args, prefix)
		}
		return flags.completeRevision(cmd, args, prefix)
	})
	return cmd
}

// comparison is what diff has found.
type comparison struct {
	preview.Result
	// approval tells how to approve the change, if it waits for that.
	approval string
	// past is true for a change that is over, so that its faults block nothing.
	past bool
}

// compare compares the revisions that are given, or else shows the change that waits, or else the last one.
func (s extensionState) compare(ctx context.Context, env preview.Env, given []string) (comparison, error) {
	name := s.extension.Name
	frozen := s.extension.Status.Hold(v1.GateFreeze) != nil
	progress := progressOf(s.extension)
	isRefused := progress.Reason == v1.ReasonBlocked || progress.Reason == v1.ReasonInvalidConfiguration
	hasNoRevision := len(s.revisions.Candidates()) == 0 && extension.HasWaitingEdit(s.extension, s.revisions)
	if len(given) == 0 && (frozen && s.newestIn(v1.LifecycleStatePending) == nil || hasNoRevision && !isRefused) {
		result, err := preview.RunPaced(ctx, env, s.extension, s.revisions)
		return comparison{Result: result}, err
	}
	if len(given) == 0 && s.isPaced() && !frozen {
		result, err := preview.RunPaced(ctx, env, s.extension, s.revisions)
		return comparison{Result: result, approval: "To let it go now: revisor approve " + name}, err
	}
	from, to, err := s.toCompare(given)
	if len(given) == 0 && hasNoRevision {
		from = to // The last change is not the one that is asked about.
	}
	if err == nil {
		err = env.VerifyRevision(ctx, s.extension, s.revisions, to)
	}
	if err != nil {
		return comparison{}, err
	}
	result, err := preview.Diff(ctx, env, s.extension, s.revisions, from, to)
	found := comparison{Result: result, past: revision.IsArchived(to)}
	// An edit that cannot become a revision has nothing to compare, and must not pass for no change.
	if len(given) == 0 && isRefused {
		found.Faults, found.past = append(found.Faults, progress.Message), false
	}
	if revision.AwaitsApproval(to) {
		found.approval = fmt.Sprintf("To approve this: revisor approve %s --revision %d", name, to.Spec.Revision)
	}
	return found, err
}

func (f *changeFlags) printComparison(cmd *cobra.Command, found comparison) error {
	err := f.format.show(cmd, found.Result, func(screen *terminal.Screen) {
		printResult(found.Result, screen, f.detail())
		if found.approval != "" && len(found.Faults) == 0 {
			screen.Heading(found.approval)
		}
	})
	switch {
	case err != nil:
		return err
	case !found.past && len(found.Faults) > 0:
		return exitBlocked
	case found.Changed:
		return exitChanged
	}
	return nil
}

// toCompare picks the revisions that diff's arguments mean. from is nil for a first install that has not begun.
func (s extensionState) toCompare(given []string) (from, to *v1.ClusterExtensionRevision, err error) {
	if unseen := s.unseen(); len(unseen) > 0 {
		return nil, nil, errors.New(unseen[0])
	}
	to = cmp.Or(s.revisions.Live().Newest(), s.revisions.Newest())
	if to == nil {
		return nil, nil, fmt.Errorf("%s has no revision yet; \"revisor status %[1]s\" says why", s.extension.Name)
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
	from = s.revisions.Running()
	if from != to {
		return from, to, nil
	}
	ranBefore := s.revisions.Last(func(r *v1.ClusterExtensionRevision) bool {
		return r.Spec.Revision < to.Spec.Revision &&
			(revision.HasSucceeded(r) || meta.IsStatusConditionTrue(r.Status.Conditions, v1.TypeValidated))
	})
	return cmp.Or(ranBefore, to), to, nil
}
