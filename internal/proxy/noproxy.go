package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/idna"
)

const clusterLocal = "localhost,127.0.0.1,.svc,.cluster.local"

var domainPattern = regexp.MustCompile(`^\.?[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?$`)

// CheckNoProxy names each entry of a comma-separated list that Go's matcher could never match.
func CheckNoProxy(list string) error {
	var faults []error
	for entry := range strings.SplitSeq(list, ",") {
		if _, ok := normalizeEntry(entry); !ok {
			faults = append(faults, fmt.Errorf("%q is not a domain, an IP address or a CIDR (a port is allowed; separate entries with commas)",
				Redact(strings.TrimSpace(entry))))
		}
	}
	return errors.Join(faults...)
}

// serviceHost is the API server's address, as the kubelet fills it in.
const serviceHost = "$(KUBERNETES_SERVICE_HOST)"

// SparesAPIServer reports whether a pod with this NO_PROXY reaches the API server directly, by address and by name.
func (s Settings) SparesAPIServer(noProxy string) bool {
	hosts := []string{"kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
	if s.APIService != "" && !strings.Contains(noProxy, serviceHost) {
		hosts = append(hosts, s.APIService)
	}
	proxyFor := (&httpproxy.Config{HTTPSProxy: "any", NoProxy: noProxy}).ProxyFunc()
	return !slices.ContainsFunc(hosts, func(host string) bool {
		via, _ := proxyFor(&url.URL{Scheme: "https", Host: net.JoinHostPort(host, "443")})
		return via != nil
	})
}

// CompleteNoProxy adds to an extension's own NO_PROXY what Completed adds to the cluster's.
func (s Settings) CompleteNoProxy(noProxy string) string {
	return mergeNoProxy([]string{noProxy, clusterLocal, cmp.Or(s.APIService, serviceHost)})
}

// mergeNoProxy joins comma-separated lists into one that is normalised and sorted, so that only a change
// of meaning changes it. An entry that Go does not understand is kept: another client may.
func mergeNoProxy(lists []string) string {
	var entries []string
	for entry := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		switch normal, _ := normalizeEntry(entry); normal {
		case "":
		case "*":
			return normal // curl honours it only on its own
		default:
			entries = append(entries, normal)
		}
	}
	slices.Sort(entries)
	return strings.Join(slices.Compact(entries), ",")
}

func normalizeEntry(entry string) (normal string, ok bool) {
	entry = strings.TrimSpace(entry)
	if entry == "" || entry == "*" {
		return entry, true
	}
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Masked().String(), true
	}
	host, port, err := net.SplitHostPort(entry)
	if err != nil {
		host, port = entry, ""
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
	}
	host, ok = normalizeHost(host)
	switch {
	case !ok || port != "" && !isPort(port):
		return entry, false
	case port != "":
		return net.JoinHostPort(host, port), true
	}
	return host, true
}

func normalizeHost(host string) (normal string, ok bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), true
	}
	if strings.HasPrefix(host, "*.") {
		host = host[1:] // the same to Go, and curl has no globs
	}
	host, err := idna.ToASCII(strings.ToLower(host))
	return host, err == nil && domainPattern.MatchString(host)
}
