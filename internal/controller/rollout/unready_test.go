package rollout

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
)

// The CLI takes an object that its phase does not list for ready.
func TestStatusListsEveryUnreadyObject(t *testing.T) {
	phase := v1.PhaseStatus{Name: "deploy", State: v1.PhaseProgressing}
	for i := range 40 {
		object := v1.ObjectIdentity{Kind: "Deployment", Name: fmt.Sprint(i)}
		phase.Unready = append(phase.Unready, v1.ObjectStatus{ObjectIdentity: object, Message: "0 of 1 replicas available"})
	}
	report := engine.Report{State: engine.Progressing, Phases: []v1.PhaseStatus{phase}}
	got := enforcedStatus(&v1.ClusterExtensionRevision{}, report, time.Now()).Phases[0].Unready
	if len(got) != 40 || got[0] != phase.Unready[0] || got[39].Name != "39" || got[39].Message != "is not ready" {
		t.Errorf("got %v", got)
	}
}
