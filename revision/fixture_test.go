package revision_test

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/revision"
)

type rev = v1.ClusterExtensionRevision

// key reads "bundle/config/proxy". A bundle "2b" is another image of version 2.0.0.
func key(text string) fingerprint.Key {
	parts := strings.Split(text, "/")
	return fingerprint.Key{BundleDigest: parts[0], ConfigHash: parts[1], ProxyHash: parts[2]}
}

func textOf(key fingerprint.Key) string {
	return key.BundleDigest + "/" + key.ConfigHash + "/" + key.ProxyHash
}

func versionOf(bundle string) string { return bundle[:1] + ".0.0" }

func newRevision(number int64, key fingerprint.Key, states ...string) *rev {
	r := &rev{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.BundleVersionAnnotation: versionOf(key.BundleDigest)}},
		Spec:       v1.ClusterExtensionRevisionSpec{Revision: number, Key: v1.RevisionKey(key), LifecycleState: v1.LifecycleStateActive},
	}
	mark(r, states...)
	return r
}

func mark(r *rev, states ...string) {
	set := func(conditionType string, status metav1.ConditionStatus, reason string) {
		meta.SetStatusCondition(&r.Status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
	}
	for _, state := range states {
		switch name, value, _ := strings.Cut(state, "="); name {
		case "pending":
			r.Spec.LifecycleState = v1.LifecycleStatePending
		case "archived":
			r.Spec.LifecycleState = v1.LifecycleStateArchived
		case "checked":
			set(v1.TypeValidated, metav1.ConditionTrue, "")
		case "failing":
			set(v1.TypeValidated, metav1.ConditionFalse, "")
		case "good":
			mark(r, "checked")
			set(v1.TypeSucceeded, metav1.ConditionTrue, "")
		case "stuck":
			set(v1.TypeProgressing, metav1.ConditionTrue, v1.ReasonRetrying)
			r.Status.Phases = []v1.PhaseStatus{{Name: revision.WorkloadPhase, State: v1.PhaseWaiting}}
		case "late":
			mark(r, "checked")
			set(v1.TypeProgressing, metav1.ConditionFalse, v1.ReasonProgressDeadlineExceeded)
		default:
			r.Annotations["olm.operatorframework.io/"+name] = value
		}
	}
}

// historyOf numbers revisions from 1. Each is a key and its states: "1/a/p good archived".
func historyOf(revisions ...string) revision.History {
	var history revision.History
	for i, text := range revisions {
		words := strings.Fields(text)
		history = append(history, newRevision(int64(i+1), key(words[0]), words[1:]...))
	}
	return history
}

func numbers(history revision.History) string {
	list := make([]int64, len(history))
	for i, r := range history {
		list[i] = r.Spec.Revision
	}
	return fmt.Sprint(list)
}
