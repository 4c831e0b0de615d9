@guarantees @repair
Feature: What runs is repaired
  That holds while a newer revision is stuck, is being checked, or cannot be recorded.

  Background:
    Given the bundle "widgets:1.0.0"

  Scenario: The Deployment is restored while an upgrade waits on a quota
    Given the bundle "widgets:2.0.0" with 2 more ConfigMaps
    And the controller is running
    And "widgets:1.0.0" is installed
    And a quota leaves room for one more ConfigMap
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/Retrying with "exceeded quota"
    When I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" is back within 15 seconds
    And every container of "widgets" has:
      | VERSION | 1.0.0 |
    When the quota is lifted
    Then "widgets" runs version "2.0.0"

  Scenario: A check that hangs delays no repair
    Given the bundle "widgets:2.0.0" with no field "color"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And the controller's lists of "widgets" get no answer
    And I upgrade "widgets" to "2.0.0"
    And such a request has been made
    When I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" is back within 15 seconds
    And the CRD "widgets.example.com" has {..color.type} = "string"
    When the faults end
    Then "widgets" runs version "2.0.0"

  Scenario: A bundle with too many objects is refused, nothing of it is stored, and a proxy still arrives
    Given the bundle "widgets:2.0.0" with 2100 more ConfigMaps
    And the controller is running
    And "widgets:1.0.0" is installed
    And I start counting requests
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing False/Blocked with "2000"
    And the controller has written no "secrets", "configmaps" or "clusterextensionrevisions"
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                         |
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And "widgets" reports Progressing False/Blocked with "2000"
    And "widgets" keeps at most 2 revisions and 1 stored Secret

  @exhaustive
  Scenario: A request that hangs for one catalog does not hold up an install from another
    Given the controller reaches the API server through a faulty proxy
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And the catalog "slow":
      | bundle        |
      | gadgets:1.0.0 |
    And the catalog image "slow":
      | bundle        |
      | gadgets:2.0.0 |
    And the controller's writes to "clustercatalogs/slow" get no answer
    And I refresh the catalog "slow"
    And such a request has been made
    When I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
