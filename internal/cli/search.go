package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

type searchOptions struct {
	from     string
	names    []string
	versions bool

	registry *registryFlags
	format   *dataFormat
	cluster  *clusterFlags
}

func newSearchCommand() *cobra.Command {
	o := &searchOptions{}
	cmd := &cobra.Command{
		Use:   "search [WORD...]",
		Short: "List the packages, channels and versions in the catalogs",
		Long: `Search lists the packages that have every WORD in their name, display name, description or keywords,
or in the kind or group of an API that they provide. If WORD is a package's whole name, it lists that package's versions.`,
		Example: `  revisor search service mesh
  revisor search argocd-operator

  # A catalog that is not in a cluster
  revisor search --from registry.example.com/catalog:latest --versions`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, strings.Join(args, " ")) },
	}
	cmd.Flags().BoolVar(&o.versions, "versions", false, "list every version of every package found")
	o.registry, o.format = addRegistryFlags(cmd), addDataFormat(cmd, asWide)
	o.addCatalogFlags(cmd)
	return cmd
}

// addCatalogFlags adds those that say where load finds the catalogs.
func (o *searchOptions) addCatalogFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&o.names, "catalog", nil, "look only in these ClusterCatalogs")
	cmd.Flags().StringVar(&o.from, "from", "", "look in this catalog folder, file or image, with no cluster")
	cmd.MarkFlagsMutuallyExclusive("catalog", "from")
	o.cluster = addClusterFlags(cmd)
	cmd.ValidArgsFunction = o.cluster.completePackage
	o.cluster.completeCatalogFlags(cmd, namedPackage)
}

// foundPackage is a search result, as -o json prints it.
type foundPackage struct {
	Name           string         `json:"name"`
	Catalog        string         `json:"catalog"`
	Priority       int32          `json:"priority"`
	DefaultChannel string         `json:"defaultChannel,omitempty"`
	Channels       []string       `json:"channels"`
	Deprecation    string         `json:"deprecation,omitempty"`
	Versions       []foundVersion `json:"versions"`
	DisplayName    string         `json:"displayName,omitempty"`
	Description    string         `json:"description,omitempty"`
	Keywords       []string       `json:"keywords,omitempty"`
	// InstallModes are those of the newest version.
	InstallModes []string `json:"installModes,omitempty"`

	relevance int
}

type foundVersion struct {
	Version     string   `json:"version"`
	Bundle      string   `json:"bundle"`
	Image       string   `json:"image"`
	Channels    []string `json:"channels,omitempty"`
	Requires    []string `json:"requires,omitempty"`
	Deprecation string   `json:"deprecation,omitempty"`
}

func (o *searchOptions) run(cmd *cobra.Command, word string) error {
	catalogs, err := o.load(cmd, word)
	if err != nil {
		return err
	}
	found, exact := search(catalogs, word)
	switch {
	case len(found) == 0:
		return catalog.UnknownPackage(catalogs, word)
	case o.format.structured():
		return o.format.print(cmd.OutOrStdout(), listOf(found))
	case exact || o.versions:
		if pkg := found[0]; exact {
			// On standard error, so that a script still reads a table.
			cmd.PrintErrln(terminal.Line(fmt.Sprintf("%s (default channel: %s; install modes: %s) %s",
				cmp.Or(pkg.DisplayName, pkg.Name),
				cmp.Or(pkg.DefaultChannel, "none"), cmp.Or(strings.Join(pkg.InstallModes, ", "),
					"not stated"), pkg.Description)))
		}
		return printTable(cmd.OutOrStdout(), versionRows(found, *o.format == asWide))
	}
	return printTable(cmd.OutOrStdout(), packageRows(found))
}

func (o *searchOptions) load(cmd *cobra.Command, word string) ([]catalog.Catalog, error) {
	if o.from != "" {
		o.registry.warnIfLocal(cmd, o.from)
		index, err := readCatalog(cmd.Context(), o.registry.client(), o.from)
		if err != nil {
			return nil, err
		}
		printWarnings(cmd, index.Warnings)
		return []catalog.Catalog{{Name: o.from, Index: index}}, nil
	}
	c, err := o.cluster.connect(cmd)
	if err != nil {
		return nil, err
	}
	listed, err := c.catalogs(cmd.Context(), word, o.names...)
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, errNoCatalog("To look in a catalog image without adding it, use --from.")
	}
	o.registry.follow(cmd, c)
	for i := range listed {
		l := &listed[i]
		if err := o.registry.verifier().VerifyCatalog(cmd.Context(), l.ClusterCatalog); err != nil {
			l.Index, l.Problem = nil, err
		}
		if l.Index == nil {
			cmd.PrintErrf("warning: catalog %q is left out: %s\n", l.Name, terminal.Line(l.Problem.Error()))
		}
	}
	catalogs := catalog.Everything().Select(listed).Loaded
	if len(catalogs) == 0 {
		return nil, errors.New("no catalog could be read")
	}
	return catalogs, nil
}

// search returns the packages of that very name if there are any, else all that mention the word.
func search(catalogs []catalog.Catalog, word string) (found []foundPackage, exact bool) {
	exact = slices.ContainsFunc(catalogs, func(c catalog.Catalog) bool { return c.Index.Packages[word] != nil })
	for _, c := range catalogs {
		for name, pkg := range c.Index.Packages {
			if relevance := pkg.Relevance(word); name == word || !exact && relevance > 0 {
				found = append(found, describePackage(c, pkg, relevance))
			}
		}
	}
	slices.SortFunc(found, func(a, b foundPackage) int {
		return cmp.Or(cmp.Compare(b.relevance, a.relevance), cmp.Compare(a.Name, b.Name),
			cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Catalog, b.Catalog))
	})
	return found, exact
}

func describePackage(c catalog.Catalog, pkg *catalog.Package, relevance int) foundPackage {
	found := foundPackage{
		Name: pkg.Name, Catalog: c.Name, Priority: c.Priority,
		DefaultChannel: pkg.DefaultChannel, Channels: pkg.ChannelNames(), Deprecation: pkg.Deprecation,
		relevance:   relevance,
		DisplayName: pkg.About.DisplayName, Description: pkg.About.Description, Keywords: pkg.About.Keywords,
		InstallModes: pkg.About.InstallModes,
	}
	for _, bundle := range pkg.Bundles {
		version := foundVersion{
			Version: bundle.Version.String(), Bundle: bundle.Name, Image: bundle.Image,
			Channels: pkg.ChannelsOf(bundle.Name), Deprecation: bundle.Deprecation,
		}
		for _, requirement := range bundle.Requires {
			version.Requires = append(version.Requires, requirement.String())
		}
		found.Versions = append(found.Versions, version)
	}
	return found
}

// modes is short for the install modes: All,Own.
func (p foundPackage) modes() string {
	return strings.NewReplacer("Namespaces", "", "Namespace", "").Replace(strings.Join(p.InstallModes, ","))
}

func packageRows(found []foundPackage) [][]string {
	rows := [][]string{{"PACKAGE", "CATALOG", "NEWEST", "VERSIONS", "CHANNELS", "DEFAULT", "MODES", "NOTE"}}
	for _, pkg := range found {
		rows = append(rows, []string{
			pkg.Name, pkg.Catalog, pkg.Versions[0].Version, strconv.Itoa(len(pkg.Versions)), strings.Join(pkg.Channels,
				","), pkg.DefaultChannel,
			pkg.modes(), cmp.Or(searchNote(pkg.Deprecation, nil),
				terminal.Truncate(cmp.Or(pkg.Description, pkg.DisplayName), 60)),
		})
	}
	return rows
}

func versionRows(found []foundPackage, wide bool) [][]string {
	row := func(image string, cells ...string) []string {
		if wide {
			return slices.Insert(cells, len(cells)-1, image)
		}
		return cells
	}
	rows := [][]string{row("IMAGE", "PACKAGE", "CATALOG", "VERSION", "CHANNELS", "NOTE")}
	for _, pkg := range found {
		for _, v := range pkg.Versions {
			rows = append(rows, row(v.Image, pkg.Name, pkg.Catalog, v.Version, strings.Join(v.Channels, ","),
				searchNote(cmp.Or(v.Deprecation, pkg.Deprecation), v.Requires)))
		}
	}
	return rows
}

func searchNote(deprecation string, requires []string) string {
	var notes []string
	if deprecation != "" {
		firstLine, _, _ := strings.Cut(deprecation, "\n")
		notes = append(notes, "deprecated: "+terminal.Truncate(firstLine, 80))
	}
	if len(requires) > 0 {
		notes = append(notes, "needs "+strings.Join(requires, ", "))
	}
	return strings.Join(notes, "; ")
}

// catalogs returns the enabled catalogs, or those of them that are named.
func (c *cluster) catalogs(ctx context.Context, search string, names ...string) ([]catalog.Listed, error) {
	all, err := c.Catalogs(ctx, search, names...)
	all = slices.DeleteFunc(all, func(listed catalog.Listed) bool { return !catalog.Enabled(listed.ClusterCatalog) })
	for _, name := range names {
		if err == nil && !slices.ContainsFunc(all, func(listed catalog.Listed) bool { return listed.Name == name }) {
			return nil, fmt.Errorf("there is no available catalog %q; \"kubectl get clustercatalogs.%s\" shows those there are", name, v1.GroupVersion.Group)
		}
	}
	return all, err
}

// readCatalog reads a folder or a file if there is one of that name, else an image.
func readCatalog(ctx context.Context, registry *registry.Client, location string) (*catalog.Index, error) {
	if _, err := os.Stat(location); errors.Is(err, os.ErrNotExist) && looksLikeImage(location) {
		return registry.PullCatalog(ctx, location)
	}
	return catalog.ReadPath(location)
}
