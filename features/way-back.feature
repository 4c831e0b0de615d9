@changes @way-back
Feature: Where a rollback goes, and what is known of a failure

  Background:
    Given the controller is running

  @exhaustive
  Scenario: A second rollback does not go forward to a version that awaits approval
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0 && revisor approve widgets --wait`
    When I run `revisor rollback widgets && revisor unpin widgets --wait`
    And I try `revisor rollback widgets`
    Then it fails with "no earlier good revision" and "revision 3 (1.0.0) still runs"
    And "widgets" still has 4 revisions
    And "widgets" reports Progressing False/AwaitingApproval
    And "widgets" still runs version "1.0.0"

  Scenario: A plan names every hop, and a rollback goes to where they began, after six proxy changes
    Given the bundles "widgets:1.15.2", "widgets:1.16.1" and "widgets:1.16.5"
    And the catalog "main":
      | bundle         | replaces |
      | widgets:1.15.2 |          |
      | widgets:1.16.1 | 1.15.2   |
      | widgets:1.16.5 | 1.16.1   |
    And I run `revisor install widgets -n operators --version 1.15.2`
    When I try `revisor install widgets -n operators --version '<=1.16.5' --dry-run | revisor plan -f -`
    Then the output contains "revision 1 (1.15.2) → 1.16.1" and "path: 1.16.1 → 1.16.5"
    When I run `revisor upgrade widgets --version '<=1.16.5'`
    Then the output contains "widgets runs revision 3 (1.16.5)"
    When the proxy changes 6 times under "widgets"
    And I run `revisor rollback widgets --dry-run`
    Then the output contains "revision 9 (1.16.5) → revision 1 (1.15.2)" and "data.version: 1.16.5 → 1.15.2"
    And "widgets" still has 6 revisions
    When I run `revisor rollback widgets`
    Then the output contains "Pinned widgets to revision 1 (1.15.2)" and "widgets runs revision 10 (1.15.2)"

  Scenario: After an automatic rollback, the history says what failed and why
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with an unpullable image
    And "widgets:1.0.0" is installed
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --on-failure Rollback --wait=false`
    And the revision "widgets-2" reports Stalled True with "ImagePullBackOff"
    And the revision "widgets-2" has been rolling out for 11 minutes
    Then the ClusterExtension "widgets" is Failed to kstatus and Degraded to Argo CD, with "went back to 1.0.0"
    And the revision "widgets-2" reports Progressing False/Archived with "ImagePullBackOff"
    And `revisor history widgets` shows "Failed" and "ImagePullBackOff"
    And the output lacks "Superseded"

  Scenario: No repair undoes the first step of a rollback that takes the storage version back
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with v2 in place of v1
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And the API server refuses writes to "customresourcedefinitions/status"
    When I run `revisor rollback widgets --wait=false`
    Then "widgets" reports Progressing True/Retrying with "refused for the test"
    When the controller restarts
    And the API server accepts them again
    Then "widgets" runs version "1.0.0"
    And the CRD "widgets.example.com" has {.spec.versions[*].name} {.status.storedVersions[*]} = "v1 v1"
    And a user stores the Widget "first" with color: red
