package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const actAsRevisor = "TEST_ACT_AS_REVISOR"

// TestMain lets the test binary stand in for the program, which saves linking it again.
func TestMain(m *testing.M) {
	if os.Getenv(actAsRevisor) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestRenderMatchesOLMv1OnRealBundles(t *testing.T) {
	corpus := os.Getenv("CORPUS")
	if corpus == "" {
		t.Skip("skipped: CORPUS does not name a folder of real bundles")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	check := exec.CommandContext(t.Context(), filepath.Join(corpus, "conformance", "check"), self)
	check.Env = append(os.Environ(), actAsRevisor+"=1")
	output, err := check.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
}
