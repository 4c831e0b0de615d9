@fleet @overview
Feature: The whole fleet at a glance

  Background:
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And the controller is running

  Scenario: list shows what is out of date, and what is broken
    Given the bundle "gadgets:2.0.0" with an unpullable image
    And the catalog "main":
      | bundle        | replaces | channel |
      | widgets:1.0.0 |          |         |
      | widgets:1.1.0 | 1.0.0    |         |
      | widgets:1.2.0 | 1.1.0    |         |
      | widgets:2.0.0 |          | fast    |
    And I run `revisor install widgets --version 1.0.0 --channel stable -n operators && kubectl label clusterextension widgets team=a`
    And "gadgets:1.0.0" is installed
    When I upgrade "gadgets" to "2.0.0"
    Then `revisor list` shows these lines:
      """
      NAME NAMESPACE VERSION AVAILABLE STATE AGE OFFER NOTE
      gadgets operators 1.0.0 True RollingOut,Stalled ... 2.0.0 ...ImagePullBackOff...
      widgets operators 1.0.0 True Succeeded,UpgradeAvailable ... 1.2.0 channel fast has 2.0.0
      """
    And `revisor list -l team=a -o name` prints "clusterextension.olm.operatorframework.io/widgets"
    And `revisor list -l team!=a --no-headers | cut -d' ' -f1` prints "gadgets"
    When I run `revisor list -o json`
    Then the output contains '"next": "1.1.0"', '"latest": "1.2.0"', '"otherChannel": "fast"' and "ImagePullBackOff"
    And the output lacks "managedFields"

  Scenario: The versions on offer are in the metrics, which are only for those who may read them
    Given the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
    And a serving certificate in the folder "tls"
    And the ServiceAccount "prometheus" may do everything
    And I run `kubectl create serviceaccount -n operators stranger`
    And the controller restarts with "--metrics-secure --metrics-cert-dir=${DIR}/tls"
    When I run `revisor install widgets --version 1.0.0 -n operators`
    Then a scrape as "operators/prometheus" shows:
      """
      revisor_extension_available{extension="widgets",latest="1.2.0",next="1.1.0",other_channel="",other_version=""} 1
      """
    And a scrape without a token gets the status 401
    And a scrape as "operators/stranger" gets the status 403

  Scenario: What others do to an operator is named, and list -w prints a line for each change
    Given "widgets:1.0.0" is installed
    When I run `revisor list -w > log 2>&1 < /dev/null & echo $! > pid`
    And the scenario ends by running `kill $(cat pid)`
    Then `cat log` shows "Succeeded"
    When I run `kubectl -n operators set env deployment/widgets-operator DEBUG=1`
    Then "widgets" warns of '"kubectl-set" has added containers[manager].env[DEBUG]'
    And `revisor list; revisor list -o wide` shows "1 warning" and "env[DEBUG]"
    When I run `kubectl -n operators set env deployment/widgets-operator DEBUG- VERSION=9`
    Then "widgets" has a Warning event DriftRepaired with 'env[VERSION].value had been changed, last by "kubectl-set"'
    And "widgets" warns of nothing
    When I run `revisor pause widgets && revisor install ${REGISTRY}/gadgets:1.0.0 -n operators && revisor uninstall gadgets`
    Then `cat log` shows these lines:
      """
      NAME ...
      widgets operators 1.0.0 True Succeeded ...
      widgets operators 1.0.0 True ...Paused...
      gadgets operators 1.0.0 True Succeeded ...
      gadgets operators 1.0.0 - Gone ...
      """

  Scenario: history gives one timeline, with outcomes and the config keys that changed
    Given the bundle "gadgets:2.0.0" with an unpullable image
    And I run `revisor install ${REGISTRY}/gadgets:1.0.0 -n operators && revisor install ${REGISTRY}/widgets:1.0.0 -n operators`
    And I run `echo 'deploymentConfig: {env: [{name: LEVEL, value: hunter2}]}' | revisor upgrade widgets --config -`
    And I upgrade "gadgets" to "2.0.0"
    And "gadgets" reports Stalled True
    And I run `revisor rollback gadgets`
    When I run `revisor history --since 1d`
    Then the output has these lines:
      """
      TIME EXTENSION REVISION VERSION STATE RESULT AGE CAUSE
      ... gadgets 1 1.0.0 ... Succeeded ... install 1.0.0
      ... gadgets 2 2.0.0 Archived Failed ... upgrade 1.0.0 → 2.0.0; failed: ...ImagePullBackOff...
      """
    And the output has these lines:
      """
      ... widgets 2 1.0.0 Active Succeeded ... config changed: deploymentConfig.env[LEVEL]
      """
    And the output lacks "hunter2"
    And `revisor history --since 2999-01-01` prints "No rollouts found."
    When I run `revisor history -o json`
    Then the output contains '"outcome": "Failed"', '"failure": "Deployment', '"configKeys": [' and '"kind": "ClusterExtensionRevision"'
    And the output lacks "managedFields"

  Scenario: uninstall --dry-run says what the uninstall then does
    Given the bundle "widgets:1.0.0" with the CRD "sprockets" and the usual ClusterRole for metrics
    And the bundle "gadgets:1.0.0" with the usual ClusterRole for metrics
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 && revisor install ${REGISTRY}/gadgets:1.0.0`
    And I run `kubectl create -f -` with:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: mine, namespace: operators}
      """
    And I start counting requests
    When I run `revisor uninstall widgets --dry-run`
    Then the output has these lines:
      """
      Uninstalling widgets would delete 5 objects and keep 4
      - Deployment widgets/widgets-operator
      = ClusterRole metrics-reader: extension "gadgets" needs it too
      = CustomResourceDefinition widgets.example.com: it still has Widget operators/mine
      = CustomResourceDefinition sprockets.example.com: widgets.example.com is in use, and what serves its objects may need this one too
      = Namespace widgets: it may hold data
      """
    And `revisor uninstall widgets --dry-run --crds Delete` shows "- CustomResourceDefinition widgets.example.com: it still has Widget operators/mine; its objects are deleted too"
    And `revisor uninstall widgets --dry-run --orphan -o json` shows '"deleted": []'
    And my commands have written nothing
    When I run `revisor uninstall widgets && kubectl get clusterrole/metrics-reader crd/widgets.example.com crd/sprockets.example.com namespace/widgets`
    Then `kubectl -n widgets get deployments -o name` prints ""
