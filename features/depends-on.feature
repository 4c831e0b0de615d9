@depends-on
Feature: spec.dependsOn
  An extension is installed and upgraded after those that it depends on, and uninstalled before them.

  @slow
  Scenario: A chart with another's custom resource waits for it, keeps it in range, and goes first
    Given the charts "widgets:1.0.0" and "widgets:2.0.0"
    And the charts "gadgets:1.0.0" and "gadgets:2.0.0" with these files:
      """
      -- templates/widget.yaml --
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: own}}
      """
    And the controller is running
    When I install "gadgets:1.0.0" with:
      """
      dependsOn: [{name: widgets, version: 1.x}]
      """
    Then "gadgets" reports Progressing True/Retrying with "waiting for the extension widgets 1.x, which does not exist"
    And "gadgets" still has 0 revisions
    When I try `kubectl get clusterextension gadgets -o yaml | tee gadgets.yaml | revisor plan -f -`
    Then it exits with 3
    When I try `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --dry-run | revisor plan -f gadgets.yaml -f -`
    Then it exits with 1
    And the output contains "waiting for the extension widgets 1.x"
    When I install "widgets:1.0.0"
    Then "gadgets" runs version "1.0.0"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "2.0.0 waits, since the extension gadgets needs widgets 1.x"
    When new pods cannot be scheduled
    And I run `kubectl patch clusterextension gadgets --type merge -p '{"spec":{"dependsOn":[{"name":"widgets","version":"2.x"}],"source":{"image":{"ref":"${REGISTRY}/gadgets:2.0.0"}}}}'`
    Then "gadgets" reports Progressing True/RollingOut with "widgets 2.x, which is rolling out"
    And "gadgets" still has 1 revision
    When new pods can be scheduled again
    Then "gadgets" runs version "2.0.0"
    When I try `revisor uninstall widgets --dry-run`
    Then it exits with 3
    When I try `revisor uninstall widgets --crds Delete --wait=false`
    Then it fails with "nothing is deleted" and "gadgets: it depends on widgets"
    And `kubectl get clusterextension widgets -o jsonpath={.spec}` does not show "Delete"
    When I uninstall "widgets"
    Then "widgets" reports Progressing True/Uninstalling with "gadgets: it depends on widgets"
    When I try `revisor rollback widgets --to 1`
    Then it fails with "being uninstalled"
    And the output lacks "Pinned"
    When I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" exists
    When I uninstall "gadgets"
    Then the CRD "widgets.example.com" is gone

  @exhaustive
  Scenario: A rollback waits for nothing, and extensions in a circle can be uninstalled
    Given the bundles "widgets:1.0.0", "widgets:2.0.0", "gadgets:1.0.0" and "gadgets:2.0.0"
    And the controller is running
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And "gadgets:1.0.0" is installed with:
      """
      dependsOn: [{name: widgets, version: 2.x}]
      """
    When I run `revisor rollback widgets --dry-run`
    Then the output contains "gadgets 1.0.0 needs widgets 2.x, and would lose it"
    When I run `revisor rollback widgets`
    Then "gadgets" warns of "it needs the extension widgets 2.x, which runs 1.0.0"
    When I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"dependsOn":[{"name":"gadgets"}]}}'`
    And I upgrade "gadgets" to "2.0.0"
    Then "gadgets" reports Stalled True/Blocked with "gadgets → widgets → gadgets"
    When I run `kubectl delete clusterextensions --all`
    Then the Deployment "widgets-operator" and "gadgets-operator" are gone
