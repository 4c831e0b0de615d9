@helm
Feature: Helm releases in place of revisions
  The scenarios tagged @any-applier run under --applier=helm too. These are about Helm alone.

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"

  Scenario: Template syntax stays text, a restart writes nothing, and drift is repaired with no registry
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts, annotations: {helm.sh/hook: pre-install}}
      data: {text: "{{ $labels.pod }} <no value> {{ fail }}", odd: "a\x99b"}
      """
    And the controller is running with "--applier=helm"
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    Then the ConfigMap "alerts" has {.data.text} = "{{ $labels.pod }} <no value> {{ fail }}"
    And the ConfigMap "alerts" has {.metadata.annotations.meta\.helm\.sh/release-name}{.metadata.annotations.helm\.sh/resource-policy} = "widgets"
    When I run Helm's own `get manifest widgets`
    Then the output contains "{{ $labels.pod }}" and "widgets-operator"
    When I start counting requests
    And the registry is down
    And the controller restarts with "--applier=helm"
    Then the controller has written nothing
    When I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" exists
    And "widgets" has a Warning event DriftRepaired

  Scenario: Each change is a version of the release, and orphaning the extension leaves its pods
    Given the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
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
    When I note the pods of "widgets"
    And I run `kubectl delete clusterextension widgets --cascade=orphan`
    Then the noted pods of "widgets" still run

  Scenario: A crash in a rollout, and then lost replies, make no version twice
    Given the controller reaches the API server through a faulty proxy
    And the controller restarts with "--applier=helm --kubeconfig=${DIR}/faulty.kubeconfig"
    And "widgets:1.0.0" is installed
    And writes to "deployments" hang
    When I upgrade "widgets" to "2.0.0"
    And the controller is killed in such a write
    And the controller starts with "--applier=helm --kubeconfig=${DIR}/faulty.kubeconfig"
    Then "widgets" runs version "2.0.0"
    When each write lands, but its reply is lost
    And I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    Then every container of "widgets" has:
      | LEVEL | debug |
    When the faults end
    Then the release "widgets" has the versions "1 superseded, 2 superseded, 3 deployed"
    And there have been at least 2 faults

  Scenario: helm rollback and helm upgrade fail before they write any object
    Given the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: ""}}'
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I run `kubectl -n operators patch secret login -p '{"stringData":{"token":"mine"}}'`
    When I run Helm's own `history widgets`
    Then the output has these lines:
      """
      1 ... superseded widgets-1.0.0 1.0.0 install 1.0.0
      2 ... deployed   widgets-2.0.0 2.0.0 upgrade 1.0.0 → 2.0.0
      """
    And Helm's own `rollback widgets 1 --force-conflicts` is refused
    And Helm's own `rollback widgets 2 --server-side=false` is refused
    And the release "widgets" has the versions "1 superseded, 2 deployed"
    When I run `mkdir ${DIR}/chart && echo '{apiVersion: v2, name: other, version: 1.0.0}' > ${DIR}/chart/Chart.yaml`
    Then Helm's own `upgrade widgets ${DIR}/chart` is refused
    And the Secret "login" has {.data.token} = "bWluZQ=="
    And "widgets" still runs version "2.0.0"

  Scenario: helm uninstall deletes no object, and the release comes back
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: ""}}'
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And a Widget is in use, and I note the operator as it runs
    And I patch the Secret "login":
      """
      stringData: {token: mine}
      """
    When I run Helm's own `uninstall widgets`
    Then `kubectl -n revisor-system get secrets -l owner=helm,status=deployed -o name | wc -l` prints "1"
    And "widgets" still runs version "1.0.0"
    And the Secret "login" has {.data.token} = "bWluZQ=="
    And no pod has restarted
    When I run Helm's own `list`
    Then the output contains "widgets-1.0.0" and "deployed"

  Scenario: A stuck upgrade is named, keeps what it would drop, and gives way to the next
    Given the bundle "widgets:1.0.0" with the ConfigMap "old"
    And the bundle "widgets:1.1.0" with an unpullable image
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "1.1.0"
    And the release "widgets" has the versions "1 superseded, 2 deployed"
    And the controller restarts with "--applier=helm"
    Then "widgets" reports Progressing True/RollingOut with "ImagePullBackOff"
    And "widgets" still runs version "1.0.0"
    And the ConfigMap "old" exists
    When I change the spec of "widgets":
      """
      rollout: {paused: true}
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      """
    Then "widgets" reports Progressing False/Paused with "1.1.0 → 2.0.0"
    When I resume "widgets"
    Then "widgets" runs version "2.0.0"
    And the ConfigMap "old" is gone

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
