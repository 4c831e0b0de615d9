package inventory

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestProbesOfOtherKinds(t *testing.T) {
	const (
		daemons  = "apiVersion: apps/v1, kind: DaemonSet, "
		stateful = "apiVersion: apps/v1, kind: StatefulSet, "
		job      = "apiVersion: batch/v1, kind: Job, "
		custom   = "apiVersion: example.com/v1, kind: Widget, "
		three    = "observedGeneration: 2, desiredNumberScheduled: 3, currentNumberScheduled: 3, "
		oneNew   = "status: {" + three + "updatedNumberScheduled: 1, numberAvailable: 3}"
		members  = "status: {observedGeneration: 2, replicas: 3, availableReplicas: 3, "
		staged   = stateful + "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, "
		waiting  = "2 of its 3 pods keep an older template until "
	)
	for text, want := range map[string]Health{
		daemons + "status: {}":                      {Readiness: Updating, Message: "waiting for its controller to see the change"},
		daemons + "status: {observedGeneration: 2}": {},
		daemons + "status: {" + three + "}":         {Readiness: Down, Message: "0 of 3 replicas available"},
		daemons + oneNew:                            {Readiness: Updating, Message: "1 of 3 replicas updated"},
		daemons + "spec: {updateStrategy: {type: OnDelete}}, " + oneNew: {
			Warning: waiting + "they are deleted, since its updateStrategy is OnDelete",
		},
		staged + members + "updatedReplicas: 1}": {Warning: waiting + "its partition is lowered"},
		staged + members + "updatedReplicas: 0}": {
			Readiness: Updating, Message: "2 of 3 replicas updated", Warning: waiting + "its partition is lowered",
		},
		"apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 3}, " + members + "}": {},

		job + "status: {active: 1, failed: 2}":                           Unready("has not completed"),
		job + `status: {conditions: [{type: Complete, status: "True"}]}`: {},
		job + `status: {conditions: [{type: Failed, status: "True", reason: DeadlineExceeded}]}`: {
			Readiness: Impaired, Stalled: true, Message: "has failed (DeadlineExceeded); deleting it runs it again",
		},
		`apiVersion: apiregistration.k8s.io/v1, kind: APIService,
		status: {conditions: [{type: Available, status: "False", reason: MissingEndpoints}]}`: {
			Warning: "it is not available: MissingEndpoints",
		},

		custom + "spec: {}":                   {},
		custom + "status: {conditions: what}": {},
		custom + `status: {conditions: [{type: Ready, status: "False", message: no disk}]}`: Unready("is not ready: no disk"),
		custom + `status: {conditions: [{type: Stalled, status: "True", message: no licence}]}`: {
			Readiness: Impaired, Stalled: true, Message: "is not ready: no licence",
		},
	} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{metadata: {generation: 2}, "+text+"}"), &object.Object); err != nil {
			t.Fatal(err)
		}
		if got := probe(object.GroupVersionKind().GroupKind(), object); got != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}
