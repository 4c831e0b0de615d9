@node
Feature: Pods that really run
  A kubelet, containerd and kube-proxy run in an emulated guest. The real operator is test/operator.

  Scenario: The operator's own request takes a new proxy, and trusts the injected CA
    Given the bundle "widgets:1.0.0" with the real operator and the variable "FETCH=https://registry.corp.test/from-the-operator"
    And the private CA "corp"
    And the forward proxy CORP
    And the forward proxy CORP intercepts TLS with the CA "corp"
    And pods reach "${CORP_ADDRESS}" at PROXY
    And the controller is running
    And "widgets:1.0.0" is installed
    When the ClusterProxy is:
      """
      httpsProxy: http://${PROXY}
      """
    Then `kubectl logs -n operators -l app=widgets-operator || true` shows "certificate signed by unknown authority"
    When the CA bundle in the ConfigMap "revisor-system/corp" is "corp"
    And the ClusterProxy is:
      """
      httpsProxy: http://${PROXY}
      trustedCA: {name: corp}
      """
    Then `kubectl logs -n operators -l app=widgets-operator || true` shows "from-the-operator: 404 Not Found"
    And the forward proxy CORP has carried "GET registry.corp.test/from-the-operator"

  Scenario: An image behind a login is pulled once the operator has a pull secret
    Given the real operator's image is at PRIVATE, behind the login "ops:hunter2"
    And the bundle "widgets:1.0.0" with the real operator at "${PRIVATE}/operator:1"
    And I run `kubectl -n operators create secret docker-registry login --docker-server ${PRIVATE} --docker-username ops --docker-password hunter2`
    And the controller is running
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True with "ImagePullBackOff"
    When I set the config of "widgets" to:
      """
      patches:
        - target: {kind: Deployment}
          patch: "spec: {template: {spec: {imagePullSecrets: [{name: login}]}}}"
      """
    Then "widgets" runs version "1.0.0"

  Scenario: A missing image, a crash loop and an out-of-memory kill each show with the kubelet's reason
    Given the bundle "widgets:1.0.0" with the real operator at "10.200.0.1:5000/missing:1"
    And the bundle "gadgets:1.0.0" with the real operator and the variable "FAULT=crash"
    And the bundle "gizmos:1.0.0" with the real operator and the variable "FAULT=memory"
    And the controller is running
    When I install "widgets:1.0.0"
    And I install "gadgets:1.0.0"
    And I install "gizmos:1.0.0"
    Then "widgets" reports Stalled True with 'container "manager": ImagePullBackOff'
    And "gadgets" reports Stalled True with 'container "manager": CrashLoopBackOff after Error, exit code 1'
    And "gizmos" reports Stalled True with "OOMKilled, exit code 137"

  Scenario: No call fails through an upgrade, a rollback and a replaced Deployment
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0" with the real operator and its webhooks
    And the bundle "widgets:2.0.0" with the real operator, its webhooks and another selector
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets
    When I upgrade "widgets" to "1.1.0"
    Then "widgets" runs version "1.1.0"
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"
    And no call has failed
    When I upgrade "widgets" to "2.0.0"
    And I run `revisor unpin widgets`
    Then "widgets" runs version "2.0.0"
    And `kubectl get pods -n operators -l '!component' -o name` prints ""
    And no call has failed

  Scenario: No call fails while a chart with hooks and a generated certificate is upgraded
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with the real operator, a generated certificate, webhooks and hooks
    And the controller is running
    And "widgets:1.0.0" is installed
    And I note {.data.tls\.crt} of the Secret "widgets-certificate" as FIRST
    And a client keeps writing Widgets
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And `kubectl get secret -n operators widgets-certificate -o yaml` does not show "${FIRST}"
    And the tasks that have run are "widgets-prepare widgets-confirm widgets-prepare widgets-confirm"
    And `kubectl get pods -n operators -l version=1.0.0 -o name` prints ""
    And no call has failed

  Scenario: No call fails while the certificate is rotated
    Given the bundle "widgets:1.0.0" with the real operator and its webhooks
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets
    And I note the pods of "widgets"
    When the certificate is close to its expiry
    Then "widgets" has a Normal event CertificateRotated
    And the operator serves the certificate in its Secret, issued by "Revisor"
    And no call has failed
    And the noted pods of "widgets" still run

  Scenario: No call fails when an upgrade moves the target port, or renames the Deployment
    Given the bundle "widgets:1.0.0" with the real operator, its webhooks and a name for that port
    And the bundle "widgets:2.0.0" with the real operator, its webhooks, the target port 8443 and a name for that port
    And the bundle "widgets:3.0.0" with the real operator, its webhooks and the Deployment renamed to "manager"
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And no call has failed
    When I upgrade "widgets" to "3.0.0"
    Then "widgets" runs version "3.0.0"
    And the Service "widgets-operator-service" is gone
    And no call has failed

  Scenario: No call fails when an upgrade adds a conversion webhook and moves the storage version
    Given the bundle "widgets:1.0.0" with the real operator
    And the bundle "widgets:2.0.0" with the real operator, its webhooks and the storage version v2
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets in v1
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And Widgets are validated and converted
    And no call has failed

  Scenario: A pod that needs the new version first gets it, and status says what is down meanwhile
    Given the bundle "widgets:1.0.0" with the real operator
    And the bundle "widgets:2.0.0" with the real operator, its webhooks, the storage version v2 and the variable "NEEDS=/apis/example.com/v2"
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets in v1
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Available False with "its API is down at v2"
    And "widgets" runs version "2.0.0"
    And Widgets are validated and converted
    And no call has failed

  Scenario: No call fails while the certificate goes to the service CA, to cert-manager, and back
    Given the bundle "widgets:1.0.0" with the real operator and its webhooks
    And OpenShift's service CA runs
    And cert-manager runs
    And the controller is running
    And "widgets:1.0.0" is installed
    And a client keeps writing Widgets
    When the certificate provider of "widgets" is switched to openshift-service-ca
    And the certificate provider of "widgets" is switched to cert-manager
    And the certificate provider of "widgets" is switched to builtin
    Then the operator serves the certificate in its Secret, issued by "Revisor"
    And no call has failed

  Scenario: Revisor's own image runs as it is deployed, and hands over its lease
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with the real operator
    And pods reach the registry at SHARED
    And I run `make -C ${CHECKOUT} image IMAGE=${REGISTRY}/revisor:1 PLATFORMS=linux/amd64 DIST=${DIR} BUILD_FLAGS=`
    When I run `revisor manifests --image ${SHARED}/revisor:1 | kubectl apply --server-side -f -`
    Then the Deployment "revisor-system/revisor" has {.status.availableReplicas} = "2"
    When I run `kubectl -n revisor-system create configmap registry --from-file=ca-bundle.crt=node.pem`
    And the ClusterProxy is:
      """
      trustedCA: {name: registry}
      """
    Then "${SHARED}/widgets:1.0.0" is installed
    When I delete the pod that leads, and another takes its lease
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And `kubectl -n revisor-system get pods -o jsonpath='{..restartCount} {..ready}'` prints "0 0 true true"
