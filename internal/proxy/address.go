package proxy

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/revisor-k8s/revisor/internal/secret"
)

// cutShort matches user:password with no host after it: a colon that no port follows.
var cutShort = regexp.MustCompile(`^(\w+://)?[^/:\[]+:\d*[^\d/:]`)

// CheckAddress accepts what clients accept in HTTP_PROXY: nothing, a URL, or host[:port].
func CheckAddress(address string) error {
	if address == "" {
		return nil
	}
	full := address
	if !strings.Contains(address, "://") {
		full = "http://" + address
	}
	return check(full, Redact(address), []string{"http", "https", "socks5", "socks5h"})
}

// CheckURL accepts only an absolute proxy URL with one of the schemes.
func CheckURL(address string, schemes ...string) error {
	return check(address, Redact(address), schemes)
}

// check never wraps url.Parse's error, which quotes the password.
func check(address, shown string, schemes []string) error {
	unusable := func(why string) error { return fmt.Errorf("%q is not a usable proxy URL: %s", shown, why) }
	parsed, err := url.Parse(address)
	switch {
	case strings.Contains(address, "@") && (err != nil ||
		strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@")):
		// An example with a login in it would be masked like any other.
		return unusable("write it as http://host:port, with user:password@ before the host, " +
			"and with special characters in the user and password percent-encoded")
	case err != nil:
		return unusable("write it as http://host:port")
	case !slices.Contains(schemes, parsed.Scheme):
		return unusable("it must begin with " + strings.Join(schemes, ":// or ") + "://")
	case parsed.Hostname() == "":
		return unusable("it has no host")
	case parsed.Port() != "" && !isPort(parsed.Port()):
		return unusable("its port must be between 1 and 65535")
	}
	return nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// Redact returns a proxy address without its credentials. One whose credentials cannot be told from
// the rest is hidden whole.
func Redact(address string) string {
	if parsed, err := url.Parse(address); err == nil && parsed.User != nil {
		parsed.User = nil
		address = parsed.String()
	}
	if strings.Contains(address, "@") || cutShort.MatchString(address) {
		return secret.Mask
	}
	return address
}

// WithCredentials returns a URL that passed CheckURL with this user and password in it.
// Every special character is percent-encoded, since the kubelet and shells give meaning to some that URLs allow.
func WithCredentials(address, user, password string) string {
	scheme, rest, found := strings.Cut(address, "://")
	if !found {
		return address
	}
	rest = rest[strings.LastIndex(rest, "@")+1:] // Such a URL has an @ only after its login.
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	return scheme + "://" + escape(user) + ":" + escape(password) + "@" + rest
}
