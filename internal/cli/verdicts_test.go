package cli

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/preview"
)

func TestAPlanExitsWithTheCodeOfItsWorstItem(t *testing.T) {
	same, changed, failed := &preview.Item{}, &preview.Item{Changed: true}, &preview.Item{Error: "no"}
	blocked := &preview.Item{Changed: true, Result: &preview.Result{Faults: []string{"no"}}}
	for want, items := range [][]*preview.Item{{same}, {same, changed}, {blocked, failed, changed}, {changed, blocked}} {
		err := tallyOf(items).exit()
		got, coded := errors.AsType[exitCode](err)
		if err != nil && !coded {
			got = exitTrouble
		}
		if int(got) != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestListStatusAndHistoryGiveOneState(t *testing.T) {
	stalled := condition.True(v1.TypeStalled, "", "the pods are down")
	succeeded := condition.True(v1.TypeSucceeded, v1.ReasonSucceeded, "")
	done := condition.True(v1.TypeProgressing, v1.ReasonSucceeded, "")
	rolling := condition.True(v1.TypeProgressing, v1.ReasonRollingOut, "")
	for _, test := range []struct {
		conditions     []metav1.Condition
		list, revision string
	}{
		{[]metav1.Condition{done, succeeded}, "Succeeded", "Succeeded"},
		{[]metav1.Condition{done, succeeded, stalled}, "Stalled", "Stalled"},
		{[]metav1.Condition{rolling}, "RollingOut", "RollingOut"},
		{[]metav1.Condition{rolling, stalled}, "RollingOut,Stalled", "Failed"},
	} {
		extension, rev := &v1.ClusterExtension{}, &v1.ClusterExtensionRevision{}
		extension.Status.Conditions, rev.Status.Conditions = test.conditions, test.conditions
		list, status, history := stateOf(extension), reportOn(rev).Result, rolloutOf(rev).Outcome
		if list != test.list || status != test.revision || history != test.revision {
			t.Errorf("got %q, %q and %q; want %q and %q", list, status, history, test.list, test.revision)
		}
	}
}

func TestInstallWithDependenciesDropsNoFlagForAnExtensionThatExists(t *testing.T) {
	existing := v1.ClusterExtensionSpec{Namespace: "a", Source: v1.SourceConfig{
		SourceType: v1.SourceTypeCatalog, Catalog: &v1.CatalogFilter{PackageName: "widgets", Version: "1.x"},
	}}
	for flag, want := range map[string]bool{
		"--version=1.x": true, "--watch-namespace=": true,
		"--version=2.x": false, "--watch-namespace=b": false, "--channel=fast": false, "--catalog=main": false,
		"--approval=Manual": false, "--progress-deadline=20": false, "--crd-safety=None": false,
	} {
		cmd := &cobra.Command{}
		o := &installOptions{spec: addSpecFlags(cmd)}
		if err := cmd.ParseFlags([]string{flag}); err != nil {
			t.Fatal(err)
		}
		asked, err := o.extension(cmd, "widgets")
		if err != nil {
			t.Fatal(err)
		}
		if got := o.asksNoMore(cmd, existing, asked.Spec); got != want {
			t.Errorf("%s: got %t", flag, got)
		}
	}
}

func TestAMistakenPlanOrDiffDoesNotPassForAChange(t *testing.T) {
	for line, want := range map[string]int{
		"plan --nonsense": 2, "plan --context=": 2, "plan -f a -k b": 2, "diff": 2, "diff a --context=": 2, "status": 1,
	} {
		if got := Main(strings.Fields("revisor "+line), nil, io.Discard, io.Discard); got != want {
			t.Errorf("%s: got %d, want %d", line, got, want)
		}
	}
}
