@config @trust
Feature: A value that kubectl has retyped does not reach a pod

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"

  Scenario: An unquoted number is refused, and quotes cure that
    Given the controller is running
    And "widgets:1.0.0" is installed
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: RELEASE, value: 1.20}]}
      """
    Then "widgets" reports Progressing False/InvalidConfiguration with "deploymentConfig.env[0].value: must be text" and "in quotes"
    And "widgets" still has 1 revision
    When I try `echo 'deploymentConfig: {env: [{name: UMASK, value: 0027}]}' | revisor render widgets-1.0.0 --config -`
    Then it fails with "deploymentConfig.env[0].value: must be text"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: RELEASE, value: "1.20"}]}
      """
    Then every container of "widgets" has:
      | RELEASE | 1.20 |

  @self-upgrade
  Scenario: What the last release ran with such a value keeps its pods, is repaired, and is upgraded
    Given the release c6f2799 is running
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: PORT, value: 8080}]}}}
      """
    And I note the pods of "widgets"
    When I upgrade Revisor
    Then "widgets" warns of "deploymentConfig.env[0].value: must be text"
    And "widgets" still runs version "1.0.0"
    And the noted pods of "widgets" still run
    When I run `kubectl delete deployments -n operators --all`
    Then the Deployment "widgets-operator" exists
    When I upgrade "widgets" to "2.0.0"
    Then every container of "widgets" has:
      | VERSION | 2.0.0 |
      | PORT    | 8080  |
