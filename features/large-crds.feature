@large-crds
Feature: Large CRDs
  They are checked and written like any other, so Established means that their objects can be created.

  Background:
    Given the controller is running

  Scenario: A large CRD with a broken rule is refused before the first write, and a good one can be used once it is established
    Given the bundle "widgets:0.9.0" with a large schema and the field "shape: {type: string, x-kubernetes-validations: [{rule: self.no}]}"
    And the bundle "widgets:1.0.0" with a large schema
    When I install "widgets:0.9.0"
    Then "widgets" reports Progressing True/Retrying with "fails its checks", "widgets.example.com" and "compilation"
    And the controller has written no "customresourcedefinitions" or "serviceaccounts"
    When I upgrade "widgets" to "1.0.0"
    And the CRD "widgets.example.com" has {.status.conditions[?(@.type=="Established")].status} = "True"
    Then a user stores the Widget "first" with color: red
    And the CRD "widgets.example.com" has {.metadata.generation} {.spec.versions[*].served} = "1 true"
    And "widgets" runs version "1.0.0"
    And the controller has written "customresourcedefinitions" 1 time

  Scenario: A CRD whose names are taken says so, and an uninstall removes it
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
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/RollingOut with "widgets.example.com" and "its names are not accepted"
    And the Deployment "widgets-operator" is absent
    When I uninstall "widgets"
    Then the CRD "widgets.example.com" is gone

  Scenario: A CRD that an earlier Revisor left as a placeholder is completed
    Given the bundle "widgets:1.0.0" with a large schema
    And I run `kubectl apply --server-side --field-manager=revisor -f -` with:
      """
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: widgets.example.com
        labels: {olm.operatorframework.io/owner-kind: ClusterExtension, olm.operatorframework.io/owner-name: widgets}
        annotations: {olm.operatorframework.io/manifest-digest: placeholder}
      spec:
        group: example.com
        scope: Namespaced
        names: {plural: widgets, kind: Widget}
        versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      """
    When I install "widgets:1.0.0"
    Then "widgets" runs version "1.0.0"
    And a user stores the Widget "first" with color: red
