@deciding @one-change
Feature: One edit is one change, and a gate holds until the first write
  The model test tries the combinations. These show what only a real cluster can.

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:1.2.0"
    And the bundle "widgets:1.1.0" with the ConfigMap "extra"

  @any-applier
  Scenario: A patch that came with a blocked upgrade waits with it, and the proxy does not
    Given the controller is running
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators create configmap extra`
    When I change the spec of "widgets":
      """
      source: {image: {ref: "${REGISTRY}/widgets:1.1.0"}}
      config:
        configType: Inline
        inline:
          patches:
            - target: {kind: Deployment}
              patch: '{spec: {template: {spec: {containers: [{name: manager, image: "registry.k8s.io/pause:3.10.1"}]}}}}'
      """
    Then "widgets" reports Progressing True/Retrying with "extra already exists" and "the new config waits too"
    When the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    And the Deployment "widgets-operator" has {..image} = "registry.k8s.io/pause:3.10"
    And the ClusterExtension "widgets" has {.status.holds[*].gate} = "OneChange"
    When I delete the ConfigMap "extra"
    Then "widgets" runs version "1.1.0"
    And the Deployment "widgets-operator" has {..image} = "registry.k8s.io/pause:3.10.1"

  Scenario: An upgrade that failed its checks in a window waits for the next one
    Given the controller is running
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `revisor install widgets -n operators && kubectl -n operators create configmap extra`
    And the rollout policy is `{windows: [{schedule: "0 * * * *", duration: 2h}]}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
    And "widgets" reports Progressing True/Retrying with "extra already exists"
    When the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And I delete the ConfigMap "extra"
    Then "widgets" reports Progressing False/AwaitingWindow
    And "widgets" still runs version "1.0.0"
    When the rollout policy is `{windows: [{schedule: "0 * * * *", duration: 2h}]}`
    Then "widgets" runs version "1.1.0"

  @exhaustive
  Scenario: A config that does not fit the last hop begins no hop, and clearing a pin passes no window
    Given the controller is running
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
    And I run `revisor install widgets -n operators`
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
    And "widgets" reports Progressing False/AwaitingWindow
    When I run `revisor rollback widgets --to 1 && revisor unpin widgets --wait`
    Then "widgets" reports Progressing False/AwaitingWindow
    When I try `echo 'patches: [{target: {kind: Deployment, name: nosuch}, patch: "spec: {replicas: 2}"}]' | revisor upgrade widgets --version '<=1.2.0' --config -`
    Then it fails with "1.2.0, where the upgrade ends" and "matches nothing"
    And "widgets" still has 1 revision
    When I try `revisor diff widgets`
    Then it exits with 3

  @any-applier
  Scenario: An upgrade that passed its checks, and has written nothing, meets the signature policy again
    Given the file "closed.json":
      """
      {"default": [{"type": "reject"}]}
      """
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And the controller's writes to "configmaps" get the status 503
    And I upgrade "widgets" to "1.1.0"
    And "widgets" reports Progressing True/Retrying with "is rolling out" and "injected fault"
    When the controller stops
    And the faults end
    And the controller starts with "--signature-policy=${DIR}/closed.json"
    Then "widgets" reports Progressing True/Retrying with "rejects the image"
    And "widgets" still runs version "1.0.0"
    And the ConfigMap "extra" is absent
