@daily
Feature: The commands of every day

  Scenario: A package is looked up before it is installed
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:1.1.0" with '{volumes: [{name: v, configMap: {name: licence}}]}' in its pod and '{metadata: {annotations: {alm-examples: "[{\"apiVersion\": \"example.com/v1\", \"kind\": \"Widget\", \"metadata\": {\"name\": \"sample\"}}]"}}}' in its CSV
    And the controller is running
    When I try `revisor install widgets`
    Then it fails with "nothing was installed", '"kind": "ClusterCatalog"' and "--repo URL"
    Given the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
    When I try `revisor install widget; kubectl get clusterextensions; kubectl get namespace widgets`
    Then the output contains 'did you mean "widgets"', "No resources found" and "not found"
    When I run `revisor show widgets; revisor show widgets --samples`
    Then the output has these lines:
      """
      widgets 1.1.0
      Widget (example.com/v1)
      ConfigMap default/licence, which it does not ship, for Deployment default/widgets-operator
      Widget sample
      kind: Widget
      """
    And `revisor install widgets -n operators --dry-run | revisor plan -f - || true` shows "needs ConfigMap operators/licence, which the bundle does not ship and the cluster lacks"
    When I run `ln -s "$(command -v revisor)" kubectl-revisor; ln -s "$(command -v revisor)" kubectl_complete-revisor`
    And I run `PATH=$PWD:$PATH kubectl __complete revisor install wid; for flag in version channel catalog; do revisor __complete install widgets --$flag ""; done`
    Then the output has these lines:
      """
      widgets
      1.1.0
      stable
      main
      """

  Scenario: images tells what runs from what waits, also to the viewer, and upgrade says that a tag has moved
    Given the bundle "widgets:1.0.0" with the operator image "example.com/operator:one"
    And the bundle "widgets:2.0.0" with the operator image "example.com/operator:two"
    And the controller is running
    And the viewer "ci"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    When I run `KUBECONFIG=ci revisor images --all`
    Then the output has these lines:
      """
      EXTENSION REVISION VERSION STATE IMAGE
      widgets 1 1.0.0 Running example.com/operator:one
      widgets 2 2.0.0 Pending example.com/operator:two
      """
    When I run `KUBECONFIG=ci revisor images $(revisor list -o name)`
    Then the output contains "example.com/operator:one" and "belong to a revision that waits: example.com/operator:two"
    When I run `revisor approve widgets --yes --wait && sed -i s/operator:two/operator:three/ widgets-2.0.0/manifests/* && revisor push widgets-2.0.0 ${REGISTRY}/widgets:2.0.0`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 2>&1 | tee said.txt`
    Then the output contains "has moved since revision 2 took it"
    When I run `$(grep -o 'revisor upgrade .*' said.txt) --approval Automatic`
    Then `revisor images --all` shows "example.com/operator:three"

  Scenario: Two bundles or two charts are compared with no cluster, and push refuses what no cluster would take
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with permission to get secrets
    And the charts "gadgets:1.0.0" and "gadgets:1.1.0"
    When I try `KUBECONFIG=/dev/null revisor diff widgets-1.0.0 ${REGISTRY}/widgets:2.0.0`
    Then it exits with 1
    And the output contains "widgets: 1.0.0 → 2.0.0", "risk: " and "env[VERSION].value: 1.0.0 → 2.0.0"
    When I try `KUBECONFIG=/dev/null revisor diff oci://${REGISTRY}/gadgets:1.0.0 oci://${REGISTRY}/gadgets:1.1.0 --set color=red`
    Then the output contains "data.version: 1.0.0 → 1.1.0" and "generated anew"
    And I run `KUBECONFIG=/dev/null revisor diff widgets-1.0.0 widgets-1.0.0`
    When I try `sed -i 's/type: string/type: strnig/' widgets-1.0.0/manifests/* && revisor push widgets-1.0.0 ${REGISTRY}/mine:1`
    Then it fails with "CustomResourceDefinition widgets.example.com", '"strnig"' and "nothing was pushed"
