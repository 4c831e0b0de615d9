package rollout

import "testing"

func TestDeploymentProbe(t *testing.T) {
	for status, want := range map[string]health{
		`observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2`: {},
		`observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2`: {readiness: updating, message: "waiting for its controller to see the change"},
		`observedGeneration: 2, replicas: 3, updatedReplicas: 1, availableReplicas: 2`: {readiness: updating, message: "1 of 2 replicas updated"},
		`observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 2`: {readiness: updating, message: "2 of 2 replicas updated, with 1 more still running"},
		`observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 1`: {readiness: impaired, message: "1 of 2 replicas available"},
		// With maxSurge: 0 a Deployment calls itself Available with no pod ready.
		`observedGeneration: 2, replicas: 2, updatedReplicas: 2, conditions: [{type: Available, status: "True"}]`: {readiness: down, message: "0 of 2 replicas available"},
		`conditions: [{type: ReplicaFailure, status: "True", message: over quota}]`:                               {readiness: down, message: "0 of 2 replicas available: over quota"},
	} {
		deployment := parse(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, spec: {replicas: 2}, status: {`+status+`}}`)
		if got := probe(deploymentKind, deployment); got != want {
			t.Errorf("%s: got %+v, want %+v", status, got, want)
		}
	}
}
