@guarantees @stored-data
Feature: Data is guarded at the write
  Just before any write that narrows a CRD, whatever causes it, the stored objects are checked.

  Background:
    Given the bundle "widgets:1.0.0"
    And the controller is running

  Scenario Outline: A field that a stuck revision added stays when that revision is <fate>
    Given the bundle "widgets:2.0.0" with the field "shape: {type: string}" and an unpullable image
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor approve widgets --revision 2`
    And the Deployment "widgets-operator" has {..env[0].value} = "2.0.0"
    And a user stores the Widget "round" with shape: circle
    When I run `<command>`
    Then the Deployment "widgets-operator" has {..env[0].value} = "1.0.0"
    And the Widget "round" keeps shape: circle at its next write
    And "widgets" warns of "widgets.example.com" and "Widget operators/round would lose spec.shape"
    When the controller restarts
    Then the Widget "round" keeps shape: circle at its next write

    Examples:
      | fate             | command                                                                                   |
      | deleted          | kubectl delete revision widgets-2                                                         |

    @exhaustive
    Examples:
      | fate             | command                                                                                   |
      | edited away      | revisor upgrade widgets ${REGISTRY}/widgets:1.0.0 --approval Automatic --wait=false       |

  Scenario: A field that is stored while an upgrade waits on a quota blocks that upgrade
    Given the bundle "widgets:2.0.0" with no field "color" and 2 more ConfigMaps
    And "widgets:1.0.0" is installed
    And a quota leaves room for one more ConfigMap
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/Retrying with "exceeded quota"
    And the revision "widgets-2" reports Validated True
    When a user stores the Widget "late" with color: red
    And the quota is lifted
    Then "widgets" reports Progressing True/Retrying with "Widget operators/late would lose spec.color"
    And the Widget "late" keeps color: red at its next write
    And `kubectl get clusterextension widgets -o yaml` does not show "no stored object is harmed"
    When I delete the Widget "late"
    Then "widgets" runs version "2.0.0"

  Scenario: An object that is stored at a version which is no longer served is checked there
    Given the bundle "widgets:1.1.0" with v2 as the storage version and v1 not served
    And the bundle "widgets:1.2.0" with v2 as the storage version, v1 not served and no field "color"
    And "widgets:1.0.0" is installed
    And a user stores the Widget "old" with color: red
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    Then it fails with "Widget operators/old would lose spec.color if it is stored at v1"
    And the output contains "kubectl get widgets.example.com -A -o json | kubectl replace -f -" and "remove v1 from"
    When I run `kubectl get widgets.example.com -A -o json | kubectl replace -f -`
    And I run `kubectl patch crd widgets.example.com --subresource status --type merge -p '{"status":{"storedVersions":["v2"]}}'`
    Then "widgets" runs version "1.2.0"
    And `kubectl get widgets.v2.example.com old -n operators -o jsonpath={.spec.color}` prints "red"

  Scenario: A hand-made field is drift unless it is in use, and one that was removed by hand comes back
    Given "widgets:1.0.0" is installed
    And a user stores the Widget "plain" with color: red
    When I add the field "shape" to the CRD of Widgets by hand
    Then the CRD "widgets.example.com" has {..shape.type} = ""
    And "widgets" warns of nothing
    When I pause "widgets"
    And I add the field "shape" to the CRD of Widgets by hand
    And I run `kubectl patch crd widgets.example.com --type json -p '[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color"}]'`
    And a user stores the Widget "round" with shape: circle
    When I resume "widgets"
    Then a user stores the Widget "red" with color: red
    And the Widget "round" keeps shape: circle at its next write
    And "widgets" warns of "widgets.example.com" and "Widget operators/round would lose spec.shape"
