package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/resource"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/diff"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const concurrentPlans = 4

// planItem is the output of plan for one manifest, or for a file that cannot be read.
type planItem struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	File string `json:"file,omitempty"`
	// Error is why the item has no plan.
	Error   string `json:"error,omitempty"`
	New     bool   `json:"new,omitempty"`
	Changed bool   `json:"changed"`
	// Spec is how the object itself changes.
	Spec []diff.FieldChange `json:"spec,omitempty"`
	// Effects are what another kind does to the extensions.
	Effects []effect `json:"effects,omitempty"`
	Notes   []string `json:"notes,omitempty"`

	*change `json:",inline"`

	manifest
}

type effect struct {
	Extension string `json:"extension"`
	Message   string `json:"message"`
}

func newPlanCommand() *cobra.Command {
	var files resource.FilenameOptions
	var show changeFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying manifests would change, and write nothing",
		Long: `Plan validates each ClusterExtension, ClusterCatalog, ClusterProxy and ClusterRolloutPolicy, and shows what it would do.
For an extension it takes the controller's own steps: what should run, what holds it back, and the checks. Other kinds are ignored.
Bundles and catalogs are pulled from here, with your registry credentials. The ClusterRole revisor-viewer is enough.
It exits 0 for no change, 1 for a change and 2 if any item has an error.`,
		Example: "  revisor plan -f argocd.yaml\n  revisor plan -R -f operators/ --summary\n  revisor plan -k overlays/production -o json",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringSliceVarP(&files.Filenames, "filename", "f", nil, "a `FILE` or folder of manifests, or - for standard input")
	cmd.Flags().BoolVarP(&files.Recursive, "recursive", "R", false, "also read the folders in a folder")
	cmd.Flags().StringVarP(&files.Kustomize, "kustomize", "k", "", "a `FOLDER` with a kustomization")
	cmd.MarkFlagsMutuallyExclusive("kustomize", "filename")
	cmd.MarkFlagsMutuallyExclusive("kustomize", "recursive")
	registry, flags := addRegistryFlags(cmd), addClusterFlags(cmd)
	registry.addRewrite(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd) // First, since the group says which manifests are Revisor's.
		if err != nil {
			return err
		}
		items, warnings, err := readManifests(files)
		if printWarnings(cmd, warnings); err != nil {
			return err
		}
		ctx := cmd.Context()
		p := &planner{cluster: c, registries: registry.follow(cmd, c), around: c.surroundings(ctx)}
		p.fleet = sync.OnceValues(func() ([]extensionState, error) { return c.fleetWith(ctx, items) })
		p.plan(ctx, items)
		if slices.ContainsFunc(items, func(item *planItem) bool { return item.offline }) {
			printWarnings(cmd, []string{"what you may not write was validated against the CRDs of this program, and not by the API server and its admission policies"})
		}
		return show.printPlan(cmd, items)
	}
	show.showsChange(cmd)
	return cmd
}

type planner struct {
	cluster    *cluster
	registries *registryFlags
	fleet      func() ([]extensionState, error)
	// around comes to have the manifests' catalogs, policies and extensions in it.
	around surroundings
}

// plan takes the extensions last, so that they meet the other manifests as applied.
func (p *planner) plan(ctx context.Context, items []*planItem) {
	each := func(kind string, limit int, step func(context.Context, *planItem) error) {
		var group errgroup.Group
		group.SetLimit(limit)
		for _, item := range items {
			if item.Error == "" && (kind == "" || item.Kind == kind) {
				group.Go(func() error {
					if err := step(ctx, item); err != nil {
						item.Error = secret.Redact(err.Error(), secret.Values(item.content.Object)...)
					}
					return nil
				})
			}
		}
		_ = group.Wait() // Each item has its own error.
	}
	each("", concurrentPlans, p.cluster.admit)
	before := p.around
	each(v1.ClusterCatalogKind, 1, p.addCatalog)
	each(v1.ClusterCatalogKind, 1, func(_ context.Context, item *planItem) error { return p.planCatalog(item, before) })
	each(v1.ClusterRolloutPolicyKind, 1, p.planPolicy)
	each(clusterProxyKind, 1, p.planProxy)
	each(v1.ClusterExtensionKind, 1, p.addExtension)
	each(v1.ClusterExtensionKind, concurrentPlans, p.planExtension)
	findCollisions(items)
}

func (p *planner) addExtension(_ context.Context, item *planItem) error {
	if _, applied := sides[v1.ClusterExtension](item); item.Changed && !applied.Spec.Rollout.Paused {
		p.around.extensions = append(p.around.extensions, *applied)
	}
	return nil
}

func (p *planner) planExtension(ctx context.Context, item *planItem) error {
	_, applied := sides[v1.ClusterExtension](item)
	result, err := p.cluster.previewAmid(ctx, p.around, p.registries, applied)
	if err == nil {
		item.change, item.Changed = &result, item.Changed || result.Changed
	}
	return err
}

// findCollisions finds those between the manifests, of which the cluster knows nothing yet.
func findCollisions(items []*planItem) {
	first := map[v1.ObjectIdentity]string{}
	for _, item := range items {
		if item.change == nil {
			continue
		}
		for _, object := range item.Objects {
			id := v1.ObjectIdentity{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
			// A Namespace is borrowed, and a webhook configuration takes another name.
			if object.Action != diff.Added || slices.Contains([]string{"Namespace", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}, id.Kind) {
				continue
			}
			switch other, taken := first[id]; {
			case !taken:
				first[id] = item.Name
			case id.Kind == "ClusterRole":
				item.Warnings = append(item.Warnings, fmt.Sprintf("extension %q adds %s too; they share it if their rules are the same", other, id))
			default:
				item.Faults = append(item.Faults, fmt.Sprintf("extension %q adds %s too, and only one of them can have it", other, id))
			}
		}
	}
}

func (f *changeFlags) printPlan(cmd *cobra.Command, items []*planItem) error {
	var changed, blocked, failed int
	var firstError string
	screen := terminal.NewScreen(cmd.OutOrStdout())
	for i, item := range items {
		switch {
		case item.Error != "":
			failed, firstError = failed+1, cmp.Or(firstError, item.Error)
		case item.change != nil && len(item.Faults) > 0:
			blocked++
		case item.Changed:
			changed++
		}
		if !f.format.structured() {
			if i > 0 {
				screen.Printf(terminal.Plain, "")
			}
			item.print(screen, f.detail())
		}
	}
	if f.format.structured() {
		if err := f.format.print(cmd.OutOrStdout(), listOf(items)); err != nil {
			return err
		}
	} else if len(items) > 1 {
		screen.Printf(terminal.Plain, "")
		screen.Printf(terminal.Bold, "Plan: %d to change, %d blocked, %d with errors, %d unchanged", changed, blocked, failed, len(items)-changed-blocked-failed)
	}
	switch {
	case failed > 0:
		return &exitError{code: exitTrouble, err: fmt.Errorf("no plan for %d of %d items; the first: %s", failed, len(items), firstError)}
	case changed+blocked > 0:
		return &exitError{code: exitChanged}
	}
	return nil
}

func (item *planItem) print(screen *terminal.Screen, detail diff.Detail) {
	switch {
	case item.change != nil:
		item.change.print(screen, detail)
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
		screen.Printf(terminal.Plain, "")
		screen.Printf(terminal.Bold, "Extensions")
	}
	for _, effect := range item.Effects {
		printRows(screen, paragraph(terminal.Plain, "  "+effect.Extension+": ", effect.Message))
	}
}
