@hub @neighbours
Feature: Unrelated operators share a cluster

  Background:
    Given the controller is running

  Scenario Outline: An identical ClusterRole is shared for as long as <last> needs it
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: metrics-reader}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}'
    And "widgets:1.0.0" is installed
    And "gadgets:1.0.0" is installed
    And I note {.metadata.uid} of the ClusterRole "metrics-reader" as UID
    When I start counting requests
    And the controller restarts
    Then the controller has written nothing
    When I uninstall "<first>"
    Then "<first>" is gone
    And the ClusterRole "metrics-reader" has {.metadata.uid} {.metadata.labels.olm\.operatorframework\.io/owner-name} = "${UID} <last>"
    And "<last>" reports Degraded False
    When I uninstall "<last>"
    Then the ClusterRole "metrics-reader" is gone

    Examples:
      | first   | last    |
      | widgets | gadgets |

    @exhaustive
    Examples:
      | first   | last    |
      | gadgets | widgets |

  Scenario: A webhook configuration whose name is taken gets another, and keeps it
    Given the bundle "widgets:1.0.0" with a mutating webhook "mpod.kb.io" on widgets
    And the bundles "gadgets:1.0.0" and "gadgets:2.0.0" with a mutating webhook "mpod.kb.io" on gadgets
    And "widgets:1.0.0" is installed
    When "gadgets:1.0.0" is installed
    Then the MutatingWebhookConfiguration "mpod.kb.io" has {..rules[0].resources[0]} = "widgets"
    And I note {.data.ca\.crt} of the Secret "gadgets-operator-service-cert" as CA
    And the MutatingWebhookConfiguration "mpod.kb.io-gadgets" has {..rules[0].resources[0]} {..caBundle} = "gadgets ${CA}"
    When I uninstall "widgets"
    And "widgets" is gone
    And I upgrade "gadgets" to "2.0.0"
    Then "gadgets" runs version "2.0.0"
    And `kubectl get mutatingwebhookconfigurations -o jsonpath={..metadata.name}` prints "mpod.kb.io-gadgets"
    When I uninstall "gadgets"
    Then the MutatingWebhookConfiguration "mpod.kb.io-gadgets" is gone

  @exhaustive
  Scenario: A CRD that one package drops while it is in use is free for another
    Given the bundles "gadgets:1.0.0" and "gizmos:1.0.0" with the CRD "widgets"
    And the bundle "gadgets:2.0.0"
    And "gadgets:1.0.0" is installed
    And a user stores the Widget "precious" with color: red
    And I upgrade "gadgets" to "2.0.0"
    And "gadgets" runs version "2.0.0"
    When I install "gizmos:1.0.0"
    Then "gizmos" runs version "1.0.0"
    And "gadgets" warns of nothing
    When I uninstall "gadgets"
    Then "gadgets" is gone
    And the Widget "precious" keeps color: red at its next write

  @slow
  Scenario: A CRD that outlives its conversion webhook stays usable
    Given the bundle "widgets:1.0.0" has validating, mutating and conversion webhooks
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the namespace "team"
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: precious}
      spec: {color: red}
      ---
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: theirs, namespace: team}}
      """
    When I uninstall "widgets"
    Then "widgets" is gone
    And `kubectl -n operators patch widgets.v1.example.com precious --type merge -p '{"spec": {"size": 2}}' -o jsonpath={.spec.color}` prints "red"
    When I delete the Namespace "team"
    Then the Namespace "team" is gone
    When "widgets:1.0.0" is installed
    Then the CRD "widgets.example.com" has {.spec.conversion.strategy} {.spec.versions[*].served} = "Webhook true true"
    And `kubectl -n operators get widgets.v1.example.com precious -o jsonpath={.spec.color}` prints "red"
