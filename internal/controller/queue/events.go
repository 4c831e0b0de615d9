package queue

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// maxNote is the API server's limit.
const maxNote = 1024

// Events writes Events about an object, and optionally a revision.
type Events struct{ Recorder events.EventRecorder }

// Normal tells of something that went as it should.
func (w Events) Normal(about runtime.Object, rev *v1.ClusterExtensionRevision, reason, format string, args ...any) {
	w.write(about, rev, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Warning tells of something that did not.
func (w Events) Warning(about runtime.Object, rev *v1.ClusterExtensionRevision, reason, format string, args ...any) {
	w.write(about, rev, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (w Events) write(about runtime.Object, rev *v1.ClusterExtensionRevision, eventType, reason, note string) {
	var related runtime.Object
	if rev != nil {
		related = rev
	}
	w.Recorder.Eventf(about, related, eventType, reason, "Reconcile", "%s", condition.Clip(note, maxNote))
}
