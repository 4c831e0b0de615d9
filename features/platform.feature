@hub @platform
Feature: What a bundle expects of the cluster, and of OLMv0

  Background:
    Given the controller is running

  Scenario: A bundle waits for the APIs that it calls native, and one for a later Kubernetes is refused
    Given the bundle "widgets:1.0.0" with 'spec: {nativeAPIs: [{group: roads.example.com, version: v1, kind: Route}]}' in its CSV
    And the bundle "widgets:2.0.0" with 'spec: {minKubeVersion: 1.99.0}' in its CSV
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "needs Route in roads.example.com/v1"
    When a stand-in CRD for the namespaced kind "Route" of "roads.example.com/v1"
    Then "widgets" runs version "1.0.0"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "needs Kubernetes 1.99.0" and "the cluster runs v1."
    And "widgets" still runs version "1.0.0"

  Scenario: A bundle for an earlier OpenShift installs, with a warning
    Given a stand-in CRD for the cluster-scoped kind "ClusterVersion" of "config.openshift.io/v1"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: ClusterVersion
      metadata: {name: version}
      """
    And I run `kubectl patch clusterversion version --subresource status --type merge -p '{"status": {"desired": {"version": "4.18.3"}}}'`
    And the bundle "widgets:1.0.0" with 'metadata: {annotations: {olm.properties: "[{\"type\": \"olm.maxOpenShiftVersion\", \"value\": 4.10}]"}}' in its CSV
    When "widgets:1.0.0" is installed
    Then "widgets" warns of "supports OpenShift up to 4.10" and "4.18.3"

  Scenario: A bundle that expects its suggested namespace says so, and goes there when asked
    Given the bundle "widgets:1.0.0" with 'metadata: {annotations: {operatorframework.io/suggested-namespace: home}}' in its CSV and the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reads}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: widgets-operator, namespace: home}]}'
    When "widgets:1.0.0" is installed
    Then "widgets" warns of 'ClusterRoleBinding reads refers to the namespace "home"' and "--suggested-namespace"
    When I run `revisor uninstall widgets --yes`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 --name widgets --suggested-namespace`
    Then the Deployment "home/widgets-operator" exists
    And "widgets" warns of nothing

  Scenario: An operator watches its own namespace by default, and several when asked
    Given the bundle "widgets:1.0.0" with 'spec: {installModes: [{type: OwnNamespace, supported: true}, {type: MultiNamespace, supported: true}], install: {spec: {permissions: [{serviceAccountName: widgets-operator, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}]}}}' in its CSV
    And the namespace "a"
    And the namespace "b"
    When "widgets:1.0.0" is installed
    Then the Deployment "widgets-operator" has {.spec.template.metadata.annotations.olm\.targetNamespaces} = "operators"
    When I run `revisor upgrade widgets --watch-namespace b,a`
    Then the Deployment "widgets-operator" has {.spec.template.metadata.annotations.olm\.targetNamespaces} = "a,b"
    And `kubectl auth can-i get pods -n a --as system:serviceaccount:operators:widgets-operator` prints "yes"
    And `kubectl auth can-i get pods -n b --as system:serviceaccount:operators:widgets-operator` prints "yes"
    And `kubectl auth can-i get pods -n default --as system:serviceaccount:operators:widgets-operator || true` prints "no"

  Scenario: An object of the bundle's own kind Secret is no core Secret, and user roles let a namespace's editors use the operator
    Given the bundle "widgets:1.0.0" with the CRD "secrets" and the manifest '{apiVersion: example.com/v1, kind: Secret, metadata: {name: sample}}'
    And I run `kubectl -n operators create rolebinding editor --clusterrole edit --user editor`
    And "widgets:1.0.0" is installed
    Then "widgets" warns of "Secret sample"
    And `kubectl -n operators get secrets,secrets.example.com -o name` prints ""
    And I note the pods of "widgets"
    And `kubectl auth can-i create widgets.example.com -n operators --as editor || true` prints "no"
    When I change the spec of "widgets":
      """
      install: {userRoles: true}
      """
    Then `kubectl auth can-i create widgets.example.com -n operators --as editor` prints "yes"
    And the noted pods of "widgets" still run
    When I uninstall "widgets"
    Then the ClusterRole "widgets.example.com-v1-edit" is gone

  @slow
  Scenario: An operator holds its own upgrade through its OperatorCondition, which the rights that rbac prints cover
    Given a stand-in CRD for the namespaced kind "OperatorCondition" of "operators.coreos.com/v2"
    And the bundles "widgets:1.0.0" and "widgets:2.0.0" with the variable "OPERATOR_CONDITION_NAME=unknown"
    And I run `for v in 1 2; do revisor rbac widgets-$v.0.0 -n operators; done | kubectl apply -f -`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer`
    And every container of "widgets" has:
      | OPERATOR_CONDITION_NAME | widgets.v1.0.0 |
    When I run `kubectl -n operators --as system:serviceaccount:operators:widgets-operator patch operatorcondition widgets.v1.0.0 --type merge -p '{"spec": {"conditions": [{"type": "Upgradeable", "status": "False", "reason": "Migrating", "message": "half way"}]}}'`
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" reports UpgradeAvailable True/OperatorConditionNotUpgradeable with "Migrating: half way"
    And "widgets" still runs version "1.0.0"
    When I patch the OperatorCondition "widgets.v1.0.0":
      """
      spec: {overrides: [{type: Upgradeable, status: "True"}]}
      """
    Then "widgets" runs version "2.0.0"
    And the OperatorCondition "widgets.v1.0.0" is gone

  Scenario: The catalog's name and version for a bundle count, not its CSV's
    Given the bundle "widgets:1.0.0" with '{metadata: {name: other}, spec: {version: 0.0.0}}' in its CSV
    And the bundle "widgets:2.0.0"
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    When I ask for the package "widgets" at version "1.0.0"
    Then the ClusterExtension "widgets" has {.status.install.bundle.name} {.status.install.bundle.version} = "widgets.v1.0.0 1.0.0"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
