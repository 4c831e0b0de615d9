package check

import (
	"strings"
	"testing"

	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func TestVersionsOfThePlatform(t *testing.T) {
	tooOld := func(name, asked, runs string) []string { return condition.Lines(tooOld(name, asked, runs)) }
	for _, test := range []struct {
		judge         func(name, asked, running string) []string
		asked, runs   string
		wantToMention string
	}{
		{tooOld, "1.31.0", "v1.31.0-eks-2d5f260", ""},
		{tooOld, "v1.25", "v1.31.4+k3s1", ""},
		{tooOld, "1.9.0", "v1.31.4", ""},
		{tooOld, "1.31.5", "v1.31.4", "needs Kubernetes 1.31.5 or later"},
		{tooOld, "latest", "v1.31.4", ""},
		{beyondOpenShift, "4.10", "4.9.3", ""},
		{beyondOpenShift, "4.10", "4.10.3", "upgrade the operator before the cluster"},
		{beyondOpenShift, "4.9", "4.18.0-rc.1", "move to a version that supports it"},
		{beyondOpenShift, "4.10", "", ""},
	} {
		got := strings.Join(test.judge("widgets.v1", test.asked, test.runs), "")
		if (got == "") != (test.wantToMention == "") || !strings.Contains(got, test.wantToMention) {
			t.Errorf("%s on %s: got %q", test.asked, test.runs, got)
		}
	}
}
