package cli

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// The functions here complete what the cluster's catalogs know. A completion has no room for an error.

// asCompletion turns a call of kubectl_complete-revisor, which kubectl makes for its plugin, into cobra's request.
func asCompletion(args []string) []string {
	if !strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") {
		return args
	}
	return slices.Concat([]string{"kubectl-revisor", cobra.ShellCompRequestCmd}, args[1:])
}

func matching(words []string, prefix string) ([]string, cobra.ShellCompDirective) {
	// What a catalog calls a name goes to a shell.
	isPlain := func(r rune) bool { return r > ' ' && r < 0x7f && !strings.ContainsRune("\"$&'();<>\\`|", r) }
	var found []string
	for _, word := range words {
		if strings.HasPrefix(word, prefix) && !slices.Contains(found, word) &&
			!strings.ContainsFunc(word, func(r rune) bool { return !isPlain(r) }) {
			found = append(found, word)
		}
	}
	return found, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// isPath reports whether the shell should complete a word as a file.
func isPath(word string) bool { return strings.IndexAny(word, "./~") == 0 }

// orFiles is for an argument that may also be a folder or an archive.
func orFiles(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if isPath(prefix) || len(args) > 0 && isPath(args[0]) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return complete(cmd, args, prefix)
	}
}

// loadedCatalogs returns those that --catalog names, or all, with the packages that may match a word.
func (f *clusterFlags) loadedCatalogs(cmd *cobra.Command, word string) []catalog.Catalog {
	c, err := f.connect(cmd)
	if err != nil {
		return nil
	}
	names, _ := cmd.Flags().GetStringSlice("catalog")
	listed, _ := c.catalogs(cmd.Context(), word, names...)
	return catalog.Everything().Select(listed).Loaded
}

// completePackage completes the first argument with the names of packages.
func (f *clusterFlags) completePackage(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 {
		for _, c := range f.loadedCatalogs(cmd, prefix) {
			names = slices.AppendSeq(names, maps.Keys(c.Index.Packages))
		}
	}
	return matching(slices.Sorted(slices.Values(names)), prefix)
}

// completeCatalogFlags completes those of --catalog, --channel and --version that cmd has. packageOf tells the package
// from the command's first argument.
func (f *clusterFlags) completeCatalogFlags(cmd *cobra.Command, packageOf func(*cobra.Command, string) string) {
	fromPackage := func(list func(*catalog.Package) []string) cobra.CompletionFunc {
		return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			var words []string
			if len(args) > 0 {
				name := packageOf(cmd, args[0])
				for _, c := range f.loadedCatalogs(cmd, name) {
					if pkg := c.Index.Packages[name]; pkg != nil {
						words = append(words, list(pkg)...)
					}
				}
			}
			return matching(words, prefix)
		}
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"catalog": f.completeCatalog, "channel": fromPackage((*catalog.Package).ChannelNames),
		"version": fromPackage(versionsOf),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails for a flag that the command lacks.
	}
}

func versionsOf(pkg *catalog.Package) (versions []string) {
	for _, bundle := range pkg.Bundles {
		versions = append(versions, bundle.Version.String())
	}
	return versions
}

func (f *clusterFlags) completeCatalog(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var list v1.ClusterCatalogList
	if c, err := f.connect(cmd); err == nil {
		_ = c.List(cmd.Context(), &list)
	}
	var names []string
	for _, each := range list.Items {
		names = append(names, each.Name)
	}
	return matching(names, prefix)
}

// namedPackage is for a command whose argument is the package.
func namedPackage(_ *cobra.Command, name string) string { return name }

// installedPackage is for a command whose argument is an extension.
func (f *clusterFlags) installedPackage(cmd *cobra.Command, name string) string {
	if _, state, err := f.open(cmd, name); err == nil && state.extension.Spec.Source.Catalog != nil {
		return state.extension.Spec.Source.Catalog.PackageName
	}
	return name
}
