@resilience
Feature: Crashes and API faults do no harm
  When the cluster settles, each extension has rolled out its spec and has one active revision. No number was used
  twice and no target has two revisions. The cluster and the store hold what the revisions name, and nothing else.

  Background:
    Given the controller reaches the API server through a faulty proxy

  Scenario Outline: An install, an upgrade, a rollback and an uninstall, when <fault>
    Given the bundle "widgets:1.0.0" with the ConfigMap "legacy" and a large schema
    And the bundle "widgets:2.0.0" with the CRD "gadgets"
    And <fault>
    When I install "widgets:1.0.0"
    And the cluster settles
    And I apply:
      """
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: precious}}
      """
    And I upgrade "widgets" to "2.0.0"
    And the cluster settles
    And I change the spec of "widgets":
      """
      rollout: {pinnedRevision: 1}
      """
    And the cluster settles
    Then "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Archived |
      | 3        | 1.0.0   | Active   |
    When I uninstall "widgets"
    And the cluster settles
    Then the Widget "precious" has {.metadata.name}{.metadata.deletionTimestamp} = "precious"
    And there have been at least 35 faults

    Examples:
      | fault                                             |
      | each write lands, but its reply is lost           |

    @exhaustive
    Examples:
      | fault                                             |
      | the controller is killed after each of its writes |

  @exhaustive
  Scenario: An uninstall with much to delete does not wait out a retry for each lost reply
    Given the bundle "widgets:1.0.0" with 5 CRDs of 10 kB and 50 more ConfigMaps
    And "widgets:1.0.0" is installed
    And each write lands, but its reply is lost
    When I uninstall "widgets"
    Then "widgets" is gone
    And there have been at least 60 faults

  @slow
  Scenario: A request that keeps failing, in other words each time, is retried with a backoff
    Given the bundle "widgets:1.0.0"
    And writes to "secrets" break off
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "storing Secret"
    And the attempts slow down
    When writes to "configmaps" break off
    Then "widgets" reports Progressing True/Retrying with "ConfigMap operators/widgets-settings"
    And the attempts slow down
    When the faults end
    Then the cluster settles

  Scenario Outline: An uninstall removes a <kind> that the controller has written, but has not heard of
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And "gadgets:1.0.0" is installed
    And writes to "<resource>" land, but the controller cannot learn that
    When I install "widgets:1.0.0"
    And `kubectl get <resource> --all-namespaces -o name` shows "widgets"
    And I uninstall "widgets"
    And the controller is idle
    And the faults end
    Then the cluster settles

    Examples:
      | kind          | resource   |
      | stored bundle | secrets    |

    @exhaustive
    Examples:
      | kind          | resource   |
      | ConfigMap     | configmaps |

  @soak @random-faults @slow
  Scenario: The soak test
    Then random changes meet random faults

  @leaks
  Scenario Outline: Nothing leaks in <rounds> rounds
    Then <rounds> rounds of install and uninstall leave the controller's heap, goroutines and watches as they were

    Examples:
      | rounds |
      | 10     |

    @exhaustive
    Examples:
      | rounds |
      | 50     |
