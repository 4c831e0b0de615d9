@delegation @trust
Feature: The rights that rbac prints are not cluster-admin in disguise

  Scenario: An aggregated ClusterRole is refused with its reason, until that is accepted
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: widgets-all}
      aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate: "true"}}]}
      """
    When I try `revisor rbac widgets-1.0.0 -n operators`
    Then it fails with "amount to cluster-admin", "escalate on clusterroles.rbac.authorization.k8s.io named widgets-all" and "--allow-cluster-admin"
    And the output lacks "kind: ClusterRole"
    When I try `revisor render widgets-1.0.0 -n operators --installer-rbac`
    Then it fails with "amount to cluster-admin"
    When I run `revisor rbac widgets-1.0.0 -n operators --allow-cluster-admin`
    Then the output contains "- escalate" and "operators/widgets-installer amounts to cluster-admin"
