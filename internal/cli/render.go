package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

type renderFlags struct {
	options    render.Options
	configFile string
	proxy      proxyFlags
	output     dataFormat

	// These are about the ServiceAccount that installs the bundle.
	installerRBAC, allowClusterAdmin bool
	account                          string

	images    bool
	registry  *registryFlags
	templates *templateFlags
	// These name a chart in a repository.
	repo, version string
}

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render BUNDLE",
		Short: "Print the objects that a bundle or a chart would install",
		Long: `Print the objects that a bundle or a chart would install, and then a chart's hooks. No cluster is needed.
BUNDLE is a folder, an image, a chart's archive, oci://host/path/NAME, or a chart's NAME with --repo.`,
		Example: `  revisor render ./bundle --namespace ops
  revisor render registry.example.com/widgets-bundle:1.2.0 --config config.yaml -o json
  revisor render ./chart --values values.yaml --set replicas=2`,
	}
	flags, set := rendersBundle(cmd), cmd.Flags()
	set.BoolVar(&flags.installerRBAC, "installer-rbac", false, `print instead what "revisor rbac" does`)
	set.BoolVar(&flags.images, "images", false, "print instead the images to mirror, a line each")
	cmd.MarkFlagsMutuallyExclusive("images", "output")
	cmd.MarkFlagsMutuallyExclusive("images", "installer-rbac")
	flags.registry.addRewrite(cmd)
	return cmd
}

func newRBACCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac BUNDLE",
		Short: "Print a ServiceAccount with the least rights that install a bundle",
		Long: `Print a ServiceAccount for spec.serviceAccount, with the least roles that install, repair and remove a bundle's objects.
BUNDLE is a bundle or a chart, as for "revisor render". No cluster is needed. The flags must match the extension, since they decide which objects there are.
It refuses, and says why, if those roles amount to cluster-admin.`,
		Example: "  revisor rbac registry.example.com/widgets-bundle:1.2.0 -n payments | kubectl apply -f -",
	}
	rendersBundle(cmd).installerRBAC = true
	return cmd
}

// rendersBundle makes cmd render its one argument, with the flags that shape the objects.
func rendersBundle(cmd *cobra.Command) *renderFlags {
	flags := &renderFlags{options: render.Options{CertProvider: render.Builtin}, output: asYAML}
	cmd.Args = arguments(1, 1, "a bundle's folder or image")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return flags.explain(flags.run(cmd, args[0])) }
	set := cmd.Flags()
	set.StringVarP(&flags.options.Namespace, "namespace", "n", "default", "the namespace to install into")
	set.BoolVar(&flags.options.CreateNamespace, "create-namespace", false, "count in the Namespace")
	set.BoolVar(&flags.options.UserRoles, "user-roles", false, "count in the roles of spec.install.userRoles")
	set.StringVar(&flags.configFile, "config", "",
		"a `FILE` with the content of spec.config.inline, or - for standard input")
	set.Var(&flags.options.CertProvider, "cert-provider",
		"who issues webhook certificates: builtin, cert-manager or openshift-service-ca")
	set.StringVar(&flags.account, "service-account", "",
		"the name of the account that installs (default: PACKAGE-installer)")
	set.BoolVar(&flags.allowClusterAdmin, "allow-cluster-admin", false,
		"print that account's roles even if they amount to cluster-admin")
	set.StringVar(&flags.repo, "repo", "", repoUsage)
	set.StringVar(&flags.version, "version", "", "version or range of a chart in a repository; empty is the newest")
	flags.proxy.addTo(set, "the operator's")
	set.StringVar(&flags.proxy.caFile, "trusted-ca", "", "a PEM `FILE` of certificates for the operator to trust")
	addChoice(cmd, &flags.output, "output", "o", "output format", asYAML, asJSON)
	flags.registry, flags.templates = addRegistryFlags(cmd), addTemplateFlags(cmd)
	return flags
}

// explain has an error in the config name the file, and not an extension's field.
func (f *renderFlags) explain(err error) error {
	if invalid, ok := errors.AsType[*render.ConfigError](err); ok {
		return errors.New(invalid.In(cmp.Or(f.configFile, "--config FILE")))
	}
	return err
}

func (f *renderFlags) run(cmd *cobra.Command, location string) error {
	var err error
	if f.configFile != "" {
		if f.options.Config, err = readConfigFile(f.configFile, cmd.InOrStdin()); err != nil {
			return err
		}
	}
	if f.options.Proxy, err = f.proxy.read(); err != nil {
		return err
	}
	f.options.Proxy = f.options.Proxy.Completed().WithHostRoots()
	mirrors, err := f.registry.rewrites(cmd)
	if err != nil {
		return err
	} else if mirrors != nil {
		f.options.RewriteImage = mirrors.Rewrite
	}
	f.registry.warnIfLocal(cmd, location)
	parsed, location, err := f.read(cmd, location)
	if err != nil {
		return err
	}
	if f.images && parsed.MediaType == v1.MediaTypeRegistry {
		return printImages(cmd.OutOrStdout(), location, parsed.Images())
	}
	f.options.OperatorConditions = f.installerRBAC // The rights must do on a cluster that serves them.
	result, err := f.templates.render(cmd, parsed, f.options)
	if err != nil {
		return err
	}
	printWarnings(cmd, result.Warnings)
	objects := result.WithHooks()
	if f.images {
		return printImages(cmd.OutOrStdout(), location, bundle.ImagesIn(objects...))
	}
	if f.installerRBAC {
		objects = append(objects, f.templates.renderUpgrade(cmd, parsed, f.options)...)
		if objects, err = f.rbacFor(cmd, parsed, objects); err != nil {
			return err
		}
	}
	return printObjects(cmd, objects, f.output)
}

// readConfigFile reads the file that --config names.
func readConfigFile(name string, input io.Reader) (render.Config, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return render.Config{}, fmt.Errorf("--config: %w", err)
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, render.MaxConfigBytes+1))
	if err != nil {
		return render.Config{}, fmt.Errorf("--config: %w", err)
	}
	config, err := render.ParseConfig(data)
	if err != nil {
		return config, err
	}
	return config, render.CheckQuotes(data)
}

// read also returns where the bundle is, which for a chart in a repository is the reference to its version.
func (f *renderFlags) read(cmd *cobra.Command, location string) (*bundle.Bundle, string, error) {
	switch named, err := chartSource(location, f.repo); {
	case err != nil:
		return nil, "", err
	case named != nil:
		pulled, err := f.registry.pullChart(cmd, named, f.version)
		return pulled.Bundle, pulled.Reference, err
	case f.version != "":
		return nil, "", errors.New("--version is for a chart in a repository, named as oci://… or as NAME --repo URL")
	}
	read, err := readBundle(cmd.Context(), f.registry.client(), location)
	return read, location, err
}

// readBundle reads a folder or a chart's archive if there is one of that name, else an image.
func readBundle(ctx context.Context, registry *registry.Client, location string) (*bundle.Bundle, error) {
	info, err := os.Stat(location)
	switch {
	case chart.IsFolder(location):
		return readChartFolder(location)
	case err == nil && info.IsDir():
		files, err := bundle.ReadDir(location)
		if err != nil {
			return nil, err
		}
		return bundle.Parse(files)
	case err == nil:
		return readChartArchive(location)
	case !looksLikeImage(location):
		return nil, fmt.Errorf("%w; give a bundle's folder, or an image as registry/repository:tag, or a chart's name with --repo", err)
	}
	fetched, err := registry.Fetch(ctx, location)
	if err != nil {
		return nil, err
	}
	return bundle.Decode(fetched.Content)
}

// looksLikeImage keeps a mistyped folder name from being sent to Docker Hub.
func looksLikeImage(location string) bool {
	if filepath.IsAbs(location) || strings.HasPrefix(location, ".") {
		return false
	}
	host, _, hasPath := strings.Cut(location, "/")
	return strings.ContainsAny(location, ":@") || hasPath && strings.Contains(host, ".")
}

func printImages(out io.Writer, location string, images []string) error {
	if _, err := os.Stat(location); err != nil && !slices.Contains(images, location) {
		images = slices.Insert(images, 0, location)
	}
	for _, image := range images {
		if _, err := fmt.Fprintln(out, terminal.Line(image)); err != nil {
			return err
		}
	}
	return nil
}

// rbacFor returns the account and the roles that install a bundle's objects. It refuses roles that would make
// cluster-admin of whoever may act as the account.
func (f *renderFlags) rbacFor(
	cmd *cobra.Command, source *bundle.Bundle, objects []*unstructured.Unstructured,
) ([]*unstructured.Unstructured, error) {
	account := check.Account{Namespace: f.options.Namespace, Name: cmp.Or(f.account, source.Package+"-installer")}
	escalations, err := check.InstallerEscalations(objects, f.templates.cluster.lookups...)
	if err != nil {
		return nil, err
	}
	var refusals, warnings []string
	for _, escalation := range escalations {
		switch {
		case escalation.Possible:
			warnings = append(warnings, fmt.Sprintf("%s may be able to become cluster-admin by %s", account, escalation))
		case f.allowClusterAdmin:
			warnings = append(warnings, fmt.Sprintf("%s amounts to cluster-admin by %s", account, escalation))
		default:
			refusals = append(refusals, terminal.Line(escalation.String()))
		}
	}
	if len(refusals) > 0 {
		return nil, fmt.Errorf("the rights that install %s amount to cluster-admin:\n  %s\n"+
			"Whoever may act as %s would have that. Leave this operator to the administrators, "+
			"or pass --allow-cluster-admin to print the roles all the same",
			source.Name, strings.Join(refusals, "\n  "), account)
	}
	printWarnings(cmd, warnings)
	return check.InstallerRBAC(objects, account, source.Name, f.templates.cluster.lookups...)
}
