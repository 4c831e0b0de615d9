@large-crds
Feature: Large CRDs cost the API server little
  Their dry run is first tried in a cheaper form, and a new one is established as a placeholder before it gets its schemas.

  Background:
    Given the controller is running

  Scenario: A large CRD is served as soon as the extension is installed, and an upgrade writes it once
    Given the bundle "widgets:1.0.0" with a large schema
    And the bundle "widgets:2.0.0" with a large schema and the field "shape: {type: string}"
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && kubectl get --raw /apis/example.com/v1`
    Then the output contains '"kind":"Widget"'
    And the CRD "widgets.example.com" has {.metadata.generation} {.status.storedVersions[*]} = "2 v1"
    When I start counting requests
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then the controller has written "customresourcedefinitions" 1 time
    And the controller has tried "customresourcedefinitions" only with the verb "update"
    And the CRD "widgets.example.com" has {..shape.type} = "string"

  Scenario Outline: A large CRD with <fault> is refused before the first write
    Given the bundle "widgets:1.0.0" with a large schema and <trait>
    And the bundle "widgets:2.0.0" with a large schema
    And the bundle "widgets:3.0.0" with a large schema and <trait>
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "fails its checks", "widgets.example.com" and "<cause>"
    And the controller has written no "customresourcedefinitions" or "serviceaccounts"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    When I start counting requests
    And I upgrade "widgets" to "3.0.0"
    Then "widgets" reports Progressing True/Retrying with "fails its checks", "widgets.example.com" and "<cause>"
    And the controller has written no "customresourcedefinitions" or "serviceaccounts"

    Examples:
      | fault                   | trait                                                                          | cause       |
      | a broken rule           | the field "shape: {type: string, x-kubernetes-validations: [{rule: self.no}]}" | compilation |
      | a misplaced description | a description of its metadata                                                  | [metadata]  |

  Scenario: A placeholder whose names are taken says so, and an uninstall removes it
    Given the bundle "widgets:1.0.0" with a large schema
    And I apply:
      """
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: rivals.example.com}
      spec:
        group: example.com
        scope: Cluster
        names: {plural: rivals, kind: Widget}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      """
    And the CRD "rivals.example.com" has {.status.acceptedNames.kind} = "Widget"
    When I install "widgets:1.0.0" with:
      """
      uninstall: {crds: Keep}
      """
    Then "widgets" reports Progressing True/RollingOut with "widgets.example.com" and "its names are not accepted"
    And the CRD "widgets.example.com" has {.spec.versions[*].served} = "false"
    And the Deployment "widgets-operator" is absent
    When I uninstall "widgets"
    Then the CRD "widgets.example.com" is gone

  Scenario: A placeholder does not block the next version, which also fills it in
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with a large schema
    And an admission policy refuses a CRD unless "object.spec.versions.all(v, !v.served) || request.dryRun"
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "widgets.example.com" and "refused for the test"
    And the CRD "widgets.example.com" has {.spec.versions[*].served} = "false"
    When I upgrade "widgets" to "2.0.0"
    Then the revision "widgets-2" reports Validated True
    When the API server accepts them again
    Then "widgets" runs version "2.0.0"
    And the CRD "widgets.example.com" has {.spec.versions[*].served} = "true"

  Scenario: A cluster that refuses the shortcuts gets the CRD as it is
    Given the bundle "widgets:1.0.0" with a large schema
    And an admission policy refuses a CRD unless "object.spec.versions.all(v, has(v.schema.openAPIV3Schema.description))"
    When I install "widgets:1.0.0"
    Then "widgets" runs version "1.0.0"
    And the CRD "widgets.example.com" has {.metadata.generation} = "1"
