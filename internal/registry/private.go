package registry

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Networks is a flag that takes addresses and CIDRs.
type Networks []netip.Prefix

// Set implements pflag.Value.
func (n *Networks) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is not an address or a network, such as 10.1.2.3 or 10.0.0.0/8", text)
		}
		*n = append(*n, network)
	}
	return nil
}

func (n *Networks) String() string {
	var texts []string
	for _, network := range *n {
		texts = append(texts, network.String())
	}
	return strings.Join(texts, ",")
}

// Type implements pflag.Value.
func (*Networks) Type() string { return "CIDRs" }

// allow is never true of a link-local address, however wide the networks: no registry keeps its storage there.
func (n Networks) allow(address netip.Addr) bool {
	return (address.IsPrivate() || address.IsLoopback()) &&
		slices.ContainsFunc(n, func(p netip.Prefix) bool { return p.Contains(address) })
}

// refusedAddress finds the address in the registry library's refusals, which have no type.
var refusedAddress = regexp.MustCompile(`private/link-local host "([^"]+)"|realm host "([^"]+)" is a private`)

var realm = regexp.MustCompile(`(?i)(realm=")([^"]+)`)

const aliasDomain = ".allowed.invalid"

// privateAddresses lets a registry send its client to the private addresses that the administrator allows: for a
// download, an upload or a token. The registry library refuses all such addresses and has no option for it, but follows
// names. So an allowed address has a made-up name on the way up, and is itself again on the way down.
type privateAddresses struct {
	allowed Networks
	next    http.RoundTripper
}

func (t privateAddresses) RoundTrip(request *http.Request) (*http.Response, error) {
	if len(t.allowed) == 0 {
		return t.next.RoundTrip(request)
	}
	sent := request
	if label, aliased := strings.CutSuffix(request.URL.Hostname(), aliasDomain); aliased {
		raw, _ := hex.DecodeString(label)
		if address, ok := netip.AddrFromSlice(raw); ok && t.allowed.allow(address) {
			sent = request.Clone(request.Context())
			sent.Host, sent.URL.Host = "", strings.TrimSuffix(net.JoinHostPort(address.String(), request.URL.Port()), ":")
		}
	}
	response, err := t.next.RoundTrip(sent)
	if err != nil {
		return nil, err
	}
	response.Request = request
	for i, target := range response.Header["Location"] {
		response.Header["Location"][i] = t.alias(target, request.URL.Host)
	}
	for i, challenge := range response.Header["Www-Authenticate"] {
		if parts := realm.FindStringSubmatch(challenge); parts != nil {
			response.Header["Www-Authenticate"][i] = strings.Replace(challenge, parts[0],
				parts[1]+t.alias(parts[2], request.URL.Host), 1)
		}
	}
	return response, nil
}

// alias leaves the registry's own address alone, since credentials go only to that.
func (t privateAddresses) alias(target, own string) string {
	parsed, err := url.Parse(target)
	if err != nil || parsed.Host == own {
		return target
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	if err != nil || !t.allowed.allow(address) {
		return target
	}
	parsed.Host = strings.TrimSuffix(hex.EncodeToString(address.AsSlice())+aliasDomain+":"+parsed.Port(), ":")
	return parsed.String()
}
