package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

type installOptions struct {
	name, namespace, serviceAccount string
	createNamespace, dryRun         bool
	withDependencies                bool
	suggestedNamespace              bool

	registry *registryFlags
	spec     *specFlags
	format   *dataFormat
	wait     *waitFlags
	cluster  *clusterFlags
}

func newInstallCommand() *cobra.Command {
	o := &installOptions{}
	cmd := &cobra.Command{
		Use:   "install PACKAGE|IMAGE|CHART",
		Short: "Install an operator from a catalog, a bundle image or a Helm chart",
		Long: "Install creates a ClusterExtension and shows its rollout. An argument with a slash in it is a bundle image.\n" +
			"A chart is named as oci://host/path/NAME, or as NAME --repo URL.",
		Example: `  # The newest version in its default channel, into a new namespace of the same name
  revisor install argocd-operator

  # One bundle image, holding later upgrades for approval
  revisor install registry.example.com/argocd-bundle:v0.17.0 --name argocd -n ops --approval Manual

  # A chart, which follows the patches of one minor version
  revisor install widgets --repo https://charts.example.com --version 1.4.x -f values.yaml

  # Print the manifest to keep in Git
  revisor install argocd-operator --version 0.17.x --dry-run`,
		Args: arguments(1, 1, "a package or a bundle image"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "name of the extension (default: the package, the chart, or the image's last name without -bundle)")
	flags.StringVarP(&o.namespace, "namespace", "n", "",
		"namespace for the operator (default: one named after the extension, created if missing)")
	flags.BoolVar(&o.suggestedNamespace, "suggested-namespace", false,
		"use the namespace that the bundle suggests, created if missing")
	cmd.MarkFlagsMutuallyExclusive("namespace", "suggested-namespace")
	flags.BoolVar(&o.createNamespace, "create-namespace", false, "create --namespace if it is missing")
	flags.StringVar(&o.serviceAccount, "service-account", "",
		"write the operator's objects as this account, in its namespace")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the ClusterExtension instead of creating it")
	flags.BoolVar(&o.withDependencies, "with-dependencies", false,
		"also install the packages that it needs and the cluster lacks")
	o.registry = addRegistryFlags(cmd)
	o.spec, o.format, o.wait, o.cluster = addSpecFlags(cmd), addDataFormat(cmd), addWaitFlags(cmd,
		true), addClusterFlags(cmd)
	flags.StringVar(&o.spec.chart.releaseName, "release-name", "",
		"what a chart's templates see as .Release.Name (default: the extension's name)")
	cmd.ValidArgsFunction = o.cluster.completePackage
	o.cluster.completeCatalogFlags(cmd, namedPackage)
	return cmd
}

func (o *installOptions) run(cmd *cobra.Command, source string) error {
	extension, err := o.extension(cmd, source)
	if err != nil {
		return err
	}
	var c *cluster
	if o.dryRun && !o.withDependencies && (!o.suggestedNamespace || extension.Spec.Source.Catalog == nil) {
		c = o.cluster.guessGroup(cmd)
	} else if c, err = o.cluster.connect(cmd); err != nil {
		return err
	}
	if c != nil {
		o.registry.follow(cmd, c)
	}
	extension.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionKind)) // The cluster has told the group.
	if err := o.lookUpPackage(cmd, c, extension.Spec.Source.Catalog); err != nil {
		return fmt.Errorf("nothing was installed: %w", err)
	}
	if o.suggestedNamespace {
		if err := o.useSuggestedNamespace(cmd, c, &extension.Spec); err != nil {
			return err
		}
	}
	if o.withDependencies {
		return o.installWithDependencies(cmd, c, extension)
	}
	if err := o.registry.verifySpec(cmd, c, extension); err != nil {
		return fmt.Errorf("nothing was installed: %w", err)
	}
	if o.dryRun {
		return cmp.Or(*o.format, asYAML).printToApply(cmd, extension)
	}
	return withResult(cmd, c, *o.format, extension, func() error { return o.install(cmd, c, extension) })
}

// install creates one extension, and follows its rollout.
func (o *installOptions) install(cmd *cobra.Command, c *cluster, extension *v1.ClusterExtension) error {
	err := c.Create(cmd.Context(), extension, access.FieldOwner)
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the extension %q exists already; change it with \"revisor upgrade\", or choose another --name", extension.Name)
	}
	if err != nil {
		return err
	}
	sayInstalling(cmd, extension)
	return o.wait.follow(cmd, c, extension)
}

func sayInstalling(cmd *cobra.Command, extension *v1.ClusterExtension) {
	say(cmd, "Installing %s in namespace %s, from %s", extension.Name, extension.Spec.Namespace, sourceOf(extension))
}

var withDashes = strings.NewReplacer("_", "-", ".", "-")

func (o *installOptions) extension(cmd *cobra.Command, source string) (*v1.ClusterExtension, error) {
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(o.name, source)}}
	spec := &extension.Spec
	spec.Source = v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: &v1.CatalogFilter{PackageName: source}}
	isArchive := strings.HasSuffix(source, ".tgz") && !strings.Contains(source, "://")
	if isArchive || strings.Contains(source, "/") && chart.IsFolder(source) {
		return nil, errors.New(`the cluster cannot read a chart on disk; put it in a registry with "helm push" first`)
	}
	named, err := chartSource(source, o.spec.chart.repo)
	switch {
	case err != nil:
		return nil, err
	case named != nil && o.suggestedNamespace:
		return nil, errors.New("a chart suggests no namespace; name one with --namespace")
	case named != nil:
		extension.Name = cmp.Or(o.name, withDashes.Replace(strings.ToLower(named.Name)))
		spec.Source = v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: named}
	case strings.Contains(source, "/"):
		repository, err := repositoryOf(source)
		if err != nil {
			return nil, err
		}
		extension.Name = cmp.Or(o.name, withDashes.Replace(strings.TrimSuffix(path.Base(repository), "-bundle")))
		spec.Source = v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: source}}
	case strings.ContainsAny(source, ":@"):
		return nil, fmt.Errorf("%q is neither a package nor an image with a registry; to pick a package's version, use --version", source)
	}
	spec.Namespace = cmp.Or(o.namespace, extension.Name)
	spec.Install.CreateNamespace = o.createNamespace || o.namespace == "" && o.serviceAccount == ""
	if o.serviceAccount != "" {
		spec.ServiceAccount = &v1.ServiceAccountReference{Name: o.serviceAccount}
	}
	return extension, o.spec.apply(cmd, spec)
}

func repositoryOf(image string) (string, error) {
	if strings.HasPrefix(image, ".") || strings.HasPrefix(image, "/") {
		return "", errors.New("the cluster cannot read a folder or a file; make it an image with \"revisor push\" first")
	}
	reference, err := names.ParseImage(image)
	if err != nil {
		return "", fmt.Errorf("%q is not an image reference such as registry.example.com/bundle:v1.0.0; %w", image, err)
	}
	return reference.Context().RepositoryStr(), nil
}

// withResult runs a change. With -o, its progress goes to standard error, and the extension as it ends up to standard
// output.
func withResult(cmd *cobra.Command, c *cluster, format dataFormat, extension *v1.ClusterExtension, change func() error) error {
	if !format.structured() {
		return change()
	}
	out := cmd.OutOrStdout()
	cmd.SetOut(cmd.ErrOrStderr())
	if err := change(); err != nil {
		return err
	}
	if err := c.Get(cmd.Context(), client.ObjectKeyFromObject(extension), extension); err != nil {
		return err
	}
	return format.print(out, forOutput(extension))
}
