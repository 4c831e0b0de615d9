@guarantees @plan
Feature: A preview is the plan
  What `revisor plan` says is what the controller then does.

  Background:
    Given the bundle "widgets:1.0.0"
    And the controller is running

  Scenario: A dependency blocks if it is missing, but not if it is in the same files
    Given the bundle "stores:1.0.0"
    And the catalog "main":
      | bundle        | requires       |
      | widgets:1.0.0 | stores >=1.0.0 |
      | stores:1.0.0  |                |
    When I try `revisor install widgets -n operators --dry-run | revisor plan -f -`
    Then the output contains "blocked: waiting for dependencies" and "package stores >=1.0.0"
    When I run `revisor install widgets -n operators --with-dependencies --dry-run > both.yaml`
    And I try `revisor plan -f both.yaml`
    Then the output contains "2 to change, 0 blocked" and "waits until the other manifests have brought package stores >=1.0.0"
    When I run `kubectl apply -f both.yaml`
    Then "widgets" runs version "1.0.0"

  @exhaustive
  Scenario: Moving in keeps the running version, though the catalog has a newer one
    Given the bundle "widgets:2.0.0"
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And the controller stops
    And OLMv1 has installed "widgets:1.0.0" as revisions, within the range ">=1.0.0"
    When I try `kubectl get clusterextension widgets -o yaml | revisor plan -f -`
    Then the output has these lines:
      """
      widgets: ... → 1.0.0
      """
    When the controller starts
    Then the ClusterExtensionRevision "widgets-3" has {.metadata.annotations.kubernetes\.io/change-cause} = "move in at 1.0.0"

  @exhaustive
  Scenario: A pin on a revision that awaits approval shows that revision's change
    Given the bundle "widgets:2.0.0"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I run `kubectl patch clusterextension widgets --type=merge -p '{"spec":{"rollout":{"pinnedRevision":2}}}' --dry-run=client -o yaml > pinned.yaml`
    When I try `revisor plan -f pinned.yaml`
    Then it exits with 1
    And the output contains "data.version: 1.0.0 → 2.0.0"
    When I change the spec of "widgets":
      """
      rollout: {pinnedRevision: 2}
      """
    Then "widgets" runs version "2.0.0"

  Scenario: The extension's own certificate provider counts
    Given the bundle "widgets:1.0.0" with webhooks that nobody calls
    And "widgets:1.0.0" is installed
    When I try `kubectl annotate clusterextension widgets olm.operatorframework.io/cert-provider=openshift-service-ca --dry-run=client -o yaml | revisor plan -f -`
    Then it exits with 1
    And the output contains "Service operators/widgets-operator-service" and "serving-cert-secret-name"
    When OpenShift's service CA runs
    And I run `kubectl annotate clusterextension widgets olm.operatorframework.io/cert-provider=openshift-service-ca`
    Then the Service "widgets-operator-service" has {.metadata.annotations.service\.beta\.openshift\.io/serving-cert-secret-name} = "widgets-operator-service-cert"

  @exhaustive
  Scenario: A ServiceAccount needs no right to create a namespace that exists
    Given I run `revisor render widgets-1.0.0 -n operators --installer-rbac | kubectl apply -f -`
    And the file "widgets.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: widgets}
      spec:
        namespace: operators
        serviceAccount: {name: widgets-installer}
        install: {createNamespace: true}
        source: {sourceType: Image, image: {ref: "${REGISTRY}/widgets:1.0.0"}}
      """
    When I try `revisor plan -f widgets.yaml`
    Then the output contains "+ Deployment operators/widgets-operator"
    And the output lacks "blocked:" or "lacks these permissions"
    When I run `kubectl apply -f widgets.yaml`
    Then "widgets" runs version "1.0.0"
