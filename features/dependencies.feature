@catalogs @dependencies
Feature: Dependencies between operators

  Scenario: An extension from a catalog waits for what it needs, and one from an image only warns of it
    Given the bundle "shops:1.0.0" with a dependency on "stores >=1.0.0"
    And the bundle "kiosks:1.0.0" with a dependency on "stores 1.x"
    And the bundles "stores:1.0.0", "stores:2.0.0" and "queues:1.0.0"
    And the controller is running
    And the catalog "main":
      | bundle       | replaces | requires |
      | shops:1.0.0  |          | Queue    |
      | shops:2.0.0  | 1.0.0    |          |
      | stores:1.0.0 |          |          |
      | stores:2.0.0 | 1.0.0    |          |
    When I ask for the package "shops" at version "1.0.0"
    Then "shops" reports Progressing True/Retrying with "API Queue (example.com/v1)", "package stores >=1.0.0" and "--with-dependencies"
    And "shops" still has 0 revisions
    When "kiosks:1.0.0" is installed
    Then "kiosks" warns of "package stores 1.x"
    When I ask for the package "stores" at version "1.0.0"
    And I install "queues:1.0.0"
    Then "shops" runs version "1.0.0"
    And "kiosks" warns of nothing

  Scenario: An upgrade on offer waits for what it needs, holds up no config, and goes on when that arrives
    Given the bundle "shops:2.0.0" with a dependency on "stores >=2.0.0"
    And the bundles "shops:1.0.0", "stores:1.0.0" and "stores:2.0.0"
    And the controller is running
    And the catalog "main":
      | bundle       | replaces | requires |
      | shops:1.0.0  |          |          |
      | stores:1.0.0 |          |          |
    And I ask for the package "shops"
    And I ask for the package "stores" at version "1.0.0"
    And "shops" runs version "1.0.0"
    When the catalog "main" comes to offer:
      | bundle       | replaces | requires |
      | shops:1.0.0  |          |          |
      | shops:2.0.0  | 1.0.0    |          |
      | stores:1.0.0 |          |          |
      | stores:2.0.0 | 1.0.0    |          |
    And I set the config of "shops" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    Then "shops" reports Progressing True/Retrying with "package stores >=2.0.0 (1.0.0 is installed)"
    And "shops" reports UpgradeAvailable True/MissingDependencies with "2.0.0"
    And every container of "shops" has:
      | LEVEL   | debug |
      | VERSION | 1.0.0 |
    When I upgrade "stores" to "2.0.0"
    Then "shops" runs version "2.0.0"

  Scenario: What runs keeps running when a dependency leaves
    Given the bundle "shops:2.0.0" with a dependency on "stores >=2.0.0"
    And the bundles "stores:1.0.0", "stores:2.0.0" and "queues:1.0.0"
    And the controller is running
    And the catalog "main":
      | bundle       | replaces | requires |
      | shops:1.0.0  |          | Queue    |
      | shops:2.0.0  | 1.0.0    |          |
      | stores:1.0.0 |          |          |
      | stores:2.0.0 | 1.0.0    |          |
    And I ask for the package "shops" at version "2.0.0"
    And I ask for the package "stores" at version "2.0.0"
    And "shops" runs version "2.0.0"
    # What runs keeps running when a dependency leaves.
    When I uninstall "stores"
    Then "shops" warns of "package stores >=2.0.0"
    And "shops" runs version "2.0.0"

  Scenario: One command installs what is missing, even a ring
    Given the bundles "shops:1.0.0", "stores:1.0.0", "stores:2.0.0", "queues:1.0.0" and "kiosks:1.0.0"
    And the controller is running
    And the catalog "main":
      | bundle       | replaces | requires      | provides |
      | shops:1.0.0  |          | stores <2.0.0 |          |
      | stores:1.0.0 |          | Queue         |          |
      | stores:2.0.0 | 1.0.0    |               |          |
      | queues:1.0.0 |          | stores 1.x    | Queue    |
      | kiosks:1.0.0 |          | stores 2.0.0  |          |
    And I start counting requests
    When I run `revisor install shops --with-dependencies --dry-run`
    Then the output contains "packageName: queues", "packageName: stores", "packageName: shops" and "version: <2.0.0 1.x"
    And my commands have written nothing

    When I ask for the package "shops"
    And I run `revisor install shops --with-dependencies`
    Then "shops" runs version "1.0.0"
    And "stores" runs version "1.0.0"
    And "queues" runs version "1.0.0"

    When I try `revisor install kiosks --with-dependencies`
    Then it fails with "nothing was installed: kiosks needs package stores 2.0.0 (1.0.0 is installed)"
    And the ClusterExtension "kiosks" is absent

  @exhaustive
  Scenario: kuadrant-operator installs with its three dependencies in one command
    Given the real bundles "kuadrant-operator:1.4.0", "authorino-operator:0.23.0", "limitador-operator:0.17.0" and "dns-operator:0.16.0"
    And the controller is running
    And the catalog "kuadrant":
      | bundle                    | replaces |
      | kuadrant-operator:1.4.0   |          |
      | authorino-operator:0.23.0 |          |
      | authorino-operator:0.23.1 | 0.23.0   |
      | limitador-operator:0.17.0 |          |
      | limitador-operator:0.17.1 | 0.17.0   |
      | dns-operator:0.16.0       |          |
    When I run `revisor install kuadrant-operator --with-dependencies`
    Then "kuadrant-operator" runs version "1.4.0"
    And "authorino-operator" runs version "0.23.0"
    And "limitador-operator" runs version "0.17.0"
    And "dns-operator" runs version "0.16.0"
    And "kuadrant-operator" warns of nothing
