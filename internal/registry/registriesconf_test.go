package registry

import (
	"strings"
	"testing"
)

func TestAnUnknownTableOrKeyIsRefused(t *testing.T) {
	const rule = "[[registry]]\nlocation = 'a.example'\n"
	for text, want := range map[string]string{
		"[[registy]]\nlocation = 'a.example'":       "unknown key registy;", //nolint:misspell // The typo is the input.
		rule + "[[mirror]]\nlocation = 'b.example'": "unknown key mirror;",
		rule + "[[mirror]]":                         "unknown key mirror;",
		"blocked = true\n" + rule:                   "unknown key blocked;",
		"insecure = ['a.example']":                  "unknown key insecure;",
		"[alias]\napp = 'a.example/app'":            "unknown key alias;",
		rule + "[aliases]\nblocked = true":          "aliases.blocked",
		rule + "pull-from-mirror = 'all'":           "unknown key registry.pull-from-mirror;",
	} {
		if _, err := parseMirrors(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestEveryKeyOfTheManualIsAccepted(t *testing.T) {
	mirrors, err := parseMirrors(`
unqualified-search-registries = ["a.example"]
credential-helpers = ["containers-auth.json"]
additional-layer-store-auth-helper = "helper"
short-name-mode = "enforcing"

[[registry]]
prefix = "a.example/team"
location = "b.example/team"
insecure = true
blocked = false
mirror-by-digest-only = false

[[registry.mirror]]
location = "c.example/team"
insecure = true
pull-from-mirror = "all"

[aliases]
"team/app" = "a.example/team/app"
namespace-proxy = "a.example/namespace-proxy"
`)
	if got := mirrors.Rewrite("a.example/team/app:1"); err != nil || got != "c.example/team/app:1" {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestAPrefixOrLocationThatNoImageCanHaveIsRefused(t *testing.T) {
	type accepted struct{ asPrefix, asTarget bool }
	for text, want := range map[string]accepted{
		"a.example": {true, true}, "a.example:5000/team/": {true, true}, "localhost": {true, true},
		"[::1]:5000/a": {true, true}, "a.example/team/app:1.0": {true, true},
		"a.example/app@sha256:" + strings.Repeat("0", 64): {true, true},

		"*.example": {asPrefix: true}, "*.a.example": {asPrefix: true},

		"a.example/*": {}, "a.example/team*": {}, "a.example/*/app": {}, "a.example/app:*": {}, "a.example:*": {},
		"*": {}, "*.": {}, "*a.example": {}, "a.*.example": {}, "*.*.example": {},
		"*.example/team": {}, "*.example:5000": {}, "*.example/*": {},
		".example": {}, "a.example.": {}, "a .example": {}, "a.example,b.example": {}, "a.example/app?": {},
		"a.example//team": {}, "a.example/../team": {}, "a.example/Team": {}, "docker://a.example": {}, "": {},
	} {
		for rule, valid := range map[string]bool{
			"prefix = 'X'":                                      want.asPrefix,
			"location = 'X'":                                    want.asPrefix,
			"prefix = 'b.example'\nlocation = 'X'":              want.asTarget || text == "",
			"prefix = 'b.example'\nmirror = [{location = 'X'}]": want.asTarget,
		} {
			rule = strings.Replace(rule, "X", text, 1)
			_, err := parseMirrors("[[registry]]\nblocked = true\n" + rule)
			if valid != (err == nil) || err != nil && !strings.Contains(err.Error(), "must be a host") {
				t.Errorf("%q: got %v", rule, err)
			}
		}
	}
}
