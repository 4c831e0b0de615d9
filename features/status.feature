@guarantees @status
Feature: Status is true

  Scenario: An uninstall that cannot look everywhere is not finished
    Given a stand-in CRD for the namespaced kind "ServiceMonitor" of "monitoring.coreos.com/v1"
    And the bundle "widgets:1.0.0" with a ServiceMonitor
    And the controller is running
    And "widgets:1.0.0" is installed
    And the ServiceMonitor "monitor" exists
    And the controller stops
    And discovery of "monitoring.coreos.com/v1" fails
    And the controller starts
    When I uninstall "widgets"
    Then "widgets" reports Progressing True/Uninstalling with "monitoring.coreos.com"
    When discovery of "monitoring.coreos.com/v1" works again
    Then "widgets" is gone
    And `kubectl -n operators get servicemonitors -o name` prints ""

  Scenario Outline: The status <status> for the <requests> "<resource>" is no verdict on a revision
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with no field "color"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And I watch the revisions
    And the controller's <requests> "<resource>" get the status <status>
    When I upgrade "widgets" to "2.0.0"
    Then the revision "widgets-2" reports Validated Unknown
    And "widgets" reports Progressing True/Retrying with "injected fault"
    When the faults end
    Then "widgets" runs version "2.0.0"
    And no revision has ever failed its checks

    Examples:
      | requests    | resource    | status |
      | dry runs of | deployments | 503    |

    @exhaustive
    Examples:
      | requests    | resource    | status |
      | lists of    | widgets     | 429    |
      | dry runs of | configmaps  | 500    |
