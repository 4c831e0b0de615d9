@revisions
Feature: The history of revisions

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running

  Scenario: The API server keeps revisions immutable
    Given "widgets:1.0.0" is installed
    And I upgrade "widgets" to "2.0.0"
    And the revision "widgets-1" reports Available False/Archived
    And `kubectl get revisions` does not show "Unknown"
    Then the API server refuses these edits to the revision "widgets-2":
      | edit                                                                                       | error                 |
      | {"op": "add", "path": "/spec/phases/0/objects/0/object/metadata/labels/a", "value": "b"}   | phases is immutable   |
      | {"op": "move", "from": "/spec/phases/0", "path": "/spec/phases/1"}                         | phases is immutable   |
      | {"op": "remove", "path": "/spec/phases/0"}                                                 | phases is immutable   |
      | {"op": "add", "path": "/spec/phases/-", "value": {"name": "more", "objects": []}}          | phases is immutable   |
      | {"op": "replace", "path": "/spec/phases", "value": []}                                     | phases is immutable   |
      | {"op": "remove", "path": "/spec/phases"}                                                   | spec.phases: Required |
      | {"op": "remove", "path": "/spec"}                                                          | spec: Required        |
      | {"op": "replace", "path": "/spec/revision", "value": 7}                                    | revision is immutable |
      | {"op": "replace", "path": "/spec/key/bundleDigest", "value": "sha256:0"}                   | key is immutable      |
      | {"op": "add", "path": "/spec/key/proxyHash", "value": "0"}                                 | key is immutable      |
      | {"op": "remove", "path": "/spec/key"}                                                      | key is immutable      |
      | {"op": "remove", "path": "/spec/source"}                                                   | source is immutable   |
    And the API server refuses these edits to the revision "widgets-1":
      | edit                                                                  | error                 |
      | {"op": "replace", "path": "/spec/lifecycleState", "value": "Active"}  | cannot be un-archived |
      | {"op": "replace", "path": "/spec/lifecycleState", "value": "Pending"} | cannot be un-archived |
      | {"op": "remove", "path": "/spec/lifecycleState"}                      | cannot be un-archived |

  Scenario: With nothing changed nothing is written or pulled, and another renderer with the same objects makes no revision
    Given "widgets:1.0.0" is installed
    And I start counting requests
    When "widgets" is reconciled 10 times
    Then the controller has made no request but watches
    When the controller restarts
    Then the controller has written nothing
    And the registry has had no request
    When the controller restarts with "--cert-provider=cert-manager"
    Then `kubectl get revision widgets-1 -o jsonpath={.metadata.annotations}` shows "1/cert-manager"
    And the controller has written only "clusterextensionrevisions"
    And "widgets" still has 1 revision

  @slow
  Scenario: A status write that fails after a revision is created makes no second one
    Given "widgets:1.0.0" is installed
    And the API server refuses writes to "clusterextensions/status"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" has 2 revisions
    And the controller's log contains "refused for the test"
    When the controller is killed
    And the controller starts
    And the API server accepts them again
    Then "widgets" runs version "2.0.0"
    And "widgets" still has 2 revisions

  Scenario: A moved tag is followed only with polling, and a failed poll is only a warning
    Given "widgets:1.0.0" is installed
    And the bundle "widgets:1.0.0" with the ConfigMap "rebuilt"
    When the controller restarts
    Then "widgets" still has 1 revision
    When I change the spec of "widgets":
      """
      source: {image: {pollIntervalMinutes: 1}}
      """
    Then the ConfigMap "rebuilt" exists
    And `kubectl get revisions` shows "new image for 1.0.0"
    When the registry is down
    And the controller restarts
    Then "widgets" warns of "polling for a new image"
    And "widgets" reports Progressing True/Succeeded
    And "widgets" still has 2 revisions

  Scenario: Deleting the running revision takes nothing down and approves nothing, and its number is not used again
    Given "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      """
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing False/AwaitingApproval
    And I note the pods of "widgets"
    When I run `kubectl delete revision widgets-1`
    And I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" has {.data.version} = "1.0.0"
    And "widgets" has these revisions:
      | revision | version | state    |
      | 2        | 2.0.0   | Archived |
      | 3        | 1.0.0   | Active   |
      | 4        | 2.0.0   | Pending  |
    And the noted pods of "widgets" still run
