package extension

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// verified returns the condition Verified, or none for an extension that has not asked for it and has not failed.
func (p pass) verified() []metav1.Condition {
	installed := p.after.Installed()
	switch failed := p.heldFailure(cmp.Or(p.annotations(installed).RolledBackFrom, p.decision.Goal)); {
	case revision.FailedVerification(installed):
		return []metav1.Condition{condition.False(v1.TypeVerified, v1.ReasonVerificationFailed, verdictOn(installed))}
	case failed != nil && failed.Revision != 0 && !p.isPinned():
		return []metav1.Condition{condition.False(v1.TypeVerified, v1.ReasonVerificationFailed,
			fmt.Sprintf("%s failed its verification as revision %d: %s", failed.Version, failed.Revision, failed.Cause))}
	case p.Extension.Spec.Rollout.Verify == nil:
		return nil
	case !p.isAwaited(installed):
		return []metav1.Condition{condition.Unknown(v1.TypeVerified, v1.ReasonNotVerified,
			"custom resources are verified from the next rollout on")}
	}
	return []metav1.Condition{watchCondition(installed)}
}

// watchCondition has no countdown, which would cost a write a minute.
func watchCondition(rev *v1.ClusterExtensionRevision) metav1.Condition {
	watch := revision.VerificationOf(rev)
	result := condition.Unknown(v1.TypeVerified, v1.ReasonVerifying, fmt.Sprintf("verifying %s until %s: %s",
		revision.Version(rev), watch.Until.UTC().Format(time.RFC3339), verify.Tally(watch)))
	switch {
	case watch.State == v1.VerificationPassed && watch.Healthy+watch.Regressed == 0:
		result.Reason, result.Message = v1.ReasonNotVerified, revision.Version(rev)+" passed with "+verify.Tally(watch)
	case watch.State == v1.VerificationPassed:
		result = condition.True(v1.TypeVerified, v1.ReasonSucceeded, revision.Version(rev)+" passed: "+verify.Tally(watch))
	case !watch.PausedAt.IsZero():
		result.Reason, result.Message = v1.ReasonPaused, "the watch over "+revision.Version(rev)+" goes on after the pause"
	case watch.Error != "":
		result.Reason = v1.ReasonRetrying
	}
	result.Message = strings.Join(append([]string{result.Message}, verify.Details(watch)...), "\n")
	return result
}

func verdictOn(rev *v1.ClusterExtensionRevision) string {
	return fmt.Sprintf("%s failed its verification as revision %d: %s", revision.Version(rev), rev.Spec.Revision,
		revision.VerificationOf(rev).Failure)
}

// failedVerification is Progressing for a revision that stays in place after a failure.
func (p pass) failedVerification(rev *v1.ClusterExtensionRevision) metav1.Condition {
	message := fmt.Sprintf("%s; mend that and run `revisor retry %s`", verdictOn(rev), p.Extension.Name)
	if p.after.BeforeWatch() != nil && !p.isPinned() {
		message += fmt.Sprintf(", or `revisor rollback %s`", p.Extension.Name)
	}
	if hold := p.decision.Hold(v1.GateVerification); hold != nil {
		message += "; " + hold.Message
	}
	return condition.False(v1.TypeProgressing, v1.ReasonVerificationFailed, message)
}

// awaitsVerdict reports whether GitOps tools are to wait. A first install has nothing to break, and they would hold
// back the very custom resources that are to follow it.
func (p pass) awaitsVerdict() bool {
	installed := p.after.Installed()
	watch := revision.VerificationOf(installed)
	return revision.IsWatched(installed) && p.isAwaited(installed) && (watch.Noted > 0 || watch.Before != "")
}
