package certs

import (
	"bytes"
	"crypto/x509"
	"reflect"
	"testing"
	"time"

	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

const host = "widgets-service.ops"

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// advance passes the keyring through a Secret's data, as the controller does.
func advance(t *testing.T, k keyring, f facts) step {
	t.Helper()
	f.host = host
	next, err := readKeyring(k.written(nil)).advance(f)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func issued(t *testing.T) step {
	t.Helper()
	return advance(t, keyring{}, facts{now: start, distributed: true})
}

func TestFirstCertificateIsServedAtOnceAndThenLeftAlone(t *testing.T) {
	first := issued(t)
	if first.serving.verified(first.authorities, host, start.Add(-30*time.Minute)) == nil {
		t.Fatal("an API server whose clock is behind would refuse the certificate")
	}
	if !first.expires.Equal(start.Add(lifetime)) || first.renewed {
		t.Errorf("expires %v, renewed %v", first.expires, first.renewed)
	}
	later := advance(t, first.keyring, facts{now: first.due.Add(-time.Second), distributed: true})
	if !reflect.DeepEqual(later.written(nil), first.written(nil)) || !later.due.Equal(first.due) {
		t.Error("the Secret changed before it was due")
	}
}

func TestTheAuthorityIsAlsoWhereOLMv0PutsIt(t *testing.T) {
	first := issued(t)
	if first.serving.verified(webhook.Parse(first.written(nil)["olmCAKey"]), host, start) == nil {
		t.Error("olmCAKey does not vouch for the certificate")
	}
}

func TestRotationTrustsBeforeItServes(t *testing.T) {
	first := issued(t)
	staged := advance(t, first.keyring, facts{now: first.due, distributed: true})
	if !bytes.Equal(staged.serving.cert, first.serving.cert) || len(staged.authorities) != 2 {
		t.Fatalf("want the old certificate and both CAs, got %d CAs", len(staged.authorities))
	}
	for name, f := range map[string]facts{
		"API servers are still loading the CA": {now: first.due.Add(time.Second), distributed: true},
		"a caller lacks the CA":                {now: first.due.Add(24 * time.Hour)},
	} {
		if held := advance(t, staged.keyring, f); !reflect.DeepEqual(held.written(nil), staged.written(nil)) {
			t.Errorf("the Secret changed although %s", name)
		}
	}

	rotated := advance(t, staged.keyring, facts{now: staged.due, distributed: true})
	if !rotated.renewed || !bytes.Equal(rotated.serving.cert, staged.next.cert) || rotated.next.cert != nil {
		t.Fatal("the next certificate is not served")
	}
	if first.serving.verified(rotated.authorities, host, staged.due) == nil {
		t.Error("a pod that still serves the old certificate is no longer trusted")
	}
	if !rotated.due.Equal(first.expires) {
		t.Errorf("due %v, want the old CA's expiry %v", rotated.due, first.expires)
	}
	if pruned := advance(t, rotated.keyring, facts{now: rotated.due, distributed: true}); len(pruned.authorities) != 1 || pruned.expires.IsZero() {
		t.Errorf("after the old CA expired: %d CAs, expires %v", len(pruned.authorities), pruned.expires)
	}
}

func TestLostKeyringKeepsWhatCallersTrust(t *testing.T) {
	first, other := issued(t), issued(t)
	_, elsewhere, err := issue("other.ops", start)
	if err != nil {
		t.Fatal(err)
	}
	for name, damaged := range map[string]keyring{
		"deleted":        {},
		"without its CA": {serving: first.serving},
		"wrong key":      {authorities: first.authorities, serving: keyPair{first.serving.cert, other.serving.key}},
		"wrong name":     {authorities: first.authorities, serving: elsewhere},
		"garbage":        {authorities: first.authorities, serving: keyPair{[]byte("x"), []byte("y")}, next: keyPair{cert: []byte("z")}},
	} {
		t.Run(name, func(t *testing.T) {
			if !damaged.lost(host, start) {
				t.Fatal("not seen as lost")
			}
			staged := advance(t, damaged, facts{now: start, trusted: append(first.authorities, first.authorities...)})
			// Even if a caller cannot be updated, new pods must get a certificate in the end.
			healed := advance(t, staged.keyring, facts{now: start.Add(patience)})
			if healed.expires.IsZero() || len(healed.authorities) != 2 || first.serving.verified(healed.authorities, host, start) == nil {
				t.Errorf("expires %v with %d CAs; want a new certificate, and the old one trusted", healed.expires, len(healed.authorities))
			}
		})
	}
}

func TestExpiredCertificateIsReplaced(t *testing.T) {
	first := issued(t)
	now := first.expires.Add(time.Hour)
	staged := advance(t, first.keyring, facts{now: now, trusted: first.authorities})
	healed := advance(t, staged.keyring, facts{now: staged.due, distributed: true})
	if !healed.expires.After(now) || len(healed.authorities) != 1 {
		t.Errorf("expires %v with %d CAs", healed.expires, len(healed.authorities))
	}
}

func TestRepeatedDeletionBoundsTheAuthorities(t *testing.T) {
	var trusted []*x509.Certificate
	for range 2 * maxAuthorities {
		trusted = advance(t, keyring{}, facts{now: start, trusted: trusted}).authorities
	}
	if len(trusted) != maxAuthorities {
		t.Errorf("%d CAs, want %d", len(trusted), maxAuthorities)
	}
}
