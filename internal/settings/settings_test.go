package settings

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/fingerprint"
)

func TestAPublishedProxyHasTheSameKeyAndNoLogin(t *testing.T) {
	for _, url := range []string{
		"", "http://proxy:3128", "http://ops:hunter2@proxy:3128/", "ops:hunter2@proxy:3128", "socks5://hunter2@proxy",
	} {
		own := Defaults()
		own.Proxy.Settings.HTTPSProxy = url
		text, err := own.Encode()
		if err != nil || strings.Contains(text, "hunter2") || strings.Contains(text, "ops:") {
			t.Fatalf("%q: %v, in:\n%s", url, err, text)
		}
		var read Controller
		if err := json.Unmarshal([]byte(text), &read); err != nil {
			t.Fatal(err)
		}
		got := fingerprint.Proxy{HTTPSProxy: read.Proxy.Settings.HTTPSProxy}
		if want := (fingerprint.Proxy{HTTPSProxy: url}); got.Hash() != want.Hash() {
			t.Errorf("%q is published as %q, which has another hash", url, got.HTTPSProxy)
		}
	}
}

func TestALeaseIsHeldUntilItIsGivenUpOrRunsOut(t *testing.T) {
	now := time.Now()
	lease := func(holder string, age time.Duration) coordinationv1.LeaseSpec {
		renewed := metav1.NewMicroTime(now.Add(-age))
		return coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &renewed, LeaseDurationSeconds: new(int32(15))}
	}
	for name, test := range map[string]struct {
		lease coordinationv1.LeaseSpec
		want  bool
	}{
		"absent":   {coordinationv1.LeaseSpec{}, false},
		"renewed":  {lease("a", 14*time.Second), true},
		"run out":  {lease("a", 16*time.Second), false},
		"given up": {lease("", 0), false},
	} {
		if got := TimeLeft(test.lease, now) > 0; got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
