package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/deploy"
	"github.com/revisor-k8s/revisor/internal/settings"
)

func newManifestsCommand() *cobra.Command {
	var options deploy.Options
	var proxy proxyFlags
	var group string
	cmd := &cobra.Command{
		Use:   "manifests --image REF [-- CONTROLLER-FLAGS]",
		Short: "Print what deploys Revisor",
		Long: "Print the objects that deploy Revisor. No cluster is needed.\n" +
			"The proxy flags set the controller's environment. Flags after -- are passed on to the controller.",
		Example: `  revisor manifests --image registry.example.com/revisor:1 | kubectl apply --server-side -f -
  revisor manifests --image registry.example.com/revisor:1 --https-proxy http://proxy.example.com:3128 -- --cert-provider=cert-manager`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; usage: %s", args[0], cmd.UseLine())
			}
			if options.Image == "" {
				return errors.New("--image is required; `make image IMAGE=REF` builds and pushes one")
			}
			if err := checkControllerFlags(args); err != nil {
				return err
			}
			var err error
			if options.Proxy, err = proxy.read(); err != nil {
				return err
			}
			options.ExtraArgs = args
			v1.UseGroup(group)
			objects, err := deploy.Manifests(options)
			if err != nil {
				return err
			}
			return printObjects(cmd, objects, asYAML)
		},
	}
	addGroupFlag(cmd, &group)
	set := cmd.Flags()
	set.StringVar(&options.Image, "image", "", "Revisor's image, as a `REF` that the nodes can pull")
	set.StringVarP(&options.Namespace, "namespace", "n", settings.UsualNamespace,
		"the namespace of the controller and of the revisions' content")
	set.BoolVar(&options.Delegation, "delegation", false,
		"let users who are no administrators manage extensions, within their ServiceAccounts' rights")
	proxy.addTo(set, "the controller's")
	return cmd
}

// checkControllerFlags finds now the mistake that would otherwise show as a crashing pod.
func checkControllerFlags(args []string) error {
	controller := newControllerCommand()
	err := controller.ParseFlags(args)
	if err == nil {
		err = cmp.Or(refuseEmptyFlags(controller), controller.ValidateArgs(controller.Flags().Args()))
	}
	if err != nil {
		return fmt.Errorf("after --: %w; see revisor controller --help", err)
	}
	if controller.Flags().Changed("api-group") {
		return errors.New("--api-group names the CRDs too, so it goes before --")
	}
	if controller.Flags().Changed("delegation") {
		return errors.New("--delegation adds admission policies too, so it goes before --")
	}
	return nil
}
