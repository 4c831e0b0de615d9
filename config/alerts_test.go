package config_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"
)

// TestAlerts has Prometheus's own promtool evaluate the shipped rules on the series in testdata.
func TestAlerts(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not on PATH; Debian has it in the package prometheus")
	}
	manifest, err := os.ReadFile(filepath.Join("monitoring", "alerts.yaml"))
	must(err)
	var rule struct {
		Spec json.RawMessage `json:"spec"`
	}
	must(yaml.Unmarshal(manifest, &rule))
	dir := t.TempDir()
	must(os.CopyFS(dir, os.DirFS("testdata")))
	must(os.WriteFile(filepath.Join(dir, "rules.json"), rule.Spec, 0o600))
	if output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", filepath.Join(dir, "alerts.yaml")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
