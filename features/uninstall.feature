@uninstall
Feature: Uninstalling an operator

  Background:
    Given the bundle "widgets:1.0.0" with the CRD "gadgets"
    And the controller is running

  Scenario Outline: User data, and every CRD beside it, outlives an uninstall with --cascade=<cascade>
    Given "widgets:1.0.0" is installed
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: precious}
      """
    And I note {.metadata.uid} of the Widget "precious" as UID
    When I run `kubectl delete clusterextension widgets --cascade=<cascade> --wait=false`
    Then "widgets" is gone
    And the Deployment "widgets-operator" is gone
    And the CRD "gadgets.example.com" exists
    And the CRD "widgets.example.com" exists
    When "widgets:1.0.0" is installed
    Then the Widget "precious" has {.metadata.uid} = "${UID}"

    @any-applier
    Examples:
      | cascade    |
      | background |

    Examples:
      | cascade    |
      | foreground |

  Scenario: crds: Keep keeps empty CRDs, and Delete removes user data while the operator still runs
    Given "widgets:1.0.0" is installed with:
      """
      uninstall: {crds: Keep}
      """
    When I uninstall "widgets"
    Then "widgets" is gone
    And the CRD "gadgets.example.com" exists

    Given "widgets:1.0.0" is installed with:
      """
      uninstall: {crds: Delete}
      """
    And I note the pods of "widgets"
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: slow, finalizers: [example.com/clean-up]}
      """
    When I uninstall "widgets"
    Then "widgets" reports Progressing True/Uninstalling with "Widget operators/slow" and "example.com/clean-up"
    And the CRD "gadgets.example.com" has {.metadata.name}{.metadata.deletionTimestamp} = "gadgets.example.com"
    And the noted pods of "widgets" still run
    When I patch the Widget "slow":
      """
      metadata: {finalizers: null}
      """
    Then "widgets" is gone
    And the CRD "widgets.example.com" and "gadgets.example.com" are gone
    And the Deployment "widgets-operator" is gone

  Scenario: --cascade=orphan leaves the operator, its revisions and their store
    Given "widgets:1.0.0" is installed
    And I note the pods of "widgets"
    When I run `kubectl delete clusterextension widgets --cascade=orphan --wait=false`
    Then "widgets" is gone
    And the noted pods of "widgets" still run
    And the CRD "gadgets.example.com" exists
    And "widgets" still has 1 revision
    And `kubectl -n revisor-system get secrets -o name` shows "widgets"
    When "widgets:1.0.0" is installed
    Then the noted pods of "widgets" still run

  @any-applier
  Scenario: spec.uninstall.orphan leaves only the operator
    Given "widgets:1.0.0" is installed with:
      """
      uninstall: {orphan: true}
      """
    And I note the pods of "widgets"
    When I uninstall "widgets"
    Then "widgets" is gone
    And `kubectl -n revisor-system get revisions,secrets -o name` does not show "widgets"
    And the noted pods of "widgets" still run
    And the CRD "gadgets.example.com" exists
    And the ServiceAccount "widgets-operator" exists

  Scenario: An aggregated ClusterRole goes before those that feed it, so that Kubernetes does not bring it back
    Given the bundle "roles:1.0.0" with these manifests:
      """
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a-feeder, labels: {feeds: x-gathered}}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
      ---
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: x-gathered, labels: {feeds: y-gathered}}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: x-gathered}}]}}
      ---
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: y-gathered, labels: {feeds: z-gathered}}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: y-gathered}}]}}
      ---
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: z-gathered}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: z-gathered}}]}}
      """
    And "roles:1.0.0" is installed
    And the ClusterRole "z-gathered" has {.rules[0].resources[0]} = "pods"
    And I start counting requests
    When I uninstall "roles"
    And "roles" is gone
    Then the controller has deleted "z-gathered", "y-gathered", "x-gathered" and "a-feeder" in that order
    And `kubectl get clusterroles -o name` does not show "gathered"
