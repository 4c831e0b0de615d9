package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

func newPlanCommand() *cobra.Command {
	var files resource.FilenameOptions
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying manifests would change, and write nothing",
		Long: `Plan validates each ClusterExtension, ClusterCatalog, ClusterProxy and ClusterRolloutPolicy, and shows what it would do.
For an extension it takes the controller's own steps: what should run, what holds it back, and the checks. Other kinds are ignored.
Bundles and catalogs are pulled from here, with your registry credentials. The ClusterRole revisor-viewer is enough.
It exits 0 for no change, 1 for a change, 3 if a change is blocked, and 2 if any item has an error.`,
		Example: "  revisor plan -f argocd.yaml\n  revisor plan -R -f operators/ --summary\n  revisor plan -k overlays/production -o json",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringSliceVarP(&files.Filenames, "filename", "f", nil,
		"a `FILE` or folder of manifests, or - for standard input")
	cmd.Flags().BoolVarP(&files.Recursive, "recursive", "R", false, "also read the folders in a folder")
	cmd.Flags().StringVarP(&files.Kustomize, "kustomize", "k", "", "a `FOLDER` with a kustomization")
	cmd.MarkFlagsMutuallyExclusive("kustomize", "filename")
	cmd.MarkFlagsMutuallyExclusive("kustomize", "recursive")
	show, registry, flags := addChangeFlags(cmd), addRegistryFlags(cmd), addClusterFlags(cmd)
	registry.addRewrite(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd) // First, since the group says which manifests are Revisor's.
		if err != nil {
			return err
		}
		items, warnings, err := preview.ReadManifests(files)
		printWarnings(cmd, warnings)
		if err != nil {
			return err
		}
		env, err := registry.follow(cmd, c).previews(cmd, c)
		if err != nil {
			return err
		}
		preview.Plan(cmd.Context(), env, items)
		if slices.ContainsFunc(items, func(item *preview.Item) bool { return item.Offline }) {
			printWarnings(cmd, []string{"what you may not write was validated against the CRDs of this program, " +
				"and not by the API server and its admission policies"})
		}
		return show.printPlan(cmd, items)
	}
	return cmd
}

// tally counts a plan's items.
type tally struct {
	changed, blocked, unchanged int
	errors                      []string
}

func tallyOf(items []*preview.Item) (t tally) {
	for _, item := range items {
		switch {
		case item.Error != "":
			t.errors = append(t.errors, item.Error)
		case item.Result != nil && len(item.Faults) > 0:
			t.blocked++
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
		all := failed + t.changed + t.blocked + t.unchanged
		return fmt.Errorf("no plan for %d of %d items; the first: %s", failed, all, t.errors[0])
	case t.blocked > 0:
		return exitBlocked
	case t.changed > 0:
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
	for _, item := range items {
		printItem(item, screen, f.detail())
		if len(items) > 1 {
			screen.Printf(terminal.Plain, "")
		}
	}
	if len(items) > 1 {
		screen.Printf(terminal.Bold, "Plan: %d to change, %d blocked, %d with errors, %d unchanged",
			t.changed, t.blocked, len(t.errors), t.unchanged)
	}
	return t.exit()
}

func printItem(item *preview.Item, screen *terminal.Screen, detail diff.Detail) {
	switch {
	case item.Result != nil:
		printResult(*item.Result, screen, detail)
	case item.Kind == "":
		screen.Printf(terminal.Bold, "Reading %s", item.File)
	case item.Error != "":
		screen.Printf(terminal.Bold, "%s %s, in %s", item.Kind, cmp.Or(item.Name, "without a name"), item.File)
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
	diff.PrintFields(screen, "Manifest", item.Spec, detail)
	if len(item.Effects) > 0 {
		screen.Heading("Extensions")
	}
	for _, effect := range item.Effects {
		printRows(screen, paragraph(terminal.Plain, "  "+effect.Extension+": ", effect.Message))
	}
}
