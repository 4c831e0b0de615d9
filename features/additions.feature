@hub @additions
Feature: What an operator or a platform adds to an object stays

  Background:
    Given the controller is running

  Scenario Outline: A value that the bundle ships empty in a <kind> is its operator's to fill in
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: <kind>, metadata: {name: filled}, <empty>}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: <kind>, metadata: {name: filled, labels: {new: label}}, <empty>}'
    And "widgets:1.0.0" is installed
    And I start counting requests
    When I patch the <kind> "filled":
      """
      data: {tls.crt: Y2VydA==, tls.key: a2V5}
      """
    Then the controller has written nothing
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the <kind> "filled" has {.data.tls\.crt} {.data.tls\.key} {.metadata.labels.new} = "Y2VydA== a2V5 label"
    When I run `revisor rollback widgets`
    Then the <kind> "filled" has {.data.tls\.crt} {.data.tls\.key} {.metadata.labels.new} = "Y2VydA== a2V5 "

    Examples:
      | kind      | empty                                                         |
      | Secret    | type: kubernetes.io/tls, data: {tls.crt: "", tls.key: ""}     |
      | Secret    | stringData: {tls.crt: "", tls.key: ""}                        |
      | ConfigMap | data: {tls.crt: "", tls.key: ""}                              |

  Scenario: An entry that others add to a list of ours stays, while ours come and go
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: old}]}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: new}]}'
    And "widgets:1.0.0" is installed
    When I patch the ServiceAccount "puller":
      """
      imagePullSecrets: [{name: old}, {name: theirs}]
      """
    And I upgrade "widgets" to "2.0.0"
    Then the ServiceAccount "puller" has {.imagePullSecrets[*].name} = "theirs new"
    When I patch the ServiceAccount "puller":
      """
      imagePullSecrets: [{name: theirs}]
      """
    Then the ServiceAccount "puller" has {.imagePullSecrets[*].name} = "theirs new"

  Scenario: The rules that Kubernetes gathers into an aggregated ClusterRole are no drift
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: gathered}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: gathered}}]}}'
    And "widgets:1.0.0" is installed
    And I start counting requests
    When I apply:
      """
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: feeder, labels: {feeds: gathered}}
      rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
      """
    Then the ClusterRole "gathered" has {.rules[0].resources[0]} = "pods"
    And the controller has written nothing
