@waiting
Feature: What waits, and what has run, outlast changes around them

  Scenario: A catalog that has yet to load takes no pending revision away
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And I run `revisor install widgets -n operators --version 1.0.0 --approval Manual`
    And I run `revisor upgrade widgets --version ""`
    When I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: other}
      spec: {source: {type: Image, image: {ref: "${REGISTRY}/absent:latest"}}}
      """
    Then "widgets" reports Progressing True/Retrying with 'waiting for catalog "other"'
    When I run `revisor approve widgets --revision 2`
    Then "widgets" still runs version "1.0.0"
    When I run `kubectl delete clustercatalog other`
    Then "widgets" runs version "2.0.0"
    And "widgets" still has 2 revisions

  Scenario: A service account needs no new right for a rollback to what an earlier release installed
    Given the bundle "widgets:1.0.0" with 'spec: {installModes: [{type: SingleNamespace, supported: true}], install: {spec: {permissions: [{serviceAccountName: widgets-operator, rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}]}]}}}' in its CSV
    And the bundle "widgets:1.1.0" with 'spec: {installModes: [{type: SingleNamespace, supported: true}], install: {spec: {permissions: [{serviceAccountName: widgets-operator, rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}]}]}}}' in its CSV
    And the release c6f2799 is running
    And I run `echo 'watchNamespace: default' | revisor rbac ${REGISTRY}/widgets:1.0.0 -n operators --config - | kubectl apply -f -`
    And "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: widgets-installer}
      config: {configType: Inline, inline: {watchNamespace: default}}
      """
    And I upgrade Revisor
    And I run `echo 'watchNamespace: default' | revisor rbac ${REGISTRY}/widgets:1.1.0 -n operators --config - | kubectl apply -f -`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"
    And `kubectl -n operators get roles -o name` does not show "widgets.v1.0.0-wid"
