@deploy
Feature: Deploying Revisor, and leaving it

  Background:
    Given the cluster is the local one
    And the bundles "widgets:1.0.0" and "widgets:2.0.0"

  Scenario: The shipped manifests are admitted under the restricted level
    Given PROXY is an address where nothing listens
    When I run `revisor manifests --image example.com/revisor:1 --https-proxy http://${PROXY} | kubectl apply --server-side -f -`
    Then the output lacks "Warning"
    And the Deployment "revisor-system/revisor" has {.status.availableReplicas} = "2"
    And the Deployment "revisor-system/revisor" has {..readOnlyRootFilesystem} {..requests.memory} = "true 128Mi"
    When I try `kubectl -n revisor-system run unrestricted --image example.com/revisor:1`
    Then it fails with 'violates PodSecurity "restricted'

  Scenario: The controller does its job with what the manifests give it, and spares the API server its proxy
    Given PROXY is an address where nothing listens
    And I run `revisor manifests --image example.com/revisor:1 --https-proxy http://${PROXY} | kubectl apply --server-side -f -`
    When a controller starts as it is deployed
    And "widgets:1.0.0" is installed
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And every container of "widgets" has:
      | HTTPS_PROXY | http://${PROXY} |
    When I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" exists
    When I uninstall "widgets"
    Then "widgets" is gone
    And the CRD "widgets.example.com" is gone
    And every request came from the ServiceAccount "revisor-system/revisor" and was allowed
    # With the same settings, kubectl does send its calls to the proxy.
    When I run `kubectl --kubeconfig revisor.kubeconfig get --raw /readyz && ! HTTPS_PROXY=http://${PROXY} kubectl --kubeconfig revisor.kubeconfig get --raw /readyz`
    Then the output contains "refused"

  Scenario: The config folder is a kustomize base for the same objects, and delegation is a component
    Given the file "overlay/kustomization.yaml":
      """
      resources: [../config]
      images: [{name: revisor, newName: example.com/revisor, newTag: "1"}]
      """
    When I run `cp -r ${CHECKOUT}/config . && kubectl apply --server-side -k overlay`
    Then I run `revisor manifests --image example.com/revisor:1 | kubectl diff --server-side -f -`
    When I run `echo 'components: [../config/delegation]' >> overlay/kustomization.yaml && kubectl apply --server-side -k overlay`
    Then I run `revisor manifests --image example.com/revisor:1 --delegation | kubectl diff --server-side -f -`

  @slow
  Scenario: When the leader dies in the middle of a rollout, the other replica finishes it
    Given I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f -`
    And a controller starts as it is deployed
    And a second controller starts as it is deployed
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    And the Deployment "widgets-operator" has {..env[0].value} = "2.0.0"
    And the leader is killed
    And new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Active   |
    And "widgets" still has 2 revisions

  @slow
  Scenario: Revisor is removed entirely and comes back, and no pod restarts
    Given the bundle "widgets:1.0.0" has validating, mutating and conversion webhooks
    And I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f -`
    And a controller starts as it is deployed
    And "widgets:1.0.0" is installed
    And I note the pods of "widgets"
    And the controller stops
    And I run `kubectl -n revisor-system delete deployment revisor && kubectl get clusterextensions -o name | xargs -r kubectl patch --type=merge -p '{"metadata":{"finalizers":null}}' && revisor manifests --image unused --delegation | kubectl delete --ignore-not-found -f -`
    Then `kubectl get crds,namespaces,clusterrolebindings -o name` does not show "revisor" or "olm.operatorframework.io"
    And `kubectl auth can-i list widgets --as system:serviceaccount:operators:widgets-operator` prints "yes"
    When the controller refuses to start
    Then the output contains "these CRDs are missing", "clusterextensions.olm.operatorframework.io", "revisor manifests --image REF | kubectl apply --server-side -f -" and 'the namespace "revisor-system"'
    When I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f -`
    And a controller starts as it is deployed
    And "widgets:1.0.0" is installed
    Then the noted pods of "widgets" still run

  @exhaustive
  Scenario: Deleting Revisor's CRD under a running controller uninstalls nothing
    Given I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f -`
    And a controller starts as it is deployed
    And "widgets:1.0.0" is installed
    And I note the pods of "widgets"
    When I delete the CRD "clusterextensions.olm.operatorframework.io"
    Then the CRD "clusterextensions.olm.operatorframework.io" is gone
    And the Deployment "widgets-operator" exists
    And the noted pods of "widgets" still run

  Scenario: Revisor does not run beside OLMv1, nor on its CRDs
    Given the controller is running
    And the namespace "olmv1-system"
    When I run `kubectl -n olmv1-system create deployment operator-controller-controller-manager --image example.com/olm:1`
    Then the controller ends with "OLMv1", "--api-group revisor-k8s.github.io" and "kubectl -n olmv1-system scale deployment operator-controller-controller-manager --replicas=0"
    When I patch the CRD "clusterextensions.olm.operatorframework.io":
      """
      metadata: {labels: {app.kubernetes.io/part-of: olm}}
      """
    And I start counting requests
    And the controller refuses to start
    Then the output contains "Deployment olmv1-system/operator-controller-controller-manager is running"
    And the output contains "clusterextensions.olm.operatorframework.io is not Revisor's", "--api-group revisor-k8s.github.io" and "--force-conflicts"
    And the controller has written nothing
    When I run `kubectl -n olmv1-system scale deployment operator-controller-controller-manager --replicas=0`
    And the Deployment "olmv1-system/operator-controller-controller-manager" has {.status.observedGeneration}{.status.replicas} = "2"
    And I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side --force-conflicts -f -`

  Scenario: Revisor does not start while another holds OLMv1's lease
    Given the namespace "olmv1-system"
    When I run `date -u +%FT%T.000000Z`
    And I note the output as NOW
    And I apply:
      """
      apiVersion: coordination.k8s.io/v1
      kind: Lease
      metadata: {name: 9c4404e7.operatorframework.io, namespace: olmv1-system}
      spec: {holderIdentity: renamed-olm, leaseDurationSeconds: 137, renewTime: "${NOW}"}
      """
    And the controller refuses to start
    Then the output contains "renamed-olm holds the Lease"
    When I delete the Lease "olmv1-system/9c4404e7.operatorframework.io"
    Then the controller starts

  Scenario: A mistake in the flags of manifests is named
    When I try `revisor manifests`
    Then it fails with "--image is required"
    When I try `revisor manifests --image example.com/revisor:1 --http-proxy ftp://user:top-secret@proxy`
    Then it fails with "--http-proxy"
    And the output lacks "top-secret"
    When I try `revisor manifests --image example.com/revisor:1 -- --leader-election`
    Then it fails with "unknown flag: --leader-election"
    When I try `revisor manifests --image example.com/revisor:1 --api-group example.com`
    Then it fails with "use one of olm.operatorframework.io, revisor-k8s.github.io"
    When I try `revisor manifests --image example.com/revisor:1 -- --api-group revisor-k8s.github.io`
    Then it fails with "goes before --"

  @slow
  Scenario: The API group is changed by the commands of the manual, and no pod restarts
    Given the controller is running
    And "widgets:1.0.0" is installed
    When the controller stops
    And the controller refuses to start with "--api-group=revisor-k8s.github.io"
    Then the output contains "a cluster has one Revisor" and "Changing the API group"
    When I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f -`
    And I run the script under "Changing the API group" in "docs/install.md"
    And the controller starts with "--api-group=revisor-k8s.github.io"
    Then `kubectl get deployments -n operators --show-labels` shows "owner-kind=ClusterExtension.revisor-k8s.github.io"
    And `revisor list` shows "widgets", "1.0.0" and "Succeeded"
    And the Deployment "widgets-operator" has {.metadata.annotations.deployment\.kubernetes\.io/revision} = "1"
