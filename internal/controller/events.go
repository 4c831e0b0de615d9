package controller

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// maxNote is the API server's limit.
const maxNote = 1024

// eventWriter writes Events about an extension, and optionally one of its revisions.
type eventWriter struct{ recorder events.EventRecorder }

func (w eventWriter) normal(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, reason, format string, args ...any) {
	w.write(extension, rev, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (w eventWriter) warning(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, reason, format string, args ...any) {
	w.write(extension, rev, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (w eventWriter) write(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, eventType, reason, note string) {
	var related runtime.Object
	if rev != nil {
		related = rev
	}
	w.recorder.Eventf(extension, related, eventType, reason, "Reconcile", "%s", clip(note, maxNote))
}

// statusChanged tells of a new Progressing, and of Degraded when it turns True for a cause of its own.
func (w eventWriter) statusChanged(extension *v1.ClusterExtension, before v1.ClusterExtensionStatus) {
	progressing := meta.FindStatusCondition(extension.Status.Conditions, v1.TypeProgressing)
	old := meta.FindStatusCondition(before.Conditions, v1.TypeProgressing)
	// RevisionCreated has announced the rollout.
	if progressing.Reason != v1.ReasonRollingOut && (old == nil || old.Reason != progressing.Reason || old.Message != progressing.Message) {
		if needsAttention(*progressing) {
			w.warning(extension, nil, progressing.Reason, "%s", progressing.Message)
		} else {
			w.normal(extension, nil, progressing.Reason, "%s", progressing.Message)
		}
	}
	degraded := meta.FindStatusCondition(extension.Status.Conditions, v1.TypeDegraded)
	if meta.IsStatusConditionTrue(extension.Status.Conditions, v1.TypeDegraded) &&
		!meta.IsStatusConditionTrue(before.Conditions, v1.TypeDegraded) && degraded.Message != progressing.Message {
		w.warning(extension, nil, v1.TypeDegraded, "%s", degraded.Message)
	}
}
