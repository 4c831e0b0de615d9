@hub @additions
Feature: What an operator or a platform adds to an object stays

  Background:
    Given the controller is running

  Scenario: A value that the bundle ships empty is its operator's to fill in
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: ""}}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: b}, stringData: {tls.crt: "", tls.key: ""}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {tls.crt: "", tls.key: ""}}
      """
    And the bundle "widgets:2.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: a, labels: {new: label}}, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: ""}}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: b, labels: {new: label}}, stringData: {tls.crt: "", tls.key: ""}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {new: label}}, data: {tls.crt: "", tls.key: ""}}
      """
    And "widgets:1.0.0" is installed
    And I start counting requests
    When I run `kubectl -n operators patch secret/a secret/b configmap/c -p '{"data": {"tls.crt": "Y3J0", "tls.key": "a2V5"}}'`
    Then the controller has written nothing
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And `kubectl -n operators get secret/a secret/b configmap/c -o jsonpath='{range .items[*]}{.data.tls\.crt}{.data.tls\.key}{.metadata.labels.new} {end}'` prints "Y3J0a2V5label Y3J0a2V5label Y3J0a2V5label"
    When I run `revisor rollback widgets`
    Then `kubectl -n operators get secret/a secret/b configmap/c -o jsonpath='{range .items[*]}{.data.tls\.crt}{.data.tls\.key}{.metadata.labels.new} {end}'` prints "Y3J0a2V5 Y3J0a2V5 Y3J0a2V5"

  @slow
  Scenario: Gathered rules are no drift, and an entry that others add to a list of ours stays while ours come and go
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: old}]}' and the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: gathered}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: gathered}}]}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: new}]}'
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
