@real-operators
Feature: Real catalogs, and operators that were written for OLMv0

  Scenario: An edge to a lower version is an upgrade, and going back is a rollback
    Given the bundles "widgets:2.4.0" and "widgets:2.4.0-op.1"
    And the controller is running
    And the catalog "main":
      | bundle             | replaces | channel |
      | widgets:2.4.0      |          | Stable  |
      | widgets:2.4.0-op.1 | 2.4.0    | Stable  |
    And I run `revisor install widgets -n operators --channel Stable --version 2.4.0`
    And "widgets" reports UpgradeAvailable True/OutsideVersionRange with "2.4.0-op.1"
    When I run `revisor upgrade widgets --version ""`
    Then "widgets" runs version "2.4.0-op.1"
    And "widgets" reports UpgradeAvailable False/UpToDate
    When I run `revisor rollback widgets`
    Then "widgets" runs version "2.4.0"
    And `kubectl get revisions` shows "upgrade 2.4.0 → 2.4.0-op.1" and "rollback 2.4.0-op.1 → 2.4.0"

  Scenario: An operator that an earlier release installed gets its permissions in its own namespace, and keeps its pods
    Given the bundle "widgets:1.0.0" with 'spec: {installModes: [{type: SingleNamespace, supported: true}], install: {spec: {permissions: [{serviceAccountName: widgets-operator, rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}]}]}}}' in its CSV
    And the release c6f2799 is running
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {watchNamespace: default}}
      """
    And `kubectl -n operators get roles -o name` prints ""
    And I note the pods of "widgets"
    When I upgrade Revisor
    Then `kubectl auth can-i create leases -n operators --as system:serviceaccount:operators:widgets-operator` prints "yes"
    And "widgets" reports Progressing True/Succeeded
    And "widgets" still has 2 revisions
    And the noted pods of "widgets" still run

  Scenario: Under a service account, it gets them once that has the rights, and a new proxy does not wait
    Given the bundle "widgets:1.0.0" with 'spec: {installModes: [{type: SingleNamespace, supported: true}], install: {spec: {permissions: [{serviceAccountName: widgets-operator, rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}]}]}}}' in its CSV
    And the release c6f2799 is running
    And I run `echo 'watchNamespace: default' | revisor rbac ${REGISTRY}/widgets:1.0.0 -n operators --config - | kubectl apply -f -`
    And "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: widgets-installer}
      config: {configType: Inline, inline: {watchNamespace: default}}
      """
    When I upgrade Revisor with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And "widgets" warns of "lacks its permissions in its own namespace" and "olmv0.permissions: true"
    And `kubectl auth can-i create leases -n operators --as system:serviceaccount:operators:widgets-operator || true` prints "no"
    When I run `echo '{watchNamespace: default, olmv0: {permissions: true}}' | revisor rbac ${REGISTRY}/widgets:1.0.0 -n operators --config - | kubectl apply -f -`
    And I set the config of "widgets" to:
      """
      {watchNamespace: default, olmv0: {permissions: true}}
      """
    Then `kubectl auth can-i create leases -n operators --as system:serviceaccount:operators:widgets-operator` prints "yes"
    And "widgets" warns of nothing

  Scenario: An extension says when the next minor version of OpenShift is one too far
    Given I run `kubectl create namespace monitoring && kubectl create serviceaccount -n monitoring prometheus-k8s && sed '/^apiVersion: monitoring/,$d' ${CHECKOUT}/config/monitoring/scrape.yaml | kubectl apply -f -`
    And a serving certificate in the folder "tls"
    And the controller is running with "--metrics-secure --metrics-cert-dir=${DIR}/tls"
    And a stand-in CRD for the cluster-scoped kind "ClusterVersion" of "config.openshift.io/v1"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: ClusterVersion
      metadata: {name: version}
      """
    And I run `kubectl patch clusterversion version --subresource status --type merge -p '{"status": {"desired": {"version": "4.19.3"}}}'`
    And the bundle "widgets:1.0.0" with 'metadata: {annotations: {olm.properties: "[{\"type\": \"olm.maxOpenShiftVersion\", \"value\": 4.20}]"}}' in its CSV
    When "widgets:1.0.0" is installed
    Then "widgets" reports IncompatibleWithNextOpenShift False/AsExpected
    When I run `kubectl patch clusterversion version --subresource status --type merge -p '{"status": {"desired": {"version": "4.20.0"}}}'`
    Then "widgets" reports IncompatibleWithNextOpenShift True/MaxOpenShiftVersion with "up to 4.20"
    And `revisor status widgets` shows "upgrade the operator before the cluster"
    And a scrape as "monitoring/prometheus-k8s" shows:
      """
      revisor_extension_condition{extension="widgets",reason="MaxOpenShiftVersion",status="True",type="IncompatibleWithNextOpenShift"} 1
      revisor_extension_max_openshift_version{extension="widgets",version="4.20"} 1
      """
