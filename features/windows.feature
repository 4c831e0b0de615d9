@pace @windows
Feature: Upgrades wait for their window and their wave
  A window that opens for a second on a leap day stands for one that is closed.

  Background:
    Given the bundles "widgets:1.0.0", "widgets:1.1.0", "widgets:1.2.0", "gadgets:1.0.0" and "gadgets:1.1.0"
    And the controller is running
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
      | gadgets:1.0.0 |
    And I run `revisor install widgets -n operators`

  @any-group
  Scenario: An upgrade from a catalog says until when it waits, lets a config by, and goes when a window is open
    Given the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s, timeZone: Asia/Tokyo}]}`
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD, with "the upgrade to 1.1.0 waits for a window"
    And `revisor status widgets` shows these lines:
      """
      On offer: 1.1.0 next, 1.2.0 latest
      Path: 1.1.0 → 1.2.0
      Ready: True (Succeeded)
      Progressing: False (AwaitingWindow): the upgrade to 1.1.0 waits for a window of ClusterRolloutPolicy pace, which opens ...-02-28 15:00 UTC
      """
    And `(revisor status widgets -o json; revisor diff widgets -o json; kubectl get clusterextension widgets -o yaml | revisor plan -f - -o json; true) | grep -c '"until": ".*-02-28T15:00:00Z"'` prints "3"
    And the rollout policy reports Ready True with "waiting for an upgrade, from wave 0 on: widgets" and "the next window opens"
    When I run `echo 'deploymentConfig: {env: [{name: LEVEL, value: debug}]}' | revisor upgrade widgets --config -`
    Then the output contains "widgets runs revision 2 (1.0.0)" and "waiting: the upgrade to 1.1.0 waits for a window"
    When the rollout policy is `{windows: [{schedule: "0 * * * *", duration: 2h}]}`
    Then "widgets" runs version "1.2.0"

  Scenario: An approval lets one upgrade past the window, and an edit all its hops
    Given the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And the bundle "widgets:1.3.0"
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
      | widgets:1.3.0 | 1.2.0    |
    And "widgets" reports UpgradeAvailable True/AwaitingWindow
    When I try `revisor diff widgets`
    Then the output contains "data.version: 1.0.0 → 1.1.0", "waits for a window" and "To let it go now: revisor approve widgets"
    When I run `revisor approve widgets --wait`
    Then the output contains "Approved 1.1.0 of widgets", "widgets runs revision 2 (1.1.0)" and "waiting: the upgrade to 1.2.0 waits for a window"
    When I run `revisor upgrade widgets --version 1.x`
    Then the output contains "widgets runs revision 4 (1.3.0)"

  Scenario: An invalid policy holds what it selects, and says why
    Given I run `revisor install gadgets -n operators && kubectl label clusterextension widgets tier=core`
    And the rollout policy is `{selector: {matchLabels: {tier: core}}, windows: [{schedule: "at night", duration: 4h}]}`
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | gadgets:1.0.0 |          |
      | gadgets:1.1.0 | 1.0.0    |
    Then "gadgets" runs version "1.1.0"
    And "widgets" reports Progressing False/AwaitingTurn with "until ClusterRolloutPolicy pace is corrected: spec.windows[0].schedule"
    And `kubectl get rolloutpolicies` shows "False" and "expected exactly 5 fields"
    When I delete the ClusterRolloutPolicy "pace"
    Then "widgets" runs version "1.1.0"

  Scenario: An upgrade that fails halts the later wave, until a newer version mends it
    Given the bundle "widgets:1.1.0" with an unpullable image
    And I run `revisor install gadgets -n operators && kubectl label clusterextension gadgets olm.operatorframework.io/wave=1`
    And the rollout policy is `{}`
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | gadgets:1.0.0 |          |
      | gadgets:1.1.0 | 1.0.0    |
    Then the rollout policy reports Stalled True/Halted with "an upgrade made widgets fail" and "ImagePullBackOff"
    And "gadgets" reports Progressing False/AwaitingTurn with "is halted under ClusterRolloutPolicy pace, since widgets failed"
    And "gadgets" still has 1 revision
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.2.0 | 1.0.0    |
      | gadgets:1.0.0 |          |
      | gadgets:1.1.0 | 1.0.0    |
    Then "widgets" runs version "1.2.0"
    And "gadgets" runs version "1.1.0"
    And the rollout policy reports Ready True with "nothing waits"

  @exhaustive
  Scenario: A polled tag waits too, and an approval covers only the image that was shown
    Given "gadgets:1.0.0" is installed with:
      """
      source: {image: {pollIntervalMinutes: 1}}
      """
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    When the bundle "gadgets:1.0.0" with a sidecar
    And the controller restarts
    Then "gadgets" reports Progressing False/AwaitingWindow
    When I run `revisor approve gadgets --wait`
    Then the output contains "gadgets runs revision 2 (1.0.0)"
    And the ClusterExtension "gadgets" has {.spec.rollout.approvedVersion} = "${DIGEST}"
    When the bundle "gadgets:1.0.0" with an init container
    And the controller restarts
    Then "gadgets" reports Progressing False/AwaitingWindow
    And "gadgets" still has 2 revisions
