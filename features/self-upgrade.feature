@guarantees @self-upgrade
Feature: Upgrading Revisor from its last release
  What that release stored goes on running, and needs no registry.

  Scenario: No pod restarts, no revision is made, and an old revision can be gone back to
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with a large schema
    And the last release is running with "HTTPS_PROXY=http://ops:hunter2@proxy.example.com:3128"
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}]}}}
      """
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I note the pods of "widgets"
    And the registry is down
    And I start counting requests
    When I upgrade Revisor with "HTTPS_PROXY=http://ops:hunter2@proxy.example.com:3128"
    Then "widgets" still has 2 revisions
    And the noted pods of "widgets" still run
    And the controller has written only "clusterextensions", "clusterextensionrevisions" and "events"
    And the revision "widgets-1" reports Available False/Archived
    When I run `revisor rollback widgets --to 1`
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                                     |
      | LEVEL       | debug                                     |
      | HTTPS_PROXY | http://ops:hunter2@proxy.example.com:3128 |

  Scenario: Webhooks keep their certificate and answer throughout
    Given the bundle "widgets:1.0.0" has validating, mutating and conversion webhooks
    And the last release is running with "HTTPS_PROXY=http://proxy.example.com:3128"
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And I note the pods of "widgets"
    And the registry is down
    And I start counting requests
    When I upgrade Revisor with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then "widgets" still has 1 revision
    And the noted pods of "widgets" still run
    And the controller has written only "clusterextensions", "clusterextensionrevisions" and "events"
    And the webhooks are called with the same certificate
    And no webhook call has failed

  Scenario: An install that the release left at a placeholder CRD is finished
    Given the bundle "widgets:1.0.0" with a large schema
    And an admission policy refuses a CRD unless "object.spec.group != 'example.com' || object.spec.versions.all(v, !v.served) || request.dryRun"
    And the last release is running
    And I install "widgets:1.0.0"
    And "widgets" reports Progressing True/Retrying with "widgets.example.com" and "refused for the test"
    And the CRD "widgets.example.com" has {.spec.versions[*].served} = "false"
    And the registry is down
    When I upgrade Revisor
    And the API server accepts them again
    Then "widgets" runs version "1.0.0"
    And a user stores the Widget "first" with color: red
    And "widgets" still has 1 revision
