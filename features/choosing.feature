@fleet @choosing
Feature: Choosing from the catalogs

  Background:
    Given the controller is running

  Scenario: With no version or channel, install writes the default channel
    Given the bundles "mesh:1.0.0" and "certs:1.0.0"
    And the catalog image "main":
      | bundle              | channel | requires      |
      | mesh:1.0.0          |         | certs >=1.0.0 |
      | mesh:2.0.0-nightly1 | nightly |               |
      | certs:1.0.0         |         |               |
      | certs:2.0.0         | nightly |               |
    And I add the catalog "main" from "${REGISTRY}/main:latest"
    When I run `revisor install mesh --with-dependencies`
    Then `revisor list -o wide` shows these lines:
      """
      certs mesh 1.0.0 ... package certs >=1.0.0 in channel stable ...
      mesh mesh 1.0.0 ... package mesh in channel stable - channel nightly has 2.0.0-nightly1
      """
    And `revisor install mesh --dry-run` shows "- stable"
    And `revisor install mesh --dry-run --channel ""; revisor install mesh --dry-run --version 1.x` does not show "channels"
    And `KUBECONFIG=/dev/null revisor install mesh --dry-run` shows "mesh follows every channel"

  Scenario: --catalog settles which of two catalogs counts
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the catalog "certified":
      | bundle        |
      | widgets:1.0.0 |
    And the catalog "community":
      | bundle        | replaces |
      | widgets:2.0.0 | 1.0.0    |
    When I run `revisor install widgets --catalog certified`
    Then "widgets" still runs version "1.0.0"
    When I run `revisor upgrade widgets --catalog community`
    Then "widgets" runs version "2.0.0"

  @slow
  Scenario: upgrade --with-dependencies gives each hop what it needs
    Given the bundles "shops:1.0.0", "shops:2.0.0", "shops:3.0.0", "queues:1.0.0" and "kiosks:1.0.0"
    And the bundles "stores:1.0.0", "stores:1.5.0", "stores:2.0.0" and "stores:3.0.0"
    And the catalog "main":
      | bundle       | replaces | requires     | provides |
      | shops:1.0.0  |          | stores 1.0.0 |          |
      | shops:2.0.0  | 1.0.0    | stores 2.0.0 |          |
      | shops:3.0.0  | 2.0.0    | stores 3.0.0 |          |
      | stores:1.0.0 |          |              |          |
      | stores:1.5.0 | 1.0.0    |              |          |
      | stores:2.0.0 | 1.5.0    |              |          |
      | stores:3.0.0 | 2.0.0    | Queue        |          |
      | queues:1.0.0 |          |              | Queue    |
      | kiosks:1.0.0 |          | stores 1.x   |          |
    And I run `revisor install shops --version 1.0.0 --with-dependencies && revisor install kiosks && revisor pause stores`
    When I try `revisor upgrade shops --version "<=3.0.0" --with-dependencies`
    Then it fails with 'nothing was changed: shops needs stores 2.0.0, but the extension "stores" is paused'
    And the ClusterExtension "shops" has {.spec.source.catalog.version} = "1.0.0"
    When I run `revisor resume stores && revisor upgrade shops --version "<=3.0.0" --with-dependencies`
    Then the output contains "warning: kiosks 1.0.0 needs package stores 1.x", "stores needs queues 1.0.0" and "shops runs revision 3 (3.0.0)"
    And "stores" runs version "3.0.0"

  @exhaustive
  Scenario: A dependency that needs approval is left to its approver
    Given the bundles "shops:1.0.0", "shops:2.0.0", "stores:1.0.0" and "stores:2.0.0"
    And the catalog "main":
      | bundle       | replaces | requires     |
      | shops:1.0.0  |          | stores 1.0.0 |
      | shops:2.0.0  | 1.0.0    | stores 2.0.0 |
      | stores:1.0.0 |          |              |
      | stores:2.0.0 | 1.0.0    |              |
    And I run `revisor install shops --version 1.0.0 --with-dependencies && revisor upgrade stores --approval Manual`
    When I run `revisor upgrade shops --version 2.0.0 --with-dependencies`
    Then the output contains "revision 2 (2.0.0) awaits approval" and "shops waits for these"
    When I run `revisor approve stores`
    Then "shops" runs version "2.0.0"

  @exhaustive
  Scenario: A real operator and its dependencies, which each create the same namespace, all install
    Given the real bundles "kuadrant-operator:1.3.1", "authorino-operator:0.22.0", "limitador-operator:0.16.0" and "dns-operator:0.15.0"
    And the catalog "kuadrant":
      | bundle                    |
      | kuadrant-operator:1.3.1   |
      | authorino-operator:0.22.0 |
      | limitador-operator:0.16.0 |
      | dns-operator:0.15.0       |
    When I run `revisor install kuadrant-operator --version 1.3.1 --approval Manual --with-dependencies`
    Then "kuadrant-operator" runs version "1.3.1"

  Scenario: Siblings that each create the same namespace all install, though the controller hears of it late
    Given the bundles "shops:1.0.0", "stores:1.0.0" and "queues:1.0.0"
    And the controller stops
    And the controller reaches the API server through a faulty proxy
    And the watch on "namespaces" lags
    And I watch the revisions
    When I run `for p in shops stores queues; do revisor install ${REGISTRY}/$p:1.0.0 -n shared --create-namespace --dry-run; echo ---; done | kubectl create -f -`
    Then `revisor list | grep -c Succeeded || true` prints "3"
    And no revision has ever failed its checks
