@guarantees @ownership
Feature: Revisor deletes only what it wrote
  Labels and annotations can be copied by others. Its field manager cannot.

  Scenario: A copy of an object's labels and annotations outlives a restart, an upgrade and an uninstall
    Given the bundle "widgets:1.0.0" with the ConfigMap "dropped"
    And the bundle "widgets:2.0.0"
    And the controller is running
    And "widgets:1.0.0" is installed
    When an operator gives its own ConfigMap "of-deployment" the labels and annotations of the Deployment "widgets-operator"
    And an operator gives its own ConfigMap "of-dropped" the labels and annotations of the ConfigMap "dropped"
    And the controller restarts
    And I upgrade "widgets" to "2.0.0"
    Then the ConfigMap "dropped" is gone
    When I uninstall "widgets"
    Then "widgets" is gone
    And the ConfigMap "widgets-settings" is gone
    And the ConfigMap "of-deployment" exists
    And the ConfigMap "of-dropped" exists
