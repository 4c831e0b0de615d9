@changes @risks
Feature: Approval by risk, and what a change means for others

  Background:
    Given the controller is running

  Scenario: IfRisky lets a safe upgrade through, and holds one that gains a permission
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0"
    And the bundle "widgets:1.2.0" with permission to list secrets
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval IfRisky`
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    Then the output contains "widgets runs revision 2 (1.1.0)"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    Then the output contains "revision 3 (1.2.0) awaits approval" and "risk: new permissions for ServiceAccount operators/widgets-operator: list on secrets"
    When the controller restarts
    Then "widgets" still has 3 revisions
    And "widgets" reports Progressing False/AwaitingApproval with "list on secrets"
    When I run `revisor approve widgets --wait`
    Then the output contains "widgets runs revision 3 (1.2.0)"
    And the ClusterExtension "widgets" has {.status.risks} = ""

  Scenario: IfRisky holds an upgrade that widens a role which the cluster binds, or whose image a patch hides
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}'
    And the bundle "widgets:1.1.0" with the operator image "registry.k8s.io/widgets:new" and the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}'
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: IfRisky}
      config:
        configType: Inline
        inline:
          patches:
            - target: {kind: Deployment}
              patch: '[{op: replace, path: /spec/template/spec/containers/0/image, value: registry.k8s.io/hotfix}]'
      """
    And I run `kubectl -n operators create rolebinding team --clusterrole reader --user alice`
    When I upgrade "widgets" to "1.1.0"
    Then the ClusterExtension "widgets" has {.status.risks[*].kind} = "Permissions MaskedByPatch"
    And "widgets" reports Progressing False/AwaitingApproval with "User alice: list on secrets (in namespace operators)"

  Scenario: plan, diff and status give the same risks, path and holds
    Given the bundle "widgets:1.0.0"
    And the bundles "widgets:2.0.0" and "widgets:2.1.0" with permission to list secrets
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
      | widgets:2.1.0 | 2.0.0    |
    And I run `revisor install widgets -n operators --version 1.0.0 --approval IfRisky`
    And I run `revisor install widgets -n operators --version '<=2.1.0' --approval IfRisky --dry-run > next.yaml`
    When I run `revisor plan -f next.yaml > plan.txt; revisor plan -f next.yaml -o yaml > plan.yaml; kubectl apply -f next.yaml`
    And "widgets" reports Progressing False/AwaitingApproval
    And I run `revisor diff widgets > diff.txt; revisor diff widgets -o yaml > diff.yaml; revisor status widgets > status.txt; revisor status widgets -o yaml > status.yaml`
    Then `grep -l '2.0.0 → 2.1.0' $(grep -l 'major version changes from 1 to 2' $(grep -l 'widgets-operator: list on secrets' *.txt)) | xargs` prints "diff.txt plan.txt status.txt"
    And `for f in plan diff status; do tr -s ' \n' ' ' < $f.yaml | grep -o 'holds: .* reason: AwaitingApproval .*path: - 2.0.0 - 2.1.0 .*risks: - kind: MajorVersion message: the major version changes from 1 to 2 - kind: Permissions .* list on secrets' | wc -l; done | xargs` prints "1 1 1"

  Scenario: diff, approve and uninstall first say what another extension would lose
    Given the bundles "stores:1.0.0" and "stores:1.1.0"
    And the bundle "shops:1.0.0" with a dependency on "stores 1.0.0"
    And I run `revisor install ${REGISTRY}/stores:1.0.0 -n operators --approval Manual && revisor install ${REGISTRY}/shops:1.0.0 -n operators`
    And I run `revisor upgrade stores ${REGISTRY}/stores:1.1.0`
    When I try `revisor diff stores`
    Then the output contains "warning: shops 1.0.0 needs package stores 1.0.0, and would lose it"
    When I answer "n" to `revisor uninstall stores`
    Then it fails with "shops 1.0.0 needs package stores 1.0.0, and would lose it" and "nothing was changed"
    When I answer "n" to `revisor approve stores`
    Then it fails with "shops 1.0.0 needs package stores 1.0.0, and would lose it" and "nothing was changed"
    When I run `revisor approve stores --revision 2`
    Then the output has these lines:
      """
      warning: shops 1.0.0 needs package stores 1.0.0, and would lose it
      Approved revision 2 (1.1.0) of stores.
      """
    When I run `revisor uninstall shops`
    Then the output lacks "would lose"
