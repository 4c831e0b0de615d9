package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

type showOptions struct {
	channels []string
	samples  bool

	search searchOptions
	bundle *renderFlags
}

func newShowCommand() *cobra.Command {
	o := &showOptions{}
	cmd := &cobra.Command{
		Use:   "show PACKAGE|BUNDLE|CHART",
		Short: "Describe what a package would install, what it needs, and its sample resources",
		Long: `Show describes the version that "revisor install" would take: its APIs, objects, images and rights, what it needs
and does not ship, and its sample resources. It pulls the bundle from here. Only a PACKAGE without --from needs a cluster.`,
		Example: `  revisor show argocd-operator
  revisor show argocd-operator --version 0.17.0 --samples > samples.yaml
  revisor show widgets --repo https://charts.example.com`,
		Args: arguments(1, 1, "a package, a bundle or a chart"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	o.search.registry, o.search.format = addRegistryFlags(cmd), addDataFormat(cmd)
	o.bundle = addOfflineFlags(cmd, o.search.registry)
	flags := cmd.Flags()
	flags.StringVar(&o.bundle.version, "version", "", "a version or a range, of which the newest is taken")
	flags.StringSliceVar(&o.channels, "channel", nil, "look only in these channels (default: the package's default channel)")
	flags.BoolVar(&o.samples, "samples", false, "print only the sample resources, as manifests")
	o.search.addCatalogFlags(cmd)
	cmd.ValidArgsFunction = orFiles(cmd.ValidArgsFunction)
	return cmd
}

func (o *showOptions) run(cmd *cobra.Command, location string) error {
	var about catalog.About
	if _, err := os.Stat(location); err != nil && o.bundle.repo == "" && !strings.ContainsAny(location, "/:") {
		choice, err := o.choose(cmd, location)
		if err != nil {
			return err
		}
		location, about, o.bundle.version = choice.Bundle.Image, choice.Package.About, ""
	}
	rendered, err := o.bundle.offline(cmd, location)
	if err != nil {
		return err
	}
	profile, err := preview.ProfileOf(rendered[0])
	if err != nil {
		return err
	}
	profile.Description = cmp.Or(profile.Description, about.Description)
	printWarnings(cmd, profile.Warnings)
	samples := make([]*unstructured.Unstructured, len(profile.Samples))
	for i, sample := range profile.Samples {
		samples[i] = &unstructured.Unstructured{Object: sample}
	}
	switch {
	case o.samples && len(samples) == 0:
		return fmt.Errorf("%s %s has no sample resources", profile.Package, profile.Version)
	case o.samples:
		return printObjects(cmd, samples, cmp.Or(*o.search.format, asYAML))
	}
	return o.search.format.show(cmd, profile, func(screen *terminal.Screen) { printProfile(screen, profile, samples) })
}

// choose returns the bundle that install would.
func (o *showOptions) choose(cmd *cobra.Command, name string) (catalog.Choice, error) {
	catalogs, err := o.search.load(cmd, "")
	if err != nil {
		return catalog.Choice{}, err
	}
	query, _, err := catalog.QueryFor(&v1.CatalogFilter{PackageName: name, Version: o.bundle.version, Channels: o.channels}, nil)
	if err != nil {
		return catalog.Choice{}, err
	}
	choice, err := catalog.Resolve(catalogs, query)
	if err != nil || o.bundle.version != "" || len(o.channels) > 0 {
		return choice, err
	}
	query.Channels, _ = choice.Package.Default() // Without a default, install follows every channel.
	return catalog.Resolve(catalogs, query)
}

func printProfile(screen *terminal.Screen, profile preview.Profile, samples []*unstructured.Unstructured) {
	screen.Printf(terminal.Bold, "%s %s", profile.Package, profile.Version)
	for _, fact := range [][2]string{
		{"", profile.Description}, {"install modes: ", strings.Join(profile.InstallModes, ", ")},
		{"suggested namespace: ", profile.SuggestedNamespace}, {"oldest Kubernetes: ", profile.MinKubeVersion},
	} {
		if fact[1] != "" {
			screen.Printf(terminal.Plain, "%s%s", fact[0], fact[1])
		}
	}
	screen.Heading("Installs")
	profile.PrintOverview(screen)
	var provides, names []string
	for _, api := range profile.Provides {
		provides = append(provides, fmt.Sprintf("%s (%s/%s)", api.Kind, api.Group, api.Version))
	}
	needs := profile.Requires
	for _, reference := range profile.Unshipped {
		needs = append(needs, fmt.Sprintf("%s, which it does not ship, for %s", reference.Object, reference.Workload))
	}
	for _, sample := range samples {
		names = append(names, sample.GetKind()+" "+sample.GetName())
	}
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			screen.Heading(heading)
		}
		for _, line := range lines {
			screen.Printf(terminal.Plain, "  %s", line)
		}
	}
	section("Provides", provides)
	section("Needs", needs)
	section("Samples, which --samples prints", names)
}
