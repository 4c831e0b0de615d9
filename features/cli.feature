@changes @cli
Feature: The command line

  Background:
    Given the controller is running

  @any-group
  Scenario: install shows its progress, list, history and status show the result, and uninstall says which CRDs it keeps
    Given the bundle "widgets:1.0.0" with the CRD "gadgets"
    When I run `revisor install ${REGISTRY}/widgets:1.0.0`
    Then the output has these lines:
      """
      Installing widgets in namespace widgets, from ${REGISTRY}/widgets:1.0.0
      ✓ crds (2)
      ✓ deploy (1)
      widgets runs revision 1 (1.0.0).
      """
    And the output has no control codes
    When I run `revisor list; revisor history widgets; revisor status widgets`
    Then the output has these lines:
      """
      NAME NAMESPACE VERSION AVAILABLE STATE AGE OFFER NOTE
      widgets widgets 1.0.0 True Succeeded ...
      REVISION VERSION STATE RESULT AGE CAUSE
      1 1.0.0 Active Succeeded ... install...
      Extension: widgets
      ├─ ✓ crds
      │ ├─ ✓ CustomResourceDefinition gadgets.example.com
      └─ ✓ deploy
      └─ ✓ Deployment widgets/widgets-operator
      """
    And `revisor list -o json | kubectl get -f - -o name` prints "clusterextension.olm.operatorframework.io/widgets"
    And `revisor status widgets -o yaml` shows "state: Ready" and "version: 1.0.0"
    And `revisor __complete rollback wid; revisor __complete rollback widgets --to ""` shows "widgets" and "install"
    When I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: mine}
      """
    And I run `revisor uninstall widgets`
    Then the output contains "Kept CustomResourceDefinition widgets.example.com: it still has Widget operators/mine" and "widgets is uninstalled"
    And the output contains "Kept CustomResourceDefinition gadgets.example.com: widgets.example.com is in use"

  Scenario: A mistaken command says what is wrong, and trouble in a preview has the exit code 2
    Given the bundle "widgets:1.0.0" with the CRD "gadgets"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0`
    When I try `revisor install ${REGISTRY}/widgets:1.0.0`
    Then it fails with "exists already"
    When I try `revisor status gizmos`
    Then it fails with 'there is no extension "gizmos"'
    When I try `revisor list --context elsewhere`
    Then it fails with "elsewhere"
    When I try `revisor install ${REGISTRY}/widgets:1.0.0 --dry-run | sed s/namespace:/namespaec:/ | revisor plan -f -`
    Then it exits with 2
    And the output contains "namespaec"
    When I try `revisor diff widgets 7`
    Then it exits with 2
    When I try `revisor diff widgets --no-such-flag`
    Then it exits with 2

  Scenario: plan and diff show no secret and no control code, and plan writes nothing
    Given the controller restarts with "HTTPS_PROXY=http://me:hunter1@proxy.invalid:3128"
    And the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: hunter2}}
      """
    And the bundle "widgets:2.0.0" with these manifests:
      """
      apiVersion: v1
      kind: Secret
      metadata: {name: token, annotations: {note: "\e[2J\a"}}
      stringData: {token: hunter3}
      """
    And I run `for v in 1 2; do revisor install ${REGISTRY}/widgets:$v.0.0 -n operators --dry-run > $v.yaml; done; kubectl apply -f 1.yaml`
    And "widgets" runs version "1.0.0"
    And I start counting requests
    When I try `revisor plan -f 2.yaml`
    Then the output contains "widgets: revision 1 (1.0.0) → 2.0.0" and "data.token: *** (the hidden part changes)"
    And my commands have written nothing
    When the controller restarts with "HTTPS_PROXY=http://me:hunter4@proxy.invalid:3128"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I try `revisor diff widgets 1 --full; revisor diff widgets 1 -o json; revisor diff widgets 1 -o yaml`
    Then the output contains "env[HTTPS_PROXY].value: http://me:***@proxy.invalid:3128 (the hidden part changes)" and "[2J"
    And the output lacks "hunter", "aHVudGVy" or "salt"
    And the output has no control codes

  Scenario: A terminal gets colour and is asked before an approval
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual` on a terminal
    Then the output has control codes
    When I run `NO_COLOR=1 revisor upgrade widgets ${REGISTRY}/widgets:2.0.0` on a terminal
    Then the output has no colour
    When I answer "n" to `revisor approve widgets`
    Then it fails with "Approve revision 2 (2.0.0)? [y/N]" and "nothing was changed"
    When I answer "y" to `revisor approve widgets`
    Then "widgets" runs version "2.0.0"

  Scenario: A package is installed, planned and upgraded through the catalog's graph
    Given the bundles "widgets:1.0.0", "widgets:1.1.0" and "widgets:1.2.0"
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
    When I run `revisor install widgets --version 1.0.0 -n operators -o json 2>/dev/null | kubectl get -f - -o jsonpath='{..install.bundle.name}'`
    Then the output contains "widgets.v1.0.0"
    When I try `revisor install widgets --version 1.x -n operators --dry-run | revisor plan -f -`
    Then it exits with 1
    And the output contains "widgets: revision 1 (1.0.0) → 1.1.0"
    When I run `revisor upgrade widgets --version 1.x --config -` with:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    Then the output contains "widgets runs revision 3 (1.2.0)"
    And every container of "widgets" has:
      | LEVEL | debug |
    When I run `revisor uninstall widgets --orphan`
    Then the Deployment "widgets-operator" exists
