package proxy

import (
	"encoding/json"
	"testing"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

// A release that read this differently would change the key of every revision.
func TestStoredFormatV1(t *testing.T) {
	const stored = `{"candidate":{"httpProxy":"http://u:pw@a","httpsProxy":"http://b","noProxy":"C","trustedCA":"PEM","readinessEndpoints":["https://d"]},` +
		`"unverified":["spec.httpProxy"],"facts":{"kubeadm":["10.244.0.0/16"]}}`
	var read validated
	if err := json.Unmarshal([]byte(stored), &read); err != nil {
		t.Fatal(err)
	}
	want := proxy.Settings{HTTPProxy: "http://u:pw@a", HTTPSProxy: "http://b", NoProxy: ".cluster.local,.svc,10.244.0.0/16,127.0.0.1,c,localhost", TrustedCA: "PEM"}
	if got := read.settings(); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
	if written := string(must(json.Marshal(read))); written != stored {
		t.Errorf("written back as %s", written)
	}
}
