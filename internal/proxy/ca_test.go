package proxy

import (
	"strings"
	"testing"

	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

func newAuthority(t *testing.T) *forwardproxy.Authority {
	t.Helper()
	authority, err := forwardproxy.NewAuthority(t.Name())
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func TestNormalizeCAIgnoresLayout(t *testing.T) {
	a, b := newAuthority(t).PEM, newAuthority(t).PEM
	want, err := NormalizeCA(a + b)
	if err != nil || len(want) != len(a+b) {
		t.Fatalf("got %q, %v", want, err)
	}
	got, err := NormalizeCA("# Corp\n" + strings.ReplaceAll(b, "\n", "\r\n") + a + strings.TrimSpace(a))
	if err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestNormalizeCARefuses(t *testing.T) {
	good := newAuthority(t).PEM
	for cause, text := range map[string]string{
		"no PEM certificate":            "hello",
		"1 of 2 PEM blocks are damaged": good + good[:200],
		"block 2 is a PRIVATE KEY":      good + strings.ReplaceAll(good, "CERTIFICATE", "PRIVATE KEY"),
		"block 1 is not a valid":        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
	} {
		if _, err := NormalizeCA(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestCABundleIsTheUsersThenTheSystems(t *testing.T) {
	user, roots := newAuthority(t).PEM, Settings{}.WithHostRoots().CABundle()
	if got := (Settings{TrustedCA: strings.TrimSpace(user)}).WithHostRoots().CABundle(); roots == "" || got != user+roots {
		t.Errorf("got %d bytes, want the user's %d and then the system's %d", len(got), len(user), len(roots))
	}
}
