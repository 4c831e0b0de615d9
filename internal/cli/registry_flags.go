package cli

import (
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// registryFlags say how a command reaches registries.
type registryFlags struct{ registriesConf string }

func addRegistryFlags(cmd *cobra.Command) *registryFlags {
	f := &registryFlags{}
	cmd.Flags().StringVar(&f.registriesConf, "registries-conf", "", "a registries.conf `FILE` with the mirrors for what this command pulls")
	return f
}

// client uses the credentials of docker login and podman login.
func (f *registryFlags) client() *registry.Client {
	return registry.NewClient(registry.Options{Keychain: authn.DefaultKeychain, RegistriesConf: f.registriesConf})
}
