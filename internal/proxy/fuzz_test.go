package proxy

import (
	"net/url"
	"strings"
	"testing"
)

// A list that changed when it was read again would restart every operator.
func FuzzNoProxy(f *testing.F) {
	f.Add("*.A.com, 10.0.0.1/8,[::1]:80,bücher.example,,a b")
	f.Fuzz(func(t *testing.T, list string) {
		if merged := mergeNoProxy([]string{list}); mergeNoProxy([]string{merged}) != merged {
			t.Fatalf("%q is read again as %q", merged, mergeNoProxy([]string{merged}))
		}
	})
}

func FuzzAddress(f *testing.F) {
	f.Add("http://ops:", "@proxy.example:3128")
	f.Add("ops:", "/?#@[::1]")
	f.Add("http://", "@proxy.example:#x")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "hunter2"
		if !strings.Contains(after, "@") || strings.Contains(before+after, password) {
			return
		}
		address := before + password + after
		err := CheckAddress(address)
		if shown := Redact(address); strings.Contains(shown, password) || err != nil && strings.Contains(err.Error(), password) {
			t.Fatalf("%q shows as %q, and its error is %v", address, shown, err)
		}
		if CheckURL(address, "http") == nil {
			parsed, err := url.Parse(WithCredentials(address, before, after))
			if err != nil || parsed.User.String() != url.UserPassword(before, after).String() {
				t.Fatalf("%q does not take a login: %v, %v", address, parsed, err)
			}
		}
	})
}
