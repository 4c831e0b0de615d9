@changes @rollback
Feature: Rolling back
  The cluster holds all that is needed to go back, and going back loses nothing.

  Background:
    Given the controller is running

  @exhaustive
  Scenario: After ten proxy changes, and with the registry down, a rollback goes to the previous bundle
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with the field "shape: {type: string}" and the ConfigMap "extra"
    And "widgets:1.0.0" is installed
    When I try `revisor rollback widgets`
    Then it fails with "no earlier good revision"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: round}
      spec: {size: 1, shape: circle}
      """
    And the registry is down
    And the proxy changes 10 times under "widgets"
    And I run `revisor rollback widgets`
    Then the output has these lines:
      """
      Pinned widgets to revision 1 (1.0.0), until "revisor unpin widgets"
      warning: ...widgets.example.com: the newer CRD is kept...Widget operators/round would lose spec.shape; it gets what only the older one has
      widgets runs revision 13 (1.0.0).
      """
    And the ConfigMap "extra" is gone
    And the Widget "round" has {.spec.shape} = "circle"

  Scenario: A rollback needs no registry, and its pin follows the proxy and holds against the spec
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with the field "shape: {type: string}" and the ConfigMap "extra"
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: round}
      spec: {size: 1, shape: circle}
      """
    And the registry is down
    When I run `revisor rollback widgets`
    Then the output contains "Pinned widgets to revision 1 (1.0.0)", "the newer CRD is kept" and "round would lose spec.shape"
    When the controller restarts with "HTTPS_PROXY=http://later.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://later.invalid:3128 |
    And the Widget "round" has {.spec.shape} = "circle"
    When I try `revisor rollback widgets || revisor upgrade widgets ${REGISTRY}/widgets:3.0.0`
    Then it fails with "is pinned to revision 1 (1.0.0) already" and "add --unpin"
    When I run `revisor unpin widgets --wait`
    Then the output contains "widgets runs revision 5 (2.0.0)"

  Scenario: After an edit that has not rolled out a rollback holds what runs, and the next goes further back
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor upgrade widgets ${REGISTRY}/widgets:2.O.0 --wait=false`
    When I try `revisor diff widgets`
    Then it fails with "widgets:2.O.0"
    When I run `revisor rollback widgets`
    Then the output contains "Pinned widgets to revision 2 (2.0.0)"
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"

  Scenario: A bad image is named, and rolled back at its deadline
    Given the bundles "widgets:1.0.0" and "widgets:3.0.0"
    And the bundle "widgets:2.0.0" with an unpullable image
    And "widgets:1.0.0" is installed
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --on-failure Rollback --wait=false`
    And `revisor status widgets` shows "✗ Deployment operators/widgets-operator" and "ImagePullBackOff"
    And "widgets" reports Available True with "every workload has an available replica"
    And I try `revisor upgrade widgets --timeout 1s`
    Then it fails with "gave up waiting after 1s" and "ImagePullBackOff"
    When the revision "widgets-2" has been rolling out for 11 minutes
    And I try `revisor upgrade widgets`
    Then it fails with "RolledBack", "2.0.0 missed its deadline, so the extension went back to 1.0.0" and "ImagePullBackOff"
    And "widgets" still runs version "1.0.0"
    And the revision "widgets-3" reports Succeeded True
    When I try `revisor diff widgets`
    Then the output contains "revision 2 (2.0.0) → revision 3 (1.0.0)" and "registry.invalid/unpullable:1"

  @slow
  Scenario: After a rollback all is quiet until the input changes
    Given the bundles "widgets:1.0.0" and "widgets:3.0.0"
    And the bundle "widgets:2.0.0" with an unpullable image
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --on-failure Rollback --wait=false`
    And the revision "widgets-2" reports Stalled True
    And the revision "widgets-2" has been rolling out for 11 minutes
    And the revision "widgets-3" reports Succeeded True
    When I start counting requests
    And the controller restarts
    Then the controller has written nothing
    When I run `kubectl get clusterextension widgets -o yaml | revisor plan -f -`
    Then the output contains "No object changes."
    When the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then the revision "widgets-4" reports Succeeded True
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:3.0.0`
    Then "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Archived |
      | 3        | 1.0.0   | Archived |
      | 4        | 1.0.0   | Archived |
      | 5        | 3.0.0   | Active   |

  Scenario: After a rollback past a renamed field, both names work
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with no field "color" and the field "colour: {type: string}"
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And a user stores the Widget "new" with colour: blue
    When I run `revisor rollback widgets --dry-run`
    Then the output contains "the newer CRD is kept" and "= CustomResourceDefinition widgets.example.com"
    And the output lacks "field removed"
    When I run `revisor rollback widgets`
    Then a user stores the Widget "old" with color: red
    And the Widget "new" keeps colour: blue at its next write
    When I run `kubectl patch crd widgets.example.com --type json -p '[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color"}]'`
    Then the CRD "widgets.example.com" has {..color.type} {..colour.type} = "string string"
    When I run `revisor unpin widgets`
    Then "widgets" reports Progressing True/Retrying with "Widget operators/old would lose spec.color"
    And the Widget "old" keeps color: red at its next write

  Scenario: A rollback is refused while no CRD can hold the fields of both versions
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with the field "color: {type: integer}" and the field "shape: {type: string}"
    And "widgets:1.0.0" is installed
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And a user stores the Widget "round" with shape: circle
    When I try `revisor rollback widgets`
    Then it fails with "cannot roll back", "spec.color cannot be both integer and string" and "round would lose spec.shape"
    And "widgets" still runs version "2.0.0"
    When I delete the Widget "round"
    Then "widgets" runs version "1.0.0"
    And a user stores the Widget "old" with color: red

  Scenario: A newer storage version stays when the older operator can work with it
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with v2 as the storage version
    And "widgets:1.0.0" is installed
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I run `revisor rollback widgets`
    Then the output contains "the newer CRD is kept" and "stored version v2 is removed"
    And `revisor status widgets` shows "= CustomResourceDefinition widgets.example.com"
    And the CRD "widgets.example.com" has {.spec.versions[*].name} = "v1 v2"

  Scenario: A rollback that would strand an object behind a conversion webhook is refused until it is safe
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with v2 as the storage version behind a webhook
    And the forward proxy CORP
    And "widgets:1.0.0" is installed
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I apply:
      """
      apiVersion: example.com/v2
      kind: Widget
      metadata: {name: new}
      """
    And the registry is down
    And I try `revisor rollback widgets --dry-run`
    Then it fails with "blocked: ", "may be stored at v2" and "a rollback to revision 1 (1.0.0) would be blocked"
    When I try `revisor rollback widgets`
    Then it fails with "cannot roll back", "a conversion webhook that the older operator lacks" and "may be stored at v2"
    And the output lacks "missing from spec.versions"
    When I run `kubectl patch crd widgets.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/storage","value":true},{"op":"replace","path":"/spec/versions/1/storage","value":false}]'`
    # A repair of the Deployment comes after that of the CRD would.
    And I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" exists
    And the CRD "widgets.example.com" has {.spec.versions[?(@.storage==true)].name} = "v1"
    When the ClusterProxy is:
      """
      httpsProxy: ${CORP}
      """
    Then every container of "widgets" has:
      | HTTPS_PROXY | ${CORP} |
    And the CRD "widgets.example.com" has {.spec.versions[?(@.storage==true)].name} = "v1"
    When I run `kubectl patch crd widgets.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]'`
    And I run `kubectl delete widgets.v2.example.com new -n operators --wait=false`
    And I run `revisor pause widgets && revisor resume widgets`
    Then "widgets" runs version "1.0.0"
    And the CRD "widgets.example.com" has {.status.storedVersions[*]} {.spec.conversion.strategy} = "v1 None"

  @exhaustive
  Scenario: security-profiles-operator goes back from 1.0.0 with a working API
    Given the real bundles "security-profiles-operator:0.10.1" and "security-profiles-operator:1.0.0"
    And "security-profiles-operator:0.10.1" is installed as "spo"
    And I apply:
      """
      apiVersion: security-profiles-operator.x-k8s.io/v1beta1
      kind: SeccompProfile
      metadata: {name: before}
      spec: {defaultAction: SCMP_ACT_LOG}
      """
    When I run `revisor upgrade spo ${REGISTRY}/security-profiles-operator:1.0.0`
    And I run `revisor rollback spo`
    Then the output contains "the storage version goes back to v1beta1" and "spo runs revision 3 (0.10.1)"
    And the CRD "seccompprofiles.security-profiles-operator.x-k8s.io" has {.status.storedVersions[*]} {.spec.conversion.strategy} = "v1beta1 None"
    When I apply:
      """
      apiVersion: security-profiles-operator.x-k8s.io/v1beta1
      kind: SeccompProfile
      metadata: {name: after}
      spec: {defaultAction: SCMP_ACT_ALLOW}
      """
    Then `kubectl get seccompprofiles -o jsonpath='{.items[*].spec.defaultAction}'` prints "SCMP_ACT_ALLOW SCMP_ACT_LOG"
