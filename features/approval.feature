@changes @approval
Feature: Approving and pausing
  An administrator sees a change before it happens, and decides when it does.

  Background:
    Given the controller is running

  Scenario: A pending upgrade writes nothing, and diff shows what it would do
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with permission to list secrets
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      """
    And I start counting requests
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then the output contains "widgets runs revision 1 (1.0.0)" and "revision 2 (2.0.0) awaits approval"
    And the controller has written no "deployments", "clusterroles", "clusterrolebindings", "configmaps" or "customresourcedefinitions"
    When I try `revisor diff widgets`
    Then it exits with 1
    And the output has these lines:
      """
      widgets: revision 1 (1.0.0) → revision 2 (2.0.0)
      Objects: 0 added, 4 changed, 0 removed, 2 unchanged
      Permissions gained
      ServiceAccount operators/widgets-operator (cluster-wide)
      + list on secrets
      ~ data.version: 1.0.0 → 2.0.0
      To approve this: revisor approve widgets --revision 2
      """

  Scenario: An approval applies only to the revision that was shown
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with permission to list secrets
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      """
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    # A proxy change reaches what runs, and the pending revision is replaced.
    When the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Archived |
      | 3        | 1.0.0   | Active   |
      | 4        | 2.0.0   | Pending  |
    When I try `revisor approve widgets --revision 2`
    Then it fails with "nothing was approved: revision 2 (2.0.0) has been replaced by revision 4 (2.0.0)"
    And "widgets" reports Progressing False/AwaitingApproval
    When I run `revisor approve widgets --wait`
    Then the output contains "+ list on secrets", "Approved revision 4 (2.0.0)" and "widgets runs revision 4 (2.0.0)"
    And every container of "widgets" has:
      | VERSION     | 2.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    When I try `revisor approve widgets`
    Then it fails with "no revision of widgets awaits approval"

  @exhaustive
  Scenario: approvedVersion approves from Git, but not other content under the same version
    Given the bundles "widgets:1.0.0", "widgets:2.0.0" and "widgets:3.0.0"
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual, approvedVersion: 3.0.0}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing False/AwaitingApproval
    When I change the spec of "widgets":
      """
      rollout: {approvedVersion: 2.0.0}
      """
    Then "widgets" runs version "2.0.0"
    Given the bundle "widgets:2.0.0" with no field "color"
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: mine}
      spec: {color: red}
      """
    When I run `revisor upgrade widgets ${REGISTRY}/widgets@${DIGEST}`
    Then the output contains "widgets runs revision 2 (2.0.0)" and "revision 3 (2.0.0) awaits approval"
    When I try `revisor diff widgets --summary`
    Then the output contains "blocked: " and "Widget operators/mine would lose spec.color"

  Scenario: A paused extension is left alone, and says what is waiting
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And "widgets:1.0.0" is installed
    When I run `revisor pause widgets`
    Then "widgets" reports Progressing False/Paused
    When I start counting requests
    And I delete the ConfigMap "widgets-settings"
    And the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then `revisor status widgets` shows "Paused" and "HTTPS_PROXY"
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then it fails with "revisor resume widgets"
    And "widgets" still has 1 revision
    And the controller has written no "deployments" or "configmaps"
    When I run `revisor resume widgets --wait`
    Then the output contains "widgets runs revision 2 (2.0.0)"
    And the ConfigMap "widgets-settings" has {.data.version} = "2.0.0"

  @exhaustive
  Scenario: argocd-operator awaits approval, with a diff that can be read
    Given the real bundles "argocd-operator:0.17.0" and "argocd-operator:0.18.0"
    And I run `revisor install ${REGISTRY}/argocd-operator:0.17.0 --name argocd -n operators --approval Manual`
    And I start counting requests
    When I run `revisor upgrade argocd ${REGISTRY}/argocd-operator:0.18.0`
    Then the output contains "revision 2 (0.18.0) awaits approval"
    And the controller has written only "clusterextensions", "clusterextensionrevisions", "secrets" and "events"
    When I try `revisor diff argocd`
    Then it exits with 1
    And the output has these lines:
      """
      argocd: revision 1 (0.17.0) → revision 2 (0.18.0)
      Permissions gained
      ServiceAccount operators/argocd-operator-controller-manager (cluster-wide)
      + get, list, watch on clustertrustbundles.certificates.k8s.io
      """
    And the output has at most 200 lines

  @exhaustive
  Scenario: argocd-operator is approved, then rolled back with no registry
    Given the real bundles "argocd-operator:0.17.0" and "argocd-operator:0.18.0"
    And I run `revisor install ${REGISTRY}/argocd-operator:0.17.0 --name argocd -n operators --approval Manual`
    And I run `revisor upgrade argocd ${REGISTRY}/argocd-operator:0.18.0`
    When I run `revisor approve argocd --revision 2 --wait`
    And I apply:
      """
      apiVersion: argoproj.io/v1beta1
      kind: ArgoCD
      metadata: {name: main}
      spec: {networkPolicy: {enabled: false}}
      """
    And the registry is down
    And the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    And the revision "argocd-3" reports Succeeded True
    And I run `revisor rollback argocd`
    Then the output contains "argocd runs revision 4 (0.17.0)", "argocds.argoproj.io" and "ArgoCD operators/main would lose spec.networkPolicy"
    And every container of "argocd" has:
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    And `kubectl get argocds.v1beta1.argoproj.io main -n operators -o jsonpath='{.spec.networkPolicy.enabled}'` prints "false"
