package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/deploy"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

// clusterFlags are kubectl's flags for reaching a cluster.
type clusterFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := &clusterFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	flags.StringVar(&f.rules.ExplicitPath, "kubeconfig", "", "path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext.Description = "kubeconfig context to use; kubectl's --as, --server, --token and the like work too"
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, flags, names)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "kubeconfig" && flag.Name != "context" })
	cmd.Flags().AddFlagSet(flags) // a flag that the command has defined already wins
	_ = cmd.RegisterFlagCompletionFunc("context", f.completeContexts)
	return f
}

// cluster is a connection to the API server.
type cluster struct{ access.Client }

var errNoCluster = errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")

// connect also makes the API group of the cluster's Revisor the program's.
func (f *clusterFlags) connect(cmd *cobra.Command) (*cluster, error) {
	return f.connectWithin(cmd.Context(), cmd)
}

// guessGroup is for a command that needs no cluster, but prints manifests that are most likely meant for this one.
// It returns nil if there is none.
func (f *clusterFlags) guessGroup(cmd *cobra.Command) *cluster {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	c, err := f.connectWithin(ctx, cmd)
	if err != nil && !errors.Is(err, errNoCluster) {
		printWarnings(cmd, []string{fmt.Sprintf("assuming the API group %s: %s", v1.GroupVersion.Group, err)})
	}
	return c
}

func (f *clusterFlags) connectWithin(ctx context.Context, cmd *cobra.Command) (*cluster, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, err
	}
	config = kube.Redacting(config)
	config.QPS = -1
	config.WarningHandler = rest.NewWarningWriter(cleanWriter{cmd.ErrOrStderr()},
		rest.WarningWriterOptions{Deduplicate: true})
	group, err := deploy.FindGroup(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", config.Host, err)
	}
	if group == "" {
		return nil, fmt.Errorf("the cluster at %s does not have Revisor; \"revisor manifests\" prints what deploys it",
			config.Host)
	}
	v1.UseGroup(group)
	c, err := client.NewWithWatch(config, client.Options{Scheme: kube.Scheme()})
	if err != nil {
		return nil, err
	}
	return &cluster{access.Client{WithWatch: c, Config: config}}, nil
}

// extensionName also takes the form that "list -o name" and kubectl print, and reports whether it was that.
func extensionName(argument string) (name string, isResource bool) {
	resource, name, hasSlash := strings.Cut(argument, "/")
	kind, _, _ := strings.Cut(resource, ".")
	if hasSlash && strings.TrimSuffix(kind, "s") == "clusterextension" {
		return name, true
	}
	return argument, false
}

// open connects, and reads one extension.
func (f *clusterFlags) open(cmd *cobra.Command, name string) (*cluster, extensionState, error) {
	name, _ = extensionName(name)
	c, err := f.connect(cmd)
	if err != nil {
		return nil, extensionState{}, err
	}
	state, err := c.read(cmd.Context(), name)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("there is no extension %q; \"revisor list\" shows those there are", name)
	}
	return c, state, err
}

func (c *cluster) read(ctx context.Context, name string) (extensionState, error) {
	extension, history, err := c.Extension(ctx, name)
	return extensionState{extension, history}, err
}

// unmet says what other extensions would lack if this one ran next, or were uninstalled if that is nil.
func (c *cluster) unmet(ctx context.Context, state extensionState, next *v1.ClusterExtensionRevision) []string {
	return deps.Warnings(deps.Losses(ctx, c.Client, state.extension.Name, state.revisions.Running(), next))
}

const noController = "no controller is running"

// warnIfStopped reports whether no controller is running, and says so. It is false for a user who may not ask.
func (c *cluster) warnIfStopped(cmd *cobra.Command) bool {
	stopped, err := settings.IsStopped(cmd.Context(), c)
	switch {
	case stopped:
		printWarnings(cmd, []string{noController + ", so status may be out of date, and nothing is repaired or rolled out"})
	case err != nil && !apierrors.IsForbidden(err):
		printWarnings(cmd, []string{"cannot tell whether a controller is running: " + err.Error()})
	}
	return stopped
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := f.rules.Load()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completeExtension completes the first argument with the names of extensions.
func (f *clusterFlags) completeExtension(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	c, err := f.connect(cmd)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	extensions, _, _ := c.Extensions(cmd.Context()) // A completion has no room for an error.
	var names []string
	for _, extension := range extensions {
		if strings.HasPrefix(extension.Name, prefix) {
			names = append(names, extension.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeRevision completes with the revision numbers of the extension that the first argument names.
func (f *clusterFlags) completeRevision(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.completeRevisionIf(cmd, args, prefix, func(*v1.ClusterExtensionRevision) bool { return true })
}

func (f *clusterFlags) completeRevisionIf(
	cmd *cobra.Command, args []string, prefix string, fits func(*v1.ClusterExtensionRevision) bool,
) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	_, state, err := f.open(cmd, args[0])
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var numbers []string
	for _, r := range state.revisions {
		number := strconv.FormatInt(r.Spec.Revision, 10)
		if strings.HasPrefix(number, prefix) && fits(r) {
			numbers = append(numbers, cobra.CompletionWithDesc(number, terminal.Line(causeOf(r))))
		}
	}
	return numbers, cobra.ShellCompDirectiveNoFileComp
}

// onExtension makes cmd a cluster command whose first argument is an extension, which it reads for run.
func onExtension(cmd *cobra.Command, run func(*cobra.Command, *cluster, extensionState) error) *clusterFlags {
	flags := addClusterFlags(cmd)
	cmd.ValidArgsFunction = flags.completeExtension
	cmd.Args = arguments(1, 1, "the name of an extension")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		return run(cmd, c, state)
	}
	return flags
}
