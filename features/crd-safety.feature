@changes @crd-safety
Feature: CRD upgrade safety
  InUse blocks what would harm a stored object. Strict blocks what could harm any.

  Background:
    Given the controller is running

  Scenario: InUse names the object and the field, on whichever page the object is
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with no field "color" and the field "size: {type: integer, maximum: 5}"
    And "widgets:1.0.0" is installed
    And 210 plain Widgets
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: zebra}
      spec: {size: 9, color: striped}
      """
    And I start counting requests
    When I try `revisor install ${REGISTRY}/widgets:2.0.0 -n operators --dry-run | revisor plan -f -`
    Then the output contains "blocked: " and "Widget operators/zebra would lose spec.color"
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then it fails with "Widget operators/zebra would lose spec.color" and "Widget operators/zebra would become invalid: spec.size"
    And the output lacks "operators/plain"
    And the controller has written no "deployments", "configmaps" or "customresourcedefinitions"
    When I patch the Widget "zebra":
      """
      spec: {size: 5, color: null}
      """
    Then "widgets" runs version "2.0.0"
    And "widgets" warns of "no stored object is harmed" and "v1 spec.color: field removed"

  Scenario: Strict lets harmless changes pass, sums up 500 breaking ones, and None checks nothing
    Given the bundle "widgets:1.0.0" with 500 more fields and the field "tags: {type: array, description: old, items: {type: string, enum: [a]}}"
    And the bundle "widgets:2.0.0" with 500 more fields and the field "tags: {type: array, description: new, items: {type: string, enum: [a, b]}}"
    And the bundle "widgets:3.0.0" with the field "tags: {type: array, items: {type: string}}"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --crd-safety Strict`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: user}
      spec: {field007: set}
      """
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:3.0.0`
    Then it fails with "500 unsafe changes: v1 spec.field000: field removed" and "and 495 more"
    And "widgets" reports Progressing True/Retrying with "500 unsafe changes"
    When I run `revisor upgrade widgets --crd-safety None`
    Then the output contains "widgets runs revision 3 (3.0.0)"

  Scenario: A newly required field of status is a warning, and every update still passes
    Given the bundle "widgets:1.0.0" with a status that requires "phase"
    And the bundle "widgets:2.0.0" with a status that requires "phase" and a status that requires "selector"
    And "widgets:1.0.0" is installed
    And a user stores the Widget "old" with color: red
    And I run `kubectl patch widgets.v1.example.com old -n operators --subresource status --type merge -p '{"status":{"phase":"Up"}}'`
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then "widgets" warns of "until the operator rewrites it" and "Widget operators/old status.selector: Required value"
    And the Widget "old" keeps color: red at its next write
    And I run `kubectl patch widgets.v1.example.com old -n operators --subresource status --type merge -p '{"status":{"selector":"a"}}'`
    And the Widget "old" has {.status.selector} = "a"
