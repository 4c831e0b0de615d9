package rollout

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
)

func TestTimeSpentWaitingUsesNoneOfTheDeadline(t *testing.T) {
	passed, failed := engine.Findings{}, engine.Findings{Faults: []string{"a collision"}}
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
