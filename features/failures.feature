@deciding @failures
Feature: A bundle that failed is remembered

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:1.1.1"
    And the bundle "widgets:1.1.0" with an unpullable image
    And the controller is running
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `revisor install widgets -n operators --on-failure Rollback`
    And the rollout policy is `{}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
    And "widgets" reports Stalled True with "ImagePullBackOff"
    And the revision "widgets-2" has been rolling out for 11 minutes
    And "widgets" reports Progressing False/RolledBack with "1.1.0 missed its deadline" and "ImagePullBackOff"

  Scenario: An edit of the config tries nothing again, and the successor waits for approval and ends the halt
    When I try `echo 'deploymentConfig: {env: [{name: LEVEL, value: debug}]}' | revisor upgrade widgets --config -`
    Then every container of "widgets" has:
      | VERSION | 1.0.0 |
      | LEVEL   | debug |
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.1.1 | 1.1.0    |
    Then the ClusterExtension "widgets" has {.status.risks[*].kind} {.status.failedBundles[*].version} = "SkippedVersion 1.1.0"
    And the rollout policy reports Stalled True/Halted
    When I run `revisor approve widgets --wait`
    Then the output contains "risk: it leaves out 1.1.0, which has failed" and "widgets runs revision 5 (1.1.1)"
    And the rollout policy reports Ready True

  @slow
  Scenario: A retry tries again, and a rollback ends the halt
    When I run `revisor retry widgets --wait=false`
    Then the revision "widgets-4" reports Stalled True with "ImagePullBackOff"
    When the revision "widgets-4" has been rolling out for 11 minutes
    And "widgets" reports Progressing False/RolledBack
    And I run `revisor rollback widgets`
    Then the output contains "Pinned widgets to revision 5 (1.0.0)"
    And the rollout policy reports Ready True
    And "widgets" reports UpgradeAvailable True/Pinned
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.1.1 | 1.1.0    |
    And I change the spec of "widgets":
      """
      source: {catalog: {skipVersions: [1.1.0]}}
      rollout: {pinnedRevision: null}
      """
    Then "widgets" runs version "1.1.1"
