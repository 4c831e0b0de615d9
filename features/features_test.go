package features

import (
	"testing"

	"github.com/revisor-k8s/revisor/test/steps"
)

func TestFeatures(t *testing.T) {
	if testing.Short() {
		t.Skip("the features need a cluster")
	}
	suite, err := steps.NewSuite(t, "..")
	if err != nil {
		t.Fatal(err)
	}
	t.Run("revisions", func(t *testing.T) { suite.Run(t, steps.Pass{Tag: "~@beside-olmv1&&~@node"}) })
	t.Run("helm", func(t *testing.T) { suite.Run(t, steps.Pass{Tag: "@any-applier", Applier: "helm"}) })
	t.Run("beside-olmv1", func(t *testing.T) { suite.Run(t, steps.Pass{Tag: "@any-group", BesideOLMv1: true}) })
}
