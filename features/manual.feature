@manual
Feature: The manual's commands work

  @slow
  Scenario: The tutorial
    When I run every script in "docs/tutorial.md"
    Then the output has these lines:
      """
      gadgets runs revision 1 (1.0.0).
      gadgets runs revision 2 (1.1.0).
      HTTPS_PROXY=http://127.0.0.1:...
      ... awaits approval...
      gadgets runs revision 4 (2.0.0).
      gadgets runs revision 5 (1.1.0).
      gadgets is uninstalled.
      """

  Scenario: The examples are planned and applied, and a deleted manifest is planned too
    Given the bundle "widgets:1.0.0"
    And the chart "gadgets:1.0.0"
    And the catalog image "main":
      | bundle        |
      | widgets:1.0.0 |
    And the forward proxy CORP
    And the controller is running
    And I run `cp -r ${CHECKOUT}/examples/. . && sed -i 's/registry.example.com/${REGISTRY}/; s/proxy.example.com:3128/${CORP_ADDRESS}/' */*.yaml`
    When I try `revisor plan -k . --summary --prune -l repository=operators`
    Then the output has these lines:
      """
      gadgets: nothing → 1.0.0
      + 1 ConfigMap, 1 CustomResourceDefinition, 1 Deployment, 1 Namespace, 1 Secret, 1 ServiceAccount
      widgets: nothing → 1.0.0
      ServiceAccount widgets/widgets-operator: rules: 1, cluster-wide: 1
      Plan: 5 to change, 0 blocked, 0 with errors, 0 unchanged
      """
    When I run `kubectl apply --server-side -k .`
    Then "gadgets" runs version "1.0.0"
    And `revisor plan -k . || true` shows "No change: " and "0 to change, 0 blocked, 0 with errors, 5 unchanged"
    When I try `sed -i '/gadgets\|policy/d' kustomization.yaml && revisor plan -k . --summary --prune -l repository=operators`
    Then it exits with 1
    And the output has these lines:
      """
      ClusterExtension gadgets: deleted
      Uninstalling gadgets would delete ...
      ClusterRolloutPolicy weekend: deleted
      widgets: is no longer held by ...
      Plan: 0 to change, 2 to delete, 0 blocked, 0 with errors, 3 unchanged
      """

  @slow
  Scenario: Revisor is backed up, removed with nothing left, and restored
    Given the chart "widgets:1.0.0"
    And I run `revisor manifests --image example.com/revisor:1 --delegation | kubectl apply --server-side -f -`
    And the controller is running
    And "widgets:1.0.0" is installed
    And I note {.data.password} of the Secret "widgets-password" as PASSWORD
    And I note the pods of "widgets"
    When I run the script under "Backing up with kubectl" in "docs/backup.md"
    And the controller stops
    And I run the script under "Removing Revisor and keeping the operators" in "docs/install.md"
    Then `kubectl get namespaces,crds,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings -o name` does not show "revisor" or "operatorframework"
    When I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side -f - && kubectl wait crds -l app.kubernetes.io/part-of=revisor --for=condition=Established`
    And I run the script under "Restoring with kubectl" in "docs/backup.md"
    And the controller starts
    Then "widgets" runs version "1.0.0"
    And `kubectl get revisions --no-headers | wc -l; kubectl -n operators get secret widgets-password -o yaml` shows "${PASSWORD}"
    And the noted pods of "widgets" still run
