@changes @kept-crds
Feature: Going back to a version whose CRD has moved on

  Background:
    Given the controller is running

  Scenario: An older version is installed over a kept CRD as a rollback would be
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with no field "color" and the field "shape: {type: string}"
    And "widgets:2.0.0" is installed
    And a user stores the Widget "round" with shape: circle
    And I run `revisor uninstall widgets`
    When I try `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --name other --dry-run | revisor plan -f -`
    Then the output contains "would lose spec.shape" and "install under that name"
    When "widgets:1.0.0" is installed
    Then a user stores the Widget "red" with color: red
    When I run `revisor uninstall widgets`
    And "widgets:1.0.0" is installed
    Then the Widget "round" keeps shape: circle at its next write
    And the Widget "red" keeps color: red at its next write

  @exhaustive
  Scenario: After a storage migration, the way back leads through a release that has both versions
    Given releases of widgets that retire v1
    And "widgets:1.0.0" is installed
    And "flux" applies the Widget "mine" at v1 with "size: 7"
    And I run `for v in 1 2 3; do revisor upgrade widgets ${REGISTRY}/widgets:1.$v.0 || exit 1; done`
    When I try `revisor rollback widgets --to 1 --dry-run`
    Then it fails with "first go back to a release that serves both v1 and v2"
    When I run `revisor rollback widgets --to 2 && revisor rollback widgets --to 1`
    Then "widgets" runs version "1.0.0"
    And `kubectl get widgets.v1.example.com -n operators -o jsonpath={..spec.size}` prints "7"
