package fingerprint_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/test/seeded"
)

func hashOf(t interface{ Fatal(args ...any) }, config fingerprint.Config) string {
	hash, err := config.Hash()
	if err != nil {
		t.Fatal(err)
	}
	return hash
}

// A failure here means that an upgrade of Revisor would give every extension a new revision.
func TestHashesNeverChange(t *testing.T) {
	config := fingerprint.Config{Inline: []byte(`{"watchNamespace":"apps"}`), CollisionProtection: "None", CreateNamespace: true}
	for name, test := range map[string]struct{ got, want string }{
		"no config":   {hashOf(t, fingerprint.Config{}), "44136fa355b3678a"},
		"config":      {hashOf(t, config), "1c5de3ce1a08cdb0"},
		"no proxy":    {fingerprint.Proxy{}.Hash(), ""},
		"proxy":       {fingerprint.Proxy{HTTPProxy: "http://p:3128", NoProxy: "a"}.Hash(), "4ebf8c98c4666593"},
		"CA":          {fingerprint.Proxy{TrustedCA: "pem"}.Hash(), "31c92741344781a9"},
		"credentials": {fingerprint.Proxy{HTTPSProxy: "http://u:pw@p:3128"}.Hash(), "fb41a2c7d4994d98"},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %q, want %q", name, test.got, test.want)
		}
	}
}

// spell writes members as a JSON object, in any order, with any white space and with extra null members.
func spell(t *rapid.T, members map[string]string) []byte {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value, _ := json.Marshal(members[key])
		parts = append(parts, `"`+key+`":`+rapid.SampledFrom([]string{"", " ", "\n\t"}).Draw(t, "space")+string(value))
	}
	if rapid.Bool().Draw(t, "null member") {
		parts = append(parts, `"ABSENT": null`)
	}
	return []byte(`{"deploymentConfig":{` + strings.Join(rapid.Permutation(parts).Draw(t, "order"), ",") + `}}`)
}

func TestConfigHashFollowsMeaningNotSpelling(t *testing.T) {
	members := rapid.MapOfN(rapid.StringMatching(`[a-c]`), rapid.SampledFrom([]string{"", "1", "<é>"}), 0, 3)
	seeded.Check(t, func(t *rapid.T) {
		a, b := members.Draw(t, "a"), members.Draw(t, "b")
		hash := hashOf(t, fingerprint.Config{Inline: spell(t, a)})
		if again := hashOf(t, fingerprint.Config{Inline: spell(t, a)}); again != hash {
			t.Fatalf("two spellings of %v hash to %s and %s", a, hash, again)
		}
		if same := hash == hashOf(t, fingerprint.Config{Inline: spell(t, b)}); same != maps.Equal(a, b) {
			t.Fatalf("%v and %v: equal hashes is %t", a, b, same)
		}
	})
}

func TestEmptyObjectClearsOnlyBelowTheTop(t *testing.T) {
	hash := func(inline string) string { return hashOf(t, fingerprint.Config{Inline: []byte(inline)}) }
	if hash(`{}`) != hash(``) || hash(`{"a":null}`) != hash(``) {
		t.Error("an empty config differs from none")
	}
	if hash(`{"d":{"affinity":{}}}`) == hash(`{"d":{}}`) {
		t.Error("affinity: {} is taken as absent")
	}
}

func TestProxyHashTellsSettingsApart(t *testing.T) {
	value := rapid.SampledFrom([]string{"", "http://p:3128", "http://u:one@p:3128", "http://u:two@p:3128"})
	proxies := rapid.Custom(func(t *rapid.T) fingerprint.Proxy {
		return fingerprint.Proxy{HTTPProxy: value.Draw(t, "http"), HTTPSProxy: value.Draw(t, "https"), NoProxy: rapid.SampledFrom([]string{"", "a"}).Draw(t, "no")}
	})
	seeded.Check(t, func(t *rapid.T) {
		a, b := proxies.Draw(t, "a"), proxies.Draw(t, "b")
		if (a.Hash() == b.Hash()) != (a == b) || maps.Equal(a.Parts(), b.Parts()) != (a == b) {
			t.Fatalf("%v and %v give %s %v and %s %v", a, b, a.Hash(), a.Parts(), b.Hash(), b.Parts())
		}
	})
}

func TestNoFastHashCoversAPassword(t *testing.T) {
	const url = "http://u:pw@p:3128"
	proxy := fingerprint.Proxy{HTTPProxy: "http://p:3128", HTTPSProxy: url}
	fast := strings.TrimPrefix(fingerprint.Digest([]byte(url)), "sha256:")
	if strings.HasPrefix(fast, proxy.Parts()["HTTPS_PROXY"]) {
		t.Error("the part is a plain hash of the URL")
	}
	if salts := proxy.Salts(); len(salts) != 1 || len(salts[url]) != 32 {
		t.Errorf("got salts %v, want one for the URL with credentials", salts)
	}
}
