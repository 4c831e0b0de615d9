package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/resource"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

func newPlanCommand() *cobra.Command {
	var files resource.FilenameOptions
	var prune bool
	var selector string
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying manifests would change, and write nothing",
		Long: `Plan validates each ClusterExtension, ClusterCatalog, ClusterProxy and ClusterRolloutPolicy, and shows what it would do.
For an extension it takes the controller's own steps: what should run, what holds it back, and the checks. A Secret or ConfigMap counts
if valuesFrom names it, and other kinds are ignored.
Bundles and catalogs are pulled from here, with your registry credentials. The ClusterRole revisor-viewer is enough.
It exits 0 for no change, 1 for a change, 3 if a change is blocked, and 2 if any item has an error.`,
		Example: "  revisor plan -f argocd.yaml\n  revisor plan -R -f operators/ --summary --prune -l team=a\n" +
			"  revisor plan -k overlays/production -o json",
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringSliceVarP(&files.Filenames, "filename", "f", nil,
		"a `FILE` or folder of manifests, or - for standard input")
	cmd.Flags().BoolVarP(&files.Recursive, "recursive", "R", false, "also read the folders in a folder")
	cmd.Flags().StringVarP(&files.Kustomize, "kustomize", "k", "", "a `FOLDER` with a kustomization")
	cmd.Flags().BoolVar(&prune, "prune", false, "also plan to delete what has the labels of --selector and no manifest")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", `the labels of what these manifests manage; "" is everything`)
	cmd.MarkFlagsMutuallyExclusive("kustomize", "filename")
	cmd.MarkFlagsMutuallyExclusive("kustomize", "recursive")
	show, registry, flags := addChangeFlags(cmd), addRegistryFlags(cmd), addClusterFlags(cmd)
	registry.addRewrite(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if prune != cmd.Flags().Changed("selector") {
			return errors.New(`--prune needs --selector, with the labels of what these manifests manage, and --selector needs --prune`)
		}
		c, err := flags.connect(cmd) // First, since the group says which manifests are Revisor's.
		if err != nil {
			return err
		}
		read, err := preview.ReadManifests(files)
		printWarnings(cmd, read.Warnings)
		if err != nil && (!prune || !errors.Is(err, preview.ErrNoManifests)) {
			return err
		} else if err != nil {
			printWarnings(cmd, []string{err.Error() + ", so all that is selected would go; -R reads the folders in a folder, and -k a kustomization"})
		}
		env, err := registry.follow(cmd, c).previews(cmd, c)
		if err != nil {
			return err
		}
		items := read.Items
		env.ValuesSources = read.ValuesSources
		if prune {
			items = append(items, planPruning(cmd, env, items, selector)...)
		}
		preview.Plan(cmd.Context(), env, items)
		if slices.ContainsFunc(items, func(item *preview.Item) bool { return item.Offline }) {
			printWarnings(cmd, []string{"you may not write these objects, so the API server has not tried them; " +
				"this program has checked their schemas, but not the cluster's admission policies"})
		}
		return show.printPlan(cmd, items)
	}
	return cmd
}

// planPruning returns what would be deleted, or one item that says why that cannot be told.
func planPruning(cmd *cobra.Command, env preview.Env, items []*preview.Item, selector string) (pruned []*preview.Item) {
	parsed, err := labels.Parse(selector)
	if err == nil {
		pruned, err = preview.Pruned(cmd.Context(), env, items, parsed)
	}
	if err != nil {
		return []*preview.Item{{File: "what to prune", Error: "--prune: " + err.Error()}}
	}
	return pruned
}

// tally counts a plan's items.
type tally struct {
	changed, deleted, blocked, unchanged int
	errors                               []string
}

func tallyOf(items []*preview.Item) (t tally) {
	for _, item := range items {
		switch {
		case item.Error != "":
			t.errors = append(t.errors, item.Error)
		case item.Result != nil && len(item.Faults) > 0, item.Uninstall != nil && len(item.Uninstall.Held) > 0:
			t.blocked++
		case item.Deleted:
			t.deleted++
		case item.Changed:
			t.changed++
		default:
			t.unchanged++
		}
	}
	return t
}

// exit has the code of the worst item.
func (t tally) exit() error {
	switch failed := len(t.errors); {
	case failed > 0:
		all := failed + t.changed + t.deleted + t.blocked + t.unchanged
		return fmt.Errorf("no plan for %d of %d items; the first: %s", failed, all, t.errors[0])
	case t.blocked > 0:
		return exitBlocked
	case t.changed+t.deleted > 0:
		return exitChanged
	}
	return nil
}

func (f *changeFlags) printPlan(cmd *cobra.Command, items []*preview.Item) error {
	t := tallyOf(items)
	if f.format.structured() {
		return cmp.Or(f.format.print(cmd.OutOrStdout(), listOf(items)), t.exit())
	}
	screen := terminal.NewScreen(cmd.OutOrStdout())
	if len(items) == 1 {
		printItem(items[0], screen, f.detail())
		return t.exit()
	}
	for _, warning := range takeCommonWarnings(items) {
		screen.Printf(terminal.Yellow, "warning: %s", warning)
	}
	var unchanged []string
	for _, item := range items {
		if !item.Changed && item.Error == "" && (item.Result == nil || len(item.Faults)+len(item.Holds) == 0) {
			unchanged = append(unchanged, strings.TrimPrefix(item.Kind+" "+item.Name, v1.ClusterExtensionKind+" "))
			continue
		}
		printItem(item, screen, f.detail())
		screen.Printf(terminal.Plain, "")
	}
	if len(unchanged) > 0 {
		screen.Printf(terminal.Faint, "No change: %s", strings.Join(unchanged, ", "))
	}
	var deleted string
	if t.deleted > 0 {
		deleted = fmt.Sprintf(" %d to delete,", t.deleted)
	}
	screen.Printf(terminal.Bold, "Plan: %d to change,%s %d blocked, %d with errors, %d unchanged",
		t.changed, deleted, t.blocked, len(t.errors), t.unchanged)
	return t.exit()
}

// takeCommonWarnings takes out the warnings, such as of a user's rights, that all extensions have, or all that change.
func takeCommonWarnings(items []*preview.Item) (common []string) {
	changed := slices.DeleteFunc(slices.Clone(items), func(item *preview.Item) bool { return item.Result == nil })
	if slices.ContainsFunc(changed, func(item *preview.Item) bool { return item.Changed }) {
		changed = slices.DeleteFunc(changed, func(item *preview.Item) bool { return !item.Changed })
	}
	if len(changed) < 2 {
		return nil
	}
	for _, warning := range changed[0].Warnings {
		if !slices.ContainsFunc(changed, func(item *preview.Item) bool { return !slices.Contains(item.Warnings, warning) }) {
			common = append(common, warning)
		}
	}
	for _, item := range changed {
		item.Warnings = slices.DeleteFunc(item.Warnings, func(warning string) bool { return slices.Contains(common, warning) })
	}
	return common
}

func printItem(item *preview.Item, screen *terminal.Screen, detail diff.Detail) {
	switch {
	case item.Result != nil:
		printResult(*item.Result, screen, detail)
	case item.Kind == "":
		screen.Printf(terminal.Bold, "Reading %s", item.File)
	case item.Error != "" && !item.Deleted:
		screen.Printf(terminal.Bold, "%s %s, in %s", item.Kind, cmp.Or(item.Name, "without a name"), item.File)
	case item.Deleted:
		screen.Printf(terminal.Bold, "%s %s: deleted", item.Kind, item.Name)
	case item.New:
		screen.Printf(terminal.Bold, "%s %s: new", item.Kind, item.Name)
	case item.Changed:
		screen.Printf(terminal.Bold, "%s %s: changed", item.Kind, item.Name)
	default:
		screen.Printf(terminal.Bold, "%s %s: no change", item.Kind, item.Name)
	}
	if item.Error != "" {
		printRows(screen, paragraph(terminal.Red, "error: ", item.Error))
		return
	}
	for _, note := range item.Notes {
		printRows(screen, paragraph(terminal.Plain, "note: ", note))
	}
	if teardown := item.Uninstall; teardown != nil {
		printTeardown(screen, *teardown, detail)
	}
	diff.PrintFields(screen, "Manifest", item.Spec, detail)
	if len(item.Effects) > 0 {
		screen.Heading("Extensions")
	}
	for _, effect := range item.Effects {
		printRows(screen, paragraph(terminal.Plain, "  "+effect.Extension+": ", effect.Message))
	}
}
