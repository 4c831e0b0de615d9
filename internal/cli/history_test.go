package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

func TestSinceIsAnAgeOrATime(t *testing.T) {
	now := time.Date(2026, 3, 8, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-03-08T09:30:00Z", "1d12h": "2026-03-06T23:00:00Z", "1w": "2026-03-01T11:00:00Z",
		"2026-03-01": "2026-02-28T23:00:00Z", "2026-03-01T22:00:00-05:00": "2026-03-02T03:00:00Z",
		"12": "is neither an age", "-1h": "is neither an age", "03/01/2026": "is neither an age",
	} {
		start, err := parseSince(text, now)
		if got := fmt.Sprint(start.UTC().Format(time.RFC3339), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestTheTimelineGoesByWhenARolloutHappened(t *testing.T) {
	hour := func(n int) metav1.Time { return metav1.NewTime(time.Date(2026, 3, 1, n, 0, 0, 0, time.UTC)) }
	at := func(n int, c metav1.Condition) metav1.Condition { c.LastTransitionTime = hour(n); return c }
	made := func(extension string, n int, state v1.LifecycleState, conditions ...metav1.Condition) extensionState {
		r := &v1.ClusterExtensionRevision{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: hour(n), Labels: v1.OwnerLabels(extension)}}
		r.Spec.LifecycleState, r.Status.Conditions = state, conditions
		return extensionState{revisions: revision.History{r}}
	}
	succeeded, crashing := condition.True(v1.TypeSucceeded, "", ""), condition.True(v1.TypeStalled, v1.ReasonProbeFailure, "ImagePullBackOff")
	var got []string
	for _, entry := range timeline([]extensionState{
		made("approved-late", 1, v1.LifecycleStateActive, at(9, succeeded)),
		made("old-and-now-crashing", 1, v1.LifecycleStateActive, at(2, succeeded), at(8, crashing)),
		made("rolled-back", 4, v1.LifecycleStateArchived, at(5, crashing)),
		made("refused", 6, v1.LifecycleStateArchived, at(6, condition.False(v1.TypeValidated, v1.ReasonChecksFailed, "a collision"))),
		made("waiting", 7, v1.LifecycleStatePending),
		made("overtaken", 3, v1.LifecycleStateArchived),
	}, hour(3).Time) {
		got = append(got, strings.TrimSpace(fmt.Sprintln(entry.Rollout.Time.Hour(), entry.Rollout.Extension, entry.Rollout.Outcome, entry.Rollout.Failure)))
	}
	want := "3 overtaken Superseded; 5 rolled-back Failed ImagePullBackOff; 6 refused Failed a collision; 7 waiting AwaitingApproval; 9 approved-late Succeeded"
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
}
