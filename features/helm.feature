@helm
Feature: Helm releases in place of revisions
  The scenarios tagged @any-applier run under --applier=helm too. These are about Helm alone.

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"

  Scenario: Template syntax stays text, and an optional kind is skipped
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts, annotations: {helm.sh/hook: pre-install}}
      data: {text: "{{ $labels.pod }} <no value> {{ fail }}", odd: "a\x99b"}
      ---
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: not-served}
      """
    And the controller is running with "--applier=helm"
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    Then "widgets" runs version "1.0.0"
    And "widgets" warns of "ServiceMonitor operators/not-served is skipped"
    And the ConfigMap "alerts" has {.data.text} = "{{ $labels.pod }} <no value> {{ fail }}"
    And `kubectl -n operators get configmap alerts -o jsonpath={.data.odd} | base64` prints "YcKZYg=="
    And the Deployment "widgets-operator" has {.metadata.annotations.meta\.helm\.sh/release-name} = "widgets"
    And the release "widgets" has the versions "1 deployed"

  Scenario: A restart writes nothing, and drift is repaired with no registry
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts, annotations: {helm.sh/hook: pre-install}}
      data: {text: "{{ $labels.pod }} <no value> {{ fail }}", odd: "a\x99b"}
      ---
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: not-served}
      """
    And the controller is running with "--applier=helm"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    And "widgets" runs version "1.0.0"
    When I start counting requests
    And the registry is down
    And the controller restarts with "--applier=helm"
    Then the controller has written nothing
    When I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" exists
    And "widgets" has a Warning event DriftRepaired

  @any-group
  Scenario: Each change is a version of the release
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts, annotations: {helm.sh/hook: pre-install}}
      data: {text: "{{ $labels.pod }} <no value> {{ fail }}", odd: "a\x99b"}
      ---
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: not-served}
      """
    And the controller is running with "--applier=helm"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    And "widgets" runs version "1.0.0"
    And the registry is down
    When the controller restarts with "--applier=helm HTTPS_PROXY=http://user:top-secret@proxy.example.com:3128"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://user:top-secret@proxy.example.com:3128 |
    And the release "widgets" has the versions "1 superseded, 2 deployed"
    When I change the spec of "widgets":
      """
      rollout: {historyLimit: 1}
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}]}}}
      """
    Then every container of "widgets" has:
      | LEVEL | debug |
    And the release "widgets" has the versions "2 superseded, 3 deployed"
    And "widgets" still has 0 revisions
    And the controller's log lacks "top-secret"

  Scenario: Orphaning an extension leaves its pods
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts, annotations: {helm.sh/hook: pre-install}}
      data: {text: "{{ $labels.pod }} <no value> {{ fail }}", odd: "a\x99b"}
      ---
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: not-served}
      """
    And the controller is running with "--applier=helm"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    And "widgets" runs version "1.0.0"
    When I note the pods of "widgets"
    And I run `kubectl delete clusterextension widgets --cascade=orphan`
    Then the noted pods of "widgets" still run

  Scenario: An install that a crash left pending recovers unaided
    Given the controller is running with "--applier=helm"
    And writes to "deployments" hang
    When I install "widgets:1.0.0"
    And the controller is killed in such a write
    Then the release "widgets" has the versions "1 pending-install"
    When the controller starts with "--applier=helm"
    Then "widgets" runs version "1.0.0"
    And the release "widgets" has the versions "1 deployed"

  Scenario: An upgrade that a crash left pending gives way to a spec that has moved on
    Given the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And writes to "deployments" hang
    When I upgrade "widgets" to "2.0.0"
    And the controller is killed in such a write
    Then the release "widgets" has the versions "1 deployed, 2 pending-upgrade"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    And the controller starts with "--applier=helm"
    Then "widgets" runs version "2.0.0"
    And the release "widgets" has the versions "1 superseded, 2 failed, 3 deployed"

  Scenario: Helm's own command reads the release, and what it changes is undone with no data lost
    Given the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And a Widget is in use, and I note the operator as it runs
    And I upgrade "widgets" to "2.0.0"
    And "widgets" runs version "2.0.0"
    When I run Helm's own `history widgets`
    Then the output has these lines:
      """
      1 ... superseded widgets-1.0.0 1.0.0 install 1.0.0
      2 ... deployed   widgets-2.0.0 2.0.0 upgrade 1.0.0 → 2.0.0
      """
    When I run Helm's own `rollback widgets 1 --force-conflicts`
    Then the release "widgets" has the versions "1 superseded, 2 superseded, 3 superseded, 4 deployed"
    And every container of "widgets" has:
      | VERSION | 2.0.0 |
    When I run Helm's own `uninstall widgets`
    Then the Deployment "widgets-operator" exists
    And `kubectl -n revisor-system get secrets -l owner=helm,status=deployed -o name | wc -l` prints "1"
    And the Widget "precious" exists

  Scenario: A stuck upgrade is named, and keeps what it would drop
    Given the bundle "widgets:1.0.0" with the CRD "gadgets" and the ConfigMap "old"
    And the bundle "widgets:1.1.0" with an unpullable image
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: precious}
      """
    When I upgrade "widgets" to "1.1.0"
    And the release "widgets" has the versions "1 superseded, 2 deployed"
    And the controller restarts with "--applier=helm"
    Then "widgets" reports Progressing True/RollingOut with "ImagePullBackOff"
    And "widgets" still runs version "1.0.0"
    And the ConfigMap "old" exists

  Scenario: A stuck upgrade gives way to the next
    Given the bundle "widgets:1.0.0" with the CRD "gadgets" and the ConfigMap "old"
    And the bundle "widgets:1.1.0" with an unpullable image
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: precious}
      """
    And I upgrade "widgets" to "1.1.0"
    And the release "widgets" has the versions "1 superseded, 2 deployed"
    When I change the spec of "widgets":
      """
      rollout: {paused: true}
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      """
    Then "widgets" reports Progressing False/Paused with "1.1.0 → 2.0.0"
    When I change the spec of "widgets":
      """
      rollout: null
      """
    Then "widgets" runs version "2.0.0"
    And the ConfigMap "old" is gone
    And "widgets" warns of "gadgets.example.com is kept"
    And the Gadget "precious" exists

  Scenario: What Helm cannot do is refused, and what runs still gets the proxy
    Given the bundle "widgets:3.0.0" with CRDs too large for a release
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    When I change the spec of "widgets":
      """
      rollout: {approval: Manual, onFailure: Rollback}
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      """
    Then "widgets" reports Progressing False/Blocked with "spec.rollout.approval: Manual and spec.rollout.onFailure: Rollback" and "--applier=revisions"
    When the controller restarts with "--applier=helm HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                         |
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    When I change the spec of "widgets":
      """
      rollout: null
      source: {image: {ref: "${REGISTRY}/widgets:3.0.0"}}
      """
    Then "widgets" reports Progressing False/Blocked with "too large for a release" and "--applier=revisions"
    And "widgets" still runs version "1.0.0"
    And the CRD "large1s.example.com" is absent
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"

  Scenario: Webhooks get their certificates, and an installer is impersonated
    Given the bundle "widgets:1.0.0" has validating, mutating and conversion webhooks
    And the controller is running with "--applier=helm"
    And I run `kubectl -n operators create serviceaccount installer && kubectl create clusterrolebinding installer --clusterrole cluster-admin --serviceaccount operators:installer`
    When "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: installer}
      """
    Then a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And no webhook call has failed
    And every write to "deployments", "customresourcedefinitions" and "clusterroles" was made as the ServiceAccount "installer"
