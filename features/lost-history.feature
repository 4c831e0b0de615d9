@deciding @lost-history
Feature: What runs can be told from the objects alone

  Background:
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with the ConfigMap "extra"

  Scenario: An orphaned operator whose manifest is applied again upgrades nothing, and is repaired
    Given the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I note the pods of "widgets"
    When I run `revisor uninstall widgets --orphan && revisor install ${REGISTRY}/widgets:2.0.0 -n operators --approval Manual --wait=false`
    And "widgets" reports Progressing True with "its operator runs already and would change"
    And I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"historyLimit":4}}}'`
    Then "widgets" has these revisions:
      | revision | version | state   |
      | 1        | 1.0.0   | Active  |
      | 2        | 2.0.0   | Pending |
    And the noted pods of "widgets" still run
    When I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" has {.data.version} = "1.0.0"

  Scenario: A pinned extension that is exported and made again stays where it was
    Given the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I run `revisor rollback widgets && revisor rollback widgets --to 3`
    When I run `kubectl get clusterextension widgets -o yaml > saved.yaml && revisor uninstall widgets --orphan && kubectl create -f saved.yaml`
    Then "widgets" reports Progressing True/RollingOut with "has been restored" and "until its spec is edited"
    When I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"historyLimit":4}}}'`
    Then "widgets" reports Progressing True/Retrying with "there is no revision 3, so 1.0.0 stays; pin one of [1]"
    When I delete the Deployment "widgets-operator"
    Then every container of "widgets" has:
      | VERSION | 1.0.0 |

  Scenario: Leaving the Helm applier while an upgrade is blocked leaves what runs in repair, with its own config
    Given the controller is running with "--applier=helm"
    And I run `echo 'deploymentConfig: {env: [{name: LEVEL, value: old}]}' | revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config -`
    And I run `kubectl -n operators create configmap extra`
    And I run `echo 'deploymentConfig: {env: [{name: LEVEL, value: new}]}' | revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --config - --wait=false`
    And "widgets" reports Progressing True/Retrying with "extra already exists"
    When the controller restarts with "--applier=revisions"
    Then the revision "widgets-4" reports Validated False
    And "widgets" reports Available True
    When I delete the Deployment "widgets-operator"
    Then every container of "widgets" has:
      | VERSION | 1.0.0 |
      | LEVEL   | old   |

  @exhaustive
  Scenario: Leaving the Helm applier after an upgrade has failed goes back to what runs
    Given the bundle "widgets:3.0.0" with an unpullable image
    And the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And I upgrade "widgets" to "3.0.0"
    And the ClusterExtension "widgets" has {.status.failedBundles[*].version} = "3.0.0"
    When the controller restarts with "--applier=revisions"
    Then "widgets" reports Progressing False/Blocked with "3.0.0 has failed" and "revisor retry widgets"
    And "widgets" reports Available True
    And "widgets" still runs version "1.0.0"

  Scenario: Revisions that outlast their extension follow the next one to its namespace, and go with it even if it is paused
    Given the controller is running
    And "widgets:1.0.0" is installed
    When I run `kubectl create namespace other && kubectl delete clusterextension widgets --cascade=orphan`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n other`
    Then `kubectl get deployments -A -o jsonpath='{.items[*].metadata.namespace}'` prints "other"
    And `kubectl get revisions` shows "move to the namespace other"
    When I run `kubectl delete clusterextension widgets --cascade=orphan`
    And I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: widgets}
      spec: {namespace: other, rollout: {paused: true}, source: {sourceType: Image, image: {ref: "${REGISTRY}/widgets:1.0.0"}}}
      """
    And "widgets" reports Progressing False/Paused
    And I run `revisor uninstall widgets`
    Then `kubectl get deployments,revisions -A -o name` prints ""
