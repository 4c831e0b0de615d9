@writes
Feature: Writes are proportional to the change

  Scenario: A proxy change writes each Deployment once, and little else
    Given the bundle "widgets:1.0.0" with the ClusterRole "viewer"
    And the controller is running
    And "widgets:1.0.0" is installed
    And I start counting requests
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com"
    And the revision "widgets-1" reports Progressing False/Archived
    Then the controller has written "deployments" 1 time
    And the controller has written only "deployments", "events", "clusterextensions" and "clusterextensionrevisions"
    And the controller has written "clusterextensions" and "clusterextensionrevisions" at most 10 times

    When I start counting requests
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com"
    Then the controller has written nothing
    And the registry has had no request
