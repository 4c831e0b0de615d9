@control @export
Feature: Promoting exactly what runs
  One cluster plays both parts. The extension is uninstalled between them, so that only the exported file carries over.

  Background:
    Given the controller is running

  Scenario: An export brings an installation that is several versions behind to the same digests, and no other image gets through
    Given the bundles "widgets:1.0.0", "widgets:1.1.0", "widgets:1.2.0", "widgets:1.3.0" and "widgets:1.4.0"
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
      | widgets:1.3.0 | 1.2.0    |
      | widgets:1.4.0 | 1.3.0    |
    And I run `revisor install widgets -n operators --version 1.2.0 && revisor upgrade widgets --version 1.3.0 --config <(echo 'deploymentConfig: {env: [{name: LEVEL, value: debug}]}')`
    And the viewer "ci"
    When I run `KUBECONFIG=ci revisor export --pin > pinned.yaml && kubectl get revision widgets-2 -o jsonpath={.spec.key} > staging && ! grep -q 'status\|uid' pinned.yaml`
    And I run `revisor uninstall widgets && revisor install widgets -n operators --version 1.0.0`
    And the bundle "widgets:1.1.0" with a sidecar
    And I run `kubectl apply -f pinned.yaml`
    Then "widgets" reports Progressing False/Blocked with "leads through 1.1.0, for which hopDigests has"
    And "widgets" still has 1 revision
    When the bundle "widgets:1.1.0"
    And the controller restarts
    Then "widgets" runs version "1.3.0"
    And `kubectl get revision widgets-4 -o jsonpath={.spec.key} | cmp - staging && revisor history widgets` shows "1.0.0 → 1.1.0", "1.1.0 → 1.2.0" and "1.2.0 → 1.3.0"

  Scenario: An export of an image has what a rollback runs, and names the Secret that stands in for a password
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And I run `echo 'deploymentConfig: {env: [{name: DB_PASSWORD, value: hunter2}]}' | revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config -`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --config /dev/null && revisor rollback widgets`
    When I run `revisor export widgets --pin | tee pinned.yaml`
    Then the output contains "ref: ${REGISTRY}/widgets@sha256:" and "# widgets needs the Secret operators/widgets-config"
    And the output lacks "hunter2" or "pinnedRevision"
    When the bundle "widgets:1.0.0" with a sidecar
    And I run `revisor uninstall widgets && kubectl -n operators create secret generic widgets-config --from-literal DB_PASSWORD=hunter2 && kubectl apply -f pinned.yaml`
    Then "widgets" runs version "1.0.0"
    And the Deployment "widgets-operator" has {.spec.template.spec.containers[*].name} = "manager"

  @exhaustive
  Scenario: An export of a chart brings an older installation to the same digest, and no other content gets through
    Given the charts "widgets:1.0.0" and "widgets:2.0.0"
    And I run `revisor install oci://${REGISTRY}/widgets -n operators --set note=staged`
    And I run `revisor export widgets --pin > pinned.yaml && kubectl get revision widgets-1 -o jsonpath={.spec.key} > staging`
    And the chart "widgets:2.0.0" with these files:
      """
      -- README.md --
      Published again.
      """
    When I run `revisor uninstall widgets && revisor install oci://${REGISTRY}/widgets -n operators --version 1.0.0 && kubectl apply -f pinned.yaml`
    # The registry still has the digest that the tag has left.
    Then "widgets" runs version "2.0.0"
    And I run `kubectl get revision widgets-2 -o jsonpath={.spec.key} | cmp - staging`
