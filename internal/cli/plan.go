package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
)

func newPlanCommand() *cobra.Command {
	var files []string
	var show changeFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying a ClusterExtension would change, and write nothing",
		Long: `Plan takes the controller's own steps for each ClusterExtension in FILE: what should run, what holds it back, and the checks.
A new bundle is pulled from here, with your registry credentials. It exits 0 for no change, 1 for a change and 2 for an error.`,
		Example: "  revisor plan -f argocd.yaml\n  kubectl kustomize operators/ | revisor plan -f - --summary",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringSliceVarP(&files, "filename", "f", nil, "a `FILE` or folder of manifests, or - for standard input; other kinds are ignored")
	registry, flags := addRegistryFlags(cmd), addClusterFlags(cmd)
	registry.addRewrite(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd) // First, since the group says which manifests are Revisor's.
		if err != nil {
			return err
		}
		extensions, err := readExtensions(files)
		if err != nil {
			return err
		}
		registry.follow(cmd, c)
		changes := make([]change, len(extensions))
		for i, wanted := range extensions {
			if changes[i], err = c.preview(cmd.Context(), registry, wanted); err != nil {
				return fmt.Errorf("%s: %w", wanted.Name, err)
			}
		}
		if screen := terminal.NewScreen(cmd.OutOrStdout()); !show.format.structured() {
			for i, result := range changes {
				if i > 0 {
					screen.Printf(terminal.Plain, "")
				}
				result.print(screen, show.detail())
			}
		} else if err := show.format.print(cmd.OutOrStdout(), listOf(changes)); err != nil {
			return err
		}
		if slices.ContainsFunc(changes, func(result change) bool { return result.Changed }) {
			return &exitError{code: exitChanged}
		}
		return nil
	}
	show.showsChange(cmd)
	return cmd
}

// readExtensions reads files as kubectl does.
func readExtensions(files []string) (extensions []*v1.ClusterExtension, _ error) {
	if len(files) == 0 {
		return nil, errors.New("give the manifest with -f FILE, or -f - for standard input")
	}
	found, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &resource.FilenameOptions{Filenames: files}).Flatten().Do().Infos()
	for _, info := range found {
		manifest, ok := info.Object.(*unstructured.Unstructured)
		if !ok || manifest.GroupVersionKind() != v1.GroupVersion.WithKind(v1.ClusterExtensionKind) {
			continue
		}
		wanted := &v1.ClusterExtension{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(manifest.Object, wanted, true); err != nil {
			return nil, fmt.Errorf("%s: %w", info.Source, err)
		}
		source := wanted.Spec.Source
		if wanted.Name == "" || wanted.Spec.Namespace == "" || (source.SourceType == v1.SourceTypeImage) != (source.Image != nil) ||
			(source.SourceType == v1.SourceTypeCatalog) != (source.Catalog != nil) || source.Image == nil && source.Catalog == nil {
			return nil, fmt.Errorf("%s: a ClusterExtension needs metadata.name, spec.namespace, and in spec.source either sourceType: Image with image or sourceType: Catalog with catalog", info.Source)
		}
		extensions = append(extensions, wanted)
	}
	if err == nil && len(extensions) == 0 {
		err = fmt.Errorf("%s holds no %s of %s", strings.Join(files, ", "), v1.ClusterExtensionKind, v1.GroupVersion)
	}
	return extensions, err
}
