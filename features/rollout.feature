@rollout
Feature: Rolling out a revision and keeping it in force

  Background:
    Given the bundle "widgets:1.0.0" with the ConfigMap "only-in-1"
    And the controller is running

  Scenario: Drift is repaired, and the fields of others are left alone
    Given "widgets:1.0.0" is installed
    When I run `kubectl -n operators set env deployment/widgets-operator VERSION=tampered`
    And I patch the ConfigMap "widgets-settings":
      """
      data: {version: null, theirs: kept}
      """
    And I patch the ServiceAccount "widgets-operator":
      """
      metadata: {labels: null}
      """
    And I delete the ConfigMap "only-in-1"
    And I delete the CRD "widgets.example.com"
    Then the Deployment "widgets-operator" has {..env[0].value} = "1.0.0"
    And the ConfigMap "widgets-settings" has {.data.version} {.data.theirs} = "1.0.0 kept"
    And the ServiceAccount "widgets-operator" has {.metadata.labels.olm\.operatorframework\.io/owner-name} = "widgets"
    And the ConfigMap "only-in-1" exists
    And the CRD "widgets.example.com" exists
    And "widgets" reports Available True
    And "widgets" still has 1 revision

  Scenario: A version that misses its deadline is superseded by the next
    Given the bundle "widgets:2.0.0" with an unpullable image and the ConfigMap "only-in-2"
    And the bundle "widgets:3.0.0"
    And "widgets:1.0.0" is installed with:
      """
      progressDeadlineMinutes: 5
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "Deployment operators/widgets-operator" and "ImagePullBackOff"
    And the ConfigMap "only-in-2" exists
    When the revision "widgets-2" has been rolling out for 6 minutes
    Then "widgets" reports Progressing False/ProgressDeadlineExceeded with "ImagePullBackOff"
    And "widgets" has a Warning event ProgressDeadlineExceeded
    And "widgets" still runs version "1.0.0"
    And the ConfigMap "only-in-1" exists
    When I upgrade "widgets" to "3.0.0"
    Then "widgets" runs version "3.0.0"
    And "widgets" has these revisions:
      | version | state    |
      | 1.0.0   | Archived |
      | 2.0.0   | Archived |
      | 3.0.0   | Active   |
    And the ConfigMap "only-in-1" and "only-in-2" are gone

  Scenario: A rollout that is late still succeeds
    Given new pods cannot be scheduled
    When I install "widgets:1.0.0" with:
      """
      progressDeadlineMinutes: 1
      """
    Then "widgets" reports Progressing True/RollingOut with "0 of 1 replicas available" and "Unschedulable"
    And "widgets" reports Installed False/Absent
    When the revision "widgets-1" has been rolling out for 2 minutes
    Then "widgets" reports Progressing False/ProgressDeadlineExceeded
    When new pods can be scheduled again
    Then "widgets" runs version "1.0.0"
    And "widgets" has a Normal event with "install 1.0.0"
    And "widgets" has a Normal event Succeeded

  Scenario: A controller that dies between phases finishes the same revision
    Given the API server refuses writes to "clusterrolebindings"
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True with "ClusterRoleBinding" and "refused for the test"
    And the CRD "widgets.example.com" exists
    And the Deployment "widgets-operator" is absent
    When the controller is killed
    And the API server accepts them again
    And the registry is down
    And I start counting requests
    And the controller starts
    Then "widgets" runs version "1.0.0"
    And "widgets" still has 1 revision
    And the controller has written no "customresourcedefinitions", "serviceaccounts", "configmaps" or "clusterroles"

  Scenario: A restart is no drift, but scaling is, unless an autoscaler targets the Deployment
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with 2 replicas
    And "widgets:1.0.0" is installed
    And I start counting requests
    When I run `kubectl -n operators rollout restart deployment/widgets-operator`
    And I run `kubectl -n operators rollout status deployment/widgets-operator`
    Then the controller has written nothing
    And `kubectl -n operators get deployment/widgets-operator -o jsonpath={.spec.template}` shows "restartedAt"
    When I run `kubectl -n operators scale deployment/widgets-operator --replicas=1`
    Then the Deployment "widgets-operator" has {.spec.replicas} = "2"
    When I run `kubectl -n operators autoscale deployment/widgets-operator --min=1 --max=5`
    And I run `kubectl -n operators scale deployment/widgets-operator --replicas=3`
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the Deployment "widgets-operator" has {.spec.replicas} = "3"
