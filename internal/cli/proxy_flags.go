package cli

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

// proxyFlags say what to inject. They have no bearing on how the command itself connects.
type proxyFlags struct {
	settings proxy.Settings
	caFile   string
}

func (f *proxyFlags) addTo(set *pflag.FlagSet, whose string) {
	set.StringVar(&f.settings.HTTPProxy, "http-proxy", "", "the `URL` for "+whose+" HTTP_PROXY")
	set.StringVar(&f.settings.HTTPSProxy, "https-proxy", "", "the `URL` for "+whose+" HTTPS_PROXY")
	set.StringVar(&f.settings.NoProxy, "no-proxy", "", "the comma-separated `HOSTS` for "+whose+" NO_PROXY")
}

func (f *proxyFlags) read() (proxy.Settings, error) {
	settings := f.settings
	if err := proxy.CheckAddress(settings.HTTPProxy); err != nil {
		return settings, fmt.Errorf("--http-proxy: %w", err)
	}
	if err := proxy.CheckAddress(settings.HTTPSProxy); err != nil {
		return settings, fmt.Errorf("--https-proxy: %w", err)
	}
	if f.caFile != "" {
		text, err := os.ReadFile(f.caFile)
		if err == nil {
			settings.TrustedCA, err = proxy.NormalizeCA(string(text))
		}
		if err != nil {
			return settings, fmt.Errorf("--trusted-ca: %w", err)
		}
	}
	return settings, nil
}
