package cli

import (
	"context"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/openshift"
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
	cmd.Flags().StringVar(&f.options.RegistriesConf, "registries-conf", "", "a registries.conf `FILE` with the mirrors for what this command pulls")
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

// rewritingMirrors returns the rules by which to rewrite images, or nil for none. controllers is the hash of the controller's, if it rewrites.
func (f *registryFlags) rewritingMirrors(ctx context.Context, controllers string) (_ *registry.Mirrors, warnings []string, _ error) {
	if !f.rewrite && controllers == "" {
		return nil, nil, nil
	}
	mirrors, err := f.client().Mirrors(ctx)
	if controllers != "" && controllers != mirrors.Hash() {
		warnings = append(warnings, "the controller rewrites images by other mirrors than these; unless you are trying new ones, give its rules with --registries-conf")
	} else if controllers == "" && len(mirrors.Registries) == 0 {
		warnings = append(warnings, "--rewrite-images has no mirrors to go by; give them with --registries-conf")
	}
	return &mirrors, warnings, err
}

// follow has later clients obey a cluster's mirror sets and image policies, as its controller does.
func (f *registryFlags) follow(cmd *cobra.Command, c *cluster) *registryFlags {
	read := sync.OnceValues(func() (registry.Rules, error) {
		rules, err := openshift.Read(cmd.Context(), c, func(string) bool { return true })
		if apierrors.IsForbidden(err) {
			printWarnings(cmd, []string{"going without the cluster's mirrors and image policies, so the controller may decide otherwise: " + err.Error()})
			return registry.Rules{}, nil
		}
		return rules, err
	})
	f.options.ClusterRules = func(context.Context) (registry.Rules, error) { return read() }
	return f
}

// client uses the credentials of docker login and podman login.
func (f *registryFlags) client() *registry.Client {
	options := f.options
	options.Keychain = registry.UserLogins{}
	return registry.NewClient(options)
}
