package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/settings"
)

func newControllerCommand() *cobra.Command {
	options := controller.Options{Applier: controller.Revisions, CertProvider: render.Builtin}
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	overrides := &clientcmd.ConfigOverrides{}
	var verbosity int
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller",
		Long: "Run the controller, in a pod or against the cluster of a kubeconfig.\n\n" +
			"HTTP_PROXY, HTTPS_PROXY and NO_PROXY in its environment reach every operator, unless the cluster has a proxy of its own.",
		Example: "  HTTPS_PROXY=http://proxy.example.com:3128 revisor controller --kubeconfig ~/.kube/config",
		Args:    arguments(0, 0, ""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			if options.Environment, err = proxy.FromEnvironment(os.Getenv); err != nil {
				return err
			}
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster: %w; pass --kubeconfig, or run in a pod", err)
			}
			logTo(cmd.ErrOrStderr())
			if err := setVerbosity(verbosity); err != nil {
				return err
			}
			log.SetLogger(klog.Background())
			return controller.Run(cmd.Context(), config, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&loading.ExplicitPath, "kubeconfig", "",
		"kubeconfig file; the default is kubectl's, else the pod's service account")
	flags.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context")
	addGroupFlag(cmd, &options.APIGroup)
	flags.StringVar(&options.SystemNamespace, "system-namespace", ownNamespace(),
		"namespace of the manifest store and of Revisor's other state")
	flags.StringVar(&options.Metrics.Address, "metrics-bind-address", "0", "address of the metrics endpoint; 0 is off")
	flags.BoolVar(&options.Metrics.Secure, "metrics-secure", true,
		"serve metrics over HTTPS, to tokens that may get /metrics; false is plain HTTP for anyone")
	flags.StringVar(&options.Metrics.CertDir, "metrics-cert-dir", "",
		"folder with tls.crt and tls.key for the metrics endpoint; the default is a self-signed certificate")
	flags.StringVar(&options.PprofAddress, "pprof-bind-address", "0",
		"address of Go's profiler, which has no authentication; 0 is off")
	flags.StringVar(&options.ProbeAddress, "health-probe-bind-address", ":8081",
		"address of /healthz and /readyz; 0 is off")
	flags.BoolVar(&options.LeaderElect, "leader-elect", false,
		"work only while holding a lease, so that replicas can stand by")
	flags.BoolVar(&options.Delegation, "delegation", false, "keep a ClusterRole for each extension, and uninstall with no rights but its ServiceAccount's; see manifests --delegation")
	addChoice(cmd, &options.Applier, "applier", "",
		"how a new extension is recorded: as revisions, or as a Helm release", controller.Revisions, controller.Helm)
	flags.StringVar(&options.OLMNamespace, "olmv1-namespace", settings.UsualOLMNamespace,
		"namespace in which OLMv1 kept its Helm releases, for moving in")
	flags.StringVar(&options.Registries.GlobalPullSecret, "global-pull-secret", "",
		"`namespace/name` of a Secret with registry credentials")
	flags.StringVar(&options.Registries.CADir, "pull-cas-dir", "",
		"folder of PEM files with more CAs to trust for registries")
	flags.StringVar(&options.Registries.RegistriesConf, "registries-conf", "",
		"registries.conf file with the mirrors to pull from")
	flags.BoolVar(&options.Registries.RewriteImages, "rewrite-images", false, rewriteImagesUsage)
	flags.StringVar(&options.Registries.SignaturePolicy, "signature-policy", "",
		"policy.json file that says who must have signed bundles and catalogs")
	flags.Var(&options.Registries.PrivateAddresses, "allow-private-addresses", privateAddressesUsage)
	flags.Var(&options.CertProvider, "cert-provider",
		"who issues webhook certificates: builtin, cert-manager or openshift-service-ca")
	flags.IntVarP(&verbosity, "v", "v", 0, "how much to log, from 0 to 7")
	return cmd
}

func addGroupFlag(cmd *cobra.Command, group *string) {
	*group = v1.OLMGroup
	addChoice(cmd, group, "api-group", "", "the API group of Revisor's kinds; the second lets it run beside OLMv1, as on OpenShift", v1.OLMGroup, v1.RevisorGroup)
}

// ownNamespace returns the pod's namespace, or the usual one outside a pod.
func ownNamespace() string {
	if namespace, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace"); err == nil {
		return strings.TrimSpace(string(namespace))
	}
	return settings.UsualNamespace
}
