@writes
Feature: Writes are proportional to the change

  Scenario: A proxy change writes each Deployment once, and little else, and a pod that cannot start is reported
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
    When new pods cannot be scheduled
    And the controller restarts with "HTTPS_PROXY=http://other.example.com"
    Then "widgets" reports Progressing True/RollingOut with "proxy changed" and "Unschedulable"

  @exhaustive
  Scenario: That holds when pods are slow, the proxy has a password, a revision expires and there is a warning
    Given the bundle "widgets:1.0.0" with pods that take 4 seconds to become available and a ServiceMonitor
    And the controller is running with "HTTPS_PROXY=http://user:first@proxy.example.com"
    And "widgets:1.0.0" is installed with:
      """
      rollout: {historyLimit: 0}
      """
    And "widgets" warns of "ServiceMonitor"
    And I start counting requests
    When the controller restarts with "HTTPS_PROXY=http://user:second@proxy.example.com"
    And the ClusterExtensionRevision "widgets-1" is gone
    Then the controller has written "deployments" 1 time
    And the controller has written "clusterextensions", "clusterextensionrevisions" and "secrets" at most 12 times
    And "widgets" warns of "ServiceMonitor"

  Scenario: A revision that expires is deleted once, though the cache lags
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed with:
      """
      rollout: {historyLimit: 0}
      """
    And the watch on "clusterextensionrevisions" lags
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: A, value: b}]}
      """
    And "widgets" reports Progressing True/Succeeded with "revision 2"
    And I upgrade "widgets" to "2.0.0"
    And "widgets" runs version "2.0.0"
    And the ClusterExtensionRevision "widgets-1" is gone
    And the cluster settles
    Then the controller has deleted nothing twice

  Scenario: Extensions that queue are all installed, and each Deployment is written once
    Given 12 extensions, each with a bundle of its own
    When the controller starts
    Then `kubectl get clusterextensions -o jsonpath='{range .items[*]}{.status.install.bundle.version}/{.status.latestRevision}{"\n"}{end}' | uniq -c | xargs` prints "12 1.0.0/1"
    And the controller has written "deployments" 12 times
