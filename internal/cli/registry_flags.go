package cli

import (
	"context"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/openshift"
	"github.com/revisor-k8s/revisor/internal/settings"
)

const (
	privateAddressesUsage = "private networks to which a registry may send its clients on, for its storage or its tokens"
	rewriteImagesUsage    = "name the operators' own images by their mirrors, for nodes that have no mirror rules"
)

// registryFlags say how a command reaches registries.
type registryFlags struct {
	options registry.Options
	rewrite bool
}

func addRegistryFlags(cmd *cobra.Command) *registryFlags {
	f := &registryFlags{}
	cmd.Flags().StringVar(&f.options.RegistriesConf, "registries-conf", "",
		"a registries.conf `FILE` with the mirrors for what this command pulls")
	cmd.Flags().Var((*policyPath)(&f.options.SignaturePolicy), "signature-policy",
		"a policy.json `FILE` that the bundles and catalogs that this command reads or asks for must meet")
	f.addPrivateAddresses(cmd)
	return f
}

func (f *registryFlags) addPrivateAddresses(cmd *cobra.Command) {
	cmd.Flags().Var(&f.options.PrivateAddresses, "allow-private-addresses", privateAddressesUsage)
}

func (f *registryFlags) addRewrite(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.rewrite, "rewrite-images", false, rewriteImagesUsage)
}

// rewrites returns the rules of --rewrite-images, or nil without that flag.
func (f *registryFlags) rewrites(cmd *cobra.Command) (*registry.Mirrors, error) {
	if !f.rewrite {
		return nil, nil //nolint:nilnil // Nothing is rewritten.
	}
	mirrors, err := f.client().Mirrors(cmd.Context())
	if err == nil && len(mirrors.Registries) == 0 {
		printWarnings(cmd, []string{"--rewrite-images has no mirrors to go by; give them with --registries-conf"})
	}
	return &mirrors, err
}

// follow has later clients obey a cluster's mirror sets and image policies, as its controller does.
// The controller's own mirrors count too, unless the command was given others.
func (f *registryFlags) follow(cmd *cobra.Command, c *cluster) *registryFlags {
	read := sync.OnceValues(func() (registry.Rules, error) {
		rules, err := openshift.Read(cmd.Context(), c, func(string) bool { return true })
		if apierrors.IsForbidden(err) {
			printWarnings(cmd, []string{"going without the cluster's mirrors and image policies, " +
				"so the controller may decide otherwise: " + err.Error()})
			rules, err = registry.Rules{}, nil
		}
		if f.options.RegistriesConf == "" {
			controller, _ := settings.Read(cmd.Context(), c) // A preview says if they cannot be read.
			rules.Mirrors = controller.Mirrors.Before(rules.Mirrors)
		}
		return rules, err
	})
	f.options.ClusterRules = func(context.Context) (registry.Rules, error) { return read() }
	return f
}

// previews returns what a preview needs. Call follow first.
func (f *registryFlags) previews(cmd *cobra.Command, c *cluster) (preview.Env, error) {
	env, err := preview.NewEnv(cmd.Context(), c.Client, f.verifier())
	if err != nil || !f.rewrite {
		return env, err
	}
	own, err := f.rewrites(cmd)
	if controllers := env.Controller.Rewrites; controllers == nil || controllers.Hash() != own.Hash() {
		env.Warnings = append(env.Warnings, "--rewrite-images gives other images than the controller would")
	}
	env.Controller.Rewrites = own
	return env, err
}

// client uses the credentials of docker login and podman login.
func (f *registryFlags) client() *registry.Client {
	options := f.options
	options.Keychain = registry.UserLogins
	return registry.NewClient(options)
}
