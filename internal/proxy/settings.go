// Package proxy describes the proxy and trusted CA in effect, and makes HTTP transports that use them.
package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The environment variables that carry Settings. Each has a lower-case twin.
const (
	HTTPProxyVariable  = "HTTP_PROXY"
	HTTPSProxyVariable = "HTTPS_PROXY"
	NoProxyVariable    = "NO_PROXY"
)

// Settings is a proxy configuration. The zero value means direct connections and the system's roots.
type Settings struct {
	// HTTPProxy and HTTPSProxy are URLs that may hold a password: show them only through Redact.
	HTTPProxy  string
	HTTPSProxy string
	NoProxy    string
	// TrustedCA is the user's PEM, without the system's roots.
	TrustedCA string
	// Roots is the PEM of the public CAs that an operator trusts beside TrustedCA.
	Roots string
	// APIService is the address at which pods reach the API server, if that is known.
	APIService string `json:",omitempty"`
}

// FromEnvironment reads and validates the three variables, each in upper case, else in lower.
func FromEnvironment(getenv func(string) string) (Settings, error) {
	var faults []error
	readURL := func(name string) string {
		if getenv(name) == "" {
			name = strings.ToLower(name)
		}
		value := strings.TrimSpace(getenv(name))
		if err := CheckAddress(value); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", name, err))
		}
		return value
	}
	settings := Settings{
		HTTPProxy:  readURL(HTTPProxyVariable),
		HTTPSProxy: readURL(HTTPSProxyVariable),
		NoProxy:    cmp.Or(getenv(NoProxyVariable), getenv(strings.ToLower(NoProxyVariable))),
	}
	if len(faults) > 0 {
		return Settings{}, errors.Join(faults...)
	}
	return settings.Completed(getenv("KUBERNETES_SERVICE_HOST")), nil
}

// HasProxy reports whether any request can go through a proxy.
func (s Settings) HasProxy() bool {
	return s.HTTPProxy != "" || s.HTTPSProxy != ""
}

// Completed makes the settings fit for a pod. NoProxy gains the names that are inside every cluster, and the given ones.
// Without a proxy URL, NoProxy is left as it is.
func (s Settings) Completed(entries ...string) Settings {
	if s.HasProxy() {
		s.HTTPProxy, s.HTTPSProxy = kubeletSafe.Replace(s.HTTPProxy), kubeletSafe.Replace(s.HTTPSProxy)
		s.NoProxy = mergeNoProxy(append([]string{s.NoProxy, clusterLocal}, entries...))
	}
	return s
}

// kubeletSafe percent-encodes what the kubelet would expand in a password.
var kubeletSafe = strings.NewReplacer("$$", "%24%24", "$(", "%24(")

// Overridden returns what is left in effect for an extension whose config sets env: a variable that env names, in upper
// or lower case, is blanked. What completes its own NO_PROXY is left out, so that an operator which an earlier release
// installed is not restarted for it.
func (s Settings) Overridden(env []corev1.EnvVar) Settings {
	for _, variable := range env {
		switch variable.Name {
		case HTTPProxyVariable, strings.ToLower(HTTPProxyVariable):
			s.HTTPProxy = ""
		case HTTPSProxyVariable, strings.ToLower(HTTPSProxyVariable):
			s.HTTPSProxy = ""
		case NoProxyVariable, strings.ToLower(NoProxyVariable):
			s.NoProxy = ""
		}
	}
	return s
}

// String describes the settings without their credentials, so that they are safe in a log.
func (s Settings) String() string {
	return fmt.Sprintf("%s=%q %s=%q %s=%q trustedCA=%t",
		HTTPProxyVariable, Redact(s.HTTPProxy), HTTPSProxyVariable, Redact(s.HTTPSProxy),
		NoProxyVariable, s.NoProxy, s.TrustedCA != "")
}
