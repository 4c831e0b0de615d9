package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func TestTimeSpentWaitingUsesNoneOfTheDeadline(t *testing.T) {
	passed, failed := engine.Findings{}, engine.Findings{Faults: []v1.Finding{{Cause: "a collision"}}}
	type step func(*v1.ClusterExtensionRevision) revisionStatus
	check := func(findings engine.Findings) step {
		return func(rev *v1.ClusterExtensionRevision) revisionStatus { return checkedStatus(rev, findings, time.Now()) }
	}
	enforce := func(rev *v1.ClusterExtensionRevision) revisionStatus {
		return enforcedStatus(rev, engine.Report{}, time.Now())
	}
	anHour := func(rev *v1.ClusterExtensionRevision) revisionStatus {
		for i := range rev.Status.Conditions {
			rev.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		}
		return rev.Status
	}

	for name, test := range map[string]struct {
		steps []step
		want  string
	}{
		"rolling out":       {[]step{check(passed), anHour, enforce, enforce}, v1.ReasonProgressDeadlineExceeded},
		"failing checks":    {[]step{check(failed), anHour, check(failed)}, v1.ReasonProgressDeadlineExceeded},
		"passing them late": {[]step{check(failed), anHour, check(failed), check(passed), enforce}, v1.ReasonRollingOut},
		"awaiting approval": {[]step{pendingStatus, anHour, check(passed), enforce}, v1.ReasonRollingOut},
		"paused":            {[]step{check(passed), pausedStatus, anHour, enforce, enforce}, v1.ReasonRollingOut},
	} {
		rev := &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{ProgressDeadlineMinutes: 5}}
		for _, next := range test.steps {
			rev.Status = next(rev)
		}
		if got := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeProgressing).Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestFindingsInStatusAreBoundedAndRedacted(t *testing.T) {
	rev := &v1.ClusterExtensionRevision{}
	cause := "via https://user:hunter2@proxy.example.com " + strings.Repeat("x ", condition.MaxMessage)
	faults := slices.Repeat([]v1.Finding{{Code: engine.CodeWriteRefused, Cause: cause}}, 100)
	rev.Status = checkedStatus(rev, engine.Findings{Faults: faults}, time.Now())
	if got := len(rev.Status.Findings); got != condition.MaxLines {
		t.Fatalf("got %d findings", got)
	}
	first := rev.Status.Findings[0]
	if first.Code != engine.CodeWriteRefused || len(first.Cause) > condition.MaxMessage || strings.Contains(first.Cause, "hunter2") {
		t.Errorf("got %.200s", first)
	}
	if left := checkedStatus(rev, engine.Findings{}, time.Now()).Findings; left != nil {
		t.Errorf("%d findings outlast the checks", len(left))
	}
}
