package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

// candidate is a spec with its Secret and ConfigMap filled in: all that a probe vouches for. It is a stored format.
type candidate struct {
	HTTPProxy          string   `json:"httpProxy,omitempty"`
	HTTPSProxy         string   `json:"httpsProxy,omitempty"`
	NoProxy            string   `json:"noProxy,omitempty"`
	TrustedCA          string   `json:"trustedCA,omitempty"`
	ReadinessEndpoints []string `json:"readinessEndpoints,omitempty"`
}

func (c candidate) settings(known facts) proxy.Settings {
	return proxy.Settings{HTTPProxy: c.HTTPProxy, HTTPSProxy: c.HTTPSProxy, NoProxy: c.NoProxy, TrustedCA: c.TrustedCA}.
		Completed(known.entries()...)
}

func (c candidate) equal(other candidate) bool {
	return c.settings(nil) == other.settings(nil) && slices.Equal(c.ReadinessEndpoints, other.ReadinessEndpoints)
}

// references is what a spec points to in the system namespace. An object that is missing is nil.
type references struct {
	namespace   string
	credentials *corev1.Secret
	trustedCA   *corev1.ConfigMap
}

func readReferences(
	ctx context.Context, from *inputs, namespace string, spec apiv1.ClusterProxySpec,
) (references, error) {
	found := references{namespace: namespace}
	var err error
	if name := spec.CredentialsSecretRef.Name; name != "" {
		if found.credentials, err = read[corev1.Secret](ctx, from, input{secrets, namespace, name}); err != nil {
			return found, inField("credentialsSecretRef", err)
		}
	}
	if name := spec.TrustedCA.Name; name != "" {
		found.trustedCA, err = read[corev1.ConfigMap](ctx, from, input{configMaps, namespace, name})
	}
	return found, inField("trustedCA", err)
}

// newCandidate checks all that needs no network, and reports every fault at once.
func newCandidate(spec apiv1.ClusterProxySpec, found references) (candidate, error) {
	result := candidate{HTTPProxy: strings.TrimSpace(spec.HTTPProxy), HTTPSProxy: strings.TrimSpace(spec.HTTPSProxy)}
	var faults []error
	check := func(field string, err error) { faults = append(faults, inField(field, err)) }

	if result.HTTPProxy != "" {
		check("httpProxy", proxy.CheckURL(result.HTTPProxy, "http"))
	}
	if result.HTTPSProxy != "" {
		check("httpsProxy", proxy.CheckURL(result.HTTPSProxy, "http", "https"))
	}
	if spec.TrustedCA.Name != "" {
		var err error
		result.TrustedCA, err = found.certificates(spec.TrustedCA.Name)
		check("trustedCA", err)
	}
	if result.HTTPProxy == "" && result.HTTPSProxy == "" {
		// Leftover endpoints and credentials must not stand in the way of removing a proxy.
		if strings.TrimSpace(spec.NoProxy) != "" {
			check("noProxy", errors.New("it has no effect alone; set httpProxy or httpsProxy, or remove it"))
		}
		return result, errors.Join(faults...)
	}

	result.NoProxy, result.ReadinessEndpoints = spec.NoProxy, spec.ReadinessEndpoints
	check("noProxy", proxy.CheckNoProxy(spec.NoProxy))
	for index, endpoint := range spec.ReadinessEndpoints {
		check(endpointField(index), checkEndpoint(endpoint))
	}
	if spec.CredentialsSecretRef.Name != "" {
		user, password, err := found.login(spec.CredentialsSecretRef.Name)
		check("credentialsSecretRef", err)
		result.HTTPProxy = proxy.WithCredentials(result.HTTPProxy, user, password)
		result.HTTPSProxy = proxy.WithCredentials(result.HTTPSProxy, user, password)
	}
	return result, errors.Join(faults...)
}

func (r references) certificates(name string) (string, error) {
	object := "ConfigMap " + r.namespace + "/" + name
	switch {
	case name == publishedName:
		return "", fmt.Errorf("%s is where Revisor publishes the merged bundle; give yours another name", object)
	case r.trustedCA == nil:
		return "", fmt.Errorf("%s does not exist; create it with the key %s", object, proxy.CABundleKey)
	}
	certificates, err := certificatesIn(r.trustedCA)
	if err != nil {
		return "", fmt.Errorf("%s: %w", object, err)
	}
	return certificates, nil
}

func certificatesIn(configMap *corev1.ConfigMap) (string, error) {
	text, ok := configMap.Data[proxy.CABundleKey]
	if !ok {
		return "", errors.New("it has no key " + proxy.CABundleKey)
	}
	certificates, err := proxy.NormalizeCA(text)
	if err != nil {
		return "", fmt.Errorf("key %s: %w", proxy.CABundleKey, err)
	}
	return certificates, nil
}

func (r references) login(name string) (user, password string, err error) {
	object := "Secret " + r.namespace + "/" + name
	if r.credentials == nil {
		return "", "", fmt.Errorf("%s does not exist; create it with the keys username and password", object)
	}
	// A value made from a file, or by echo, ends in a newline that is no part of it.
	value := func(key string) string { return strings.TrimRight(string(r.credentials.Data[key]), "\r\n") }
	user, password = value(corev1.BasicAuthUsernameKey), value(corev1.BasicAuthPasswordKey)
	if _, hasPassword := r.credentials.Data[corev1.BasicAuthPasswordKey]; user == "" || !hasPassword {
		return "", "", fmt.Errorf("%s needs the keys username and password", object)
	}
	return user, password, nil
}

func checkEndpoint(endpoint string) error {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%q is not an http:// or https:// URL", proxy.Redact(endpoint))
	}
	return nil
}

func endpointField(index int) string { return fmt.Sprintf("readinessEndpoints[%d]", index) }

func inField(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spec.%s: %w", field, err)
}
