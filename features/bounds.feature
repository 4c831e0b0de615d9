@guarantees @bounds
Feature: Nothing loops or grows without bound

  @exhaustive
  Scenario: Going back to an earlier build of the same version makes one revision
    Given the bundles "widgets:1.0.0+9" and "widgets:1.0.0+10"
    And the controller is running
    And the catalog "main":
      | bundle          |
      | widgets:1.0.0+9 |
    And I ask for the package "widgets"
    And "widgets" runs version "1.0.0+9"
    And the catalog image "main":
      | bundle           | replaces |
      | widgets:1.0.0+9  |          |
      | widgets:1.0.0+10 | 1.0.0+9  |
    And I refresh the catalog "main"
    And "widgets" runs version "1.0.0+10"
    When I upgrade "widgets" to "1.0.0+9"
    Then "widgets" runs version "1.0.0+9"
    And "widgets" still has 3 revisions

  Scenario Outline: History is bounded under an upgrade that <trouble>
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with <trait>
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {historyLimit: 2}
      """
    And a user stores the Widget "mine" with color: red
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True with "<cause>"
    When I change the config of "widgets" 7 times
    Then "widgets" keeps at most 5 revisions and 7 stored Secrets
    And "widgets" still runs version "1.0.0"

    Examples:
      | trouble          | trait               | cause            |
      | never gets ready | an unpullable image | ImagePullBackOff |

  @exhaustive
  Scenario Outline: History is bounded under a first install that <trouble>
    Given the bundle "widgets:1.0.0" with an unpullable image
    And the controller is running
    And I install "widgets:1.0.0" with:
      """
      namespace: <namespace>
      rollout: {historyLimit: 2}
      """
    And "widgets" reports Progressing True with "<cause>"
    When I change the config of "widgets" 10 times
    Then "widgets" keeps at most 5 revisions and 6 stored Secrets

    Examples:
      | trouble          | namespace | cause            |
      | fails its checks | missing   | createNamespace  |

  Scenario Outline: Conflicts over <resource> that last are retried ever more slowly, and show in status
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And the controller is idle
    And the controller's writes to "<resource>" get the status 409
    When I upgrade "widgets" to "2.0.0"
    Then the attempts slow down
    And "widgets" reports Progressing True/Retrying with "injected fault"
    When the faults end
    Then "widgets" runs version "2.0.0"

    Examples:
      | resource                  |
      | clusterextensionrevisions |

    @exhaustive
    Examples:
      | resource                  |
      | deployments               |

  Scenario: A blocked upgrade does not list the stored objects again, and repairs go on
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with no field "color"
    And the controller is running
    And "widgets:1.0.0" is installed
    And 250 plain Widgets
    And a user stores the Widget "mine" with color: red
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/Retrying with "Widget operators/mine would lose"
    When I start counting requests
    And I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" exists
    And the controller has looked at "widgets" again, and listed none
    When I delete the Widget "mine"
    Then "widgets" runs version "2.0.0"
