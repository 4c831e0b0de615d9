package fingerprint

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"k8s.io/utils/lru"
)

// Proxy is the proxy settings in effect for one extension.
type Proxy struct {
	HTTPProxy  string
	HTTPSProxy string
	NoProxy    string
	// TrustedCA is the user's PEM, without the system roots.
	TrustedCA string `json:",omitempty"`
}

// Hash is empty for no settings. Without credentials or a CA it equals OLMv1's proxy-config-hash.
// Anyone who reads revisions sees it, so credentials enter only through a slow key derivation.
func (p Proxy) Hash() string {
	if p == (Proxy{}) {
		return ""
	}
	encoded, _ := json.Marshal(p.stretched()) //nolint:errchkjson // A struct of strings always encodes.
	return shortHash(encoded)
}

// Parts returns a hash for each setting that is not empty, by the name that users know it under.
func (p Proxy) Parts() map[string]string {
	p = p.stretched()
	parts := map[string]string{}
	for name, value := range map[string]string{
		"HTTP_PROXY": p.HTTPProxy, "HTTPS_PROXY": p.HTTPSProxy, "NO_PROXY": p.NoProxy, "trustedCA": p.TrustedCA,
	} {
		if value != "" {
			parts[name] = shortHash([]byte(value))[:8]
		}
	}
	return parts
}

// Salts maps each proxy URL that has credentials to a value that is as slow to guess as Hash, but does not follow from it.
// Adding that value to a manifest which holds the URL keeps the manifest's digest from being a fast test for passwords.
func (p Proxy) Salts() map[string]string {
	salts := map[string]string{}
	for _, url := range []string{p.HTTPProxy, p.HTTPSProxy} {
		if strings.Contains(url, "@") {
			salts[url] = derive(url).private
		}
	}
	return salts
}

// standIn matches what StandIn returns, and scheme what it keeps of a URL's beginning.
var (
	standIn = regexp.MustCompile(`^(?:\w+://)?\*\*\*:([0-9a-f]{32})@[^@]*$`)
	scheme  = regexp.MustCompile(`^(?:https?|socks5h?)://`)
)

// StandIn returns a URL without the login of the given one, which yet has the same Hash and Parts. So whoever may not
// know the login can compute keys. To guess the login from it is as slow as from Hash.
func StandIn(url string) (_ string, hasLogin bool) {
	at := strings.LastIndex(url, "@")
	if at < 0 {
		return url, false
	}
	host := url[at+1:]
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	return scheme.FindString(url) + "***:" + derive(url).public + "@" + host, true
}

func (p Proxy) stretched() Proxy {
	for _, url := range []*string{&p.HTTPProxy, &p.HTTPSProxy} {
		if strings.Contains(*url, "@") {
			*url = derive(*url).public
		}
	}
	return p
}

// kdfIterations is OWASP's figure for PBKDF2-HMAC-SHA256.
const kdfIterations = 600_000

type derivation struct{ public, private string }

var (
	// One derivation serves every extension, and the lock keeps workers from repeating it side by side.
	derivations   = lru.New(16)
	derivationsMu sync.Mutex
)

func derive(url string) derivation {
	if match := standIn.FindStringSubmatch(url); match != nil {
		return derivation{public: match[1], private: match[1]}
	}
	derivationsMu.Lock()
	defer derivationsMu.Unlock()
	if cached, ok := derivations.Get(url); ok {
		return cached.(derivation) //nolint:forcetypeassert // Only derivations are added.
	}
	// The salt must survive a restore into another cluster, so it is the proxy's address.
	address := url[strings.LastIndex(url, "@")+1:]
	key, err := pbkdf2.Key(sha256.New, url, []byte("revisor proxy credentials v1 "+address), kdfIterations, sha256.Size)
	if err != nil {
		panic(err) // Key fails only for lengths other than the constants above.
	}
	derived := derivation{public: hex.EncodeToString(key[:16]), private: hex.EncodeToString(key[16:])}
	derivations.Add(url, derived)
	return derived
}
