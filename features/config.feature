@config
Feature: Configuring an operator

  Background:
    Given the bundle "widgets:1.0.0"
    And the controller is running

  Scenario: A variable is added, changed, changed back and removed, with a revision each time
    Given "widgets:1.0.0" is installed
    And the registry is down
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: a}], resources: {requests: {cpu: "1"}}}
      """
    Then "widgets" runs version "1.0.0"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: b}]}
      """
    Then "widgets" runs version "1.0.0"
    And every container of "widgets" has:
      | LEVEL | b |
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: a}], resources: {requests: {cpu: "1"}}}
      """
    Then "widgets" runs version "1.0.0"
    And every container of "widgets" has:
      | LEVEL | a |
    When I remove the config of "widgets"
    Then every container of "widgets" has:
      | LEVEL | <unset> |
    And "widgets" has these revisions:
      | revision | state    | cause          |
      | 1        | Archived | install 1.0.0  |
      | 2        | Archived | config changed |
      | 3        | Archived | config changed |
      | 4        | Archived | config changed |
      | 5        | Active   | config changed |
    And `revisor rollback widgets && revisor history widgets` shows "rollback; config changed"

  Scenario: A bad config is named and harms nothing
    Given "widgets:1.0.0" is installed
    And I note the pods of "widgets"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {nodeSelectors: {kubernetes.io/os: linux}}
      """
    Then "widgets" reports Progressing False/InvalidConfiguration with "spec.config.inline.deploymentConfig.nodeSelectors" and 'did you mean "nodeSelector"?'
    And "widgets" has a Warning event with "nodeSelectors"
    And "widgets" still runs version "1.0.0"
    And the noted pods of "widgets" still run
    When I set the config of "widgets" to:
      """
      deploymentConfig: {nodeSelector: {kubernetes.io/os: linux}}
      """
    Then "widgets" runs version "1.0.0"
    And the Deployment "widgets-operator" has {.spec.template.spec.nodeSelector.kubernetes\.io/os} = "linux"
