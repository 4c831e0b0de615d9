package features

import (
	"os"
	"testing"

	"github.com/revisor-k8s/revisor/test/steps"
)

func TestNode(t *testing.T) {
	if os.Getenv("REAL_NODE") == "" {
		t.Skip("make node runs this")
	}
	suite, err := steps.NewSuite(t, "..")
	if err != nil {
		t.Fatal(err)
	}
	t.Run("node", func(t *testing.T) { suite.Run(t, steps.Pass{Tag: "@node", RealNode: true}) })
}
