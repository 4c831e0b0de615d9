package cli

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func TestANoteIsWhatMattersMost(t *testing.T) {
	type status = v1.ClusterExtensionStatus
	with := func(reason, message string, more ...metav1.Condition) []metav1.Condition {
		return append(more, condition.True(v1.TypeProgressing, reason, message))
	}
	const refusal = "revision 2 (upgrade 1 → 2; config changed) fails its checks:\nConfigMap a exists; delete it"
	broken := status{Conditions: with(v1.ReasonRetrying, "", condition.False(v1.TypeReady, v1.ReasonChecksFailed, refusal)), Warnings: []string{"less"}}
	for _, test := range []struct {
		status status
		format dataFormat
		want   string
	}{
		{status{}, "", "the controller has not answered yet"},
		{status{Conditions: with(v1.ReasonSucceeded, "all is well")}, "", ""},
		{status{Conditions: with(v1.ReasonSucceeded, ""), Warnings: []string{"old", "older"}}, "", "2 warnings"},
		{broken, "", "revision 2 (upgrade 1 → 2; config changed) fails its checks: ConfigMap a exists"},
		{broken, asWide, "revision 2 (upgrade 1 → 2; config changed) fails its checks: ConfigMap a exists; delete it"},
		{status{Conditions: with(v1.ReasonSucceeded, "", condition.True(v1.TypeDegraded, "", "a fight (with x"))}, "", "a fight (with x"},
		{status{
			Conditions: with(v1.ReasonAwaitingWindow, "waits until Saturday; approve it", condition.True(v1.TypeDeprecated, "", "use another")),
			Available:  &v1.AvailableVersions{OtherChannel: "fast", OtherVersion: "3.0.0"}, Warnings: []string{"less"},
		}, "", "waits until Saturday; channel fast has 3.0.0; and 2 more"},
	} {
		if got := test.format.note(test.format.notesOn(&v1.ClusterExtension{Status: test.status})...); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestARestoredExtensionShowsItsVersionBeforeAnyRevisionHasRun(t *testing.T) {
	note := map[string]string{v1.InstalledBundleAnnotation: `{"format":1,"version":"1.0.0"}`}
	if got := versionOf(&v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Annotations: note}}); got != "1.0.0" {
		t.Errorf("got %q", got)
	}
}
