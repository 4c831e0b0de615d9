@bundles
Feature: Any bundle installs on a plain cluster

  @real @exhaustive
  Scenario: Real operators install, and upgrade through their versions
    Given the controller is running
    Then these real operators are Available at each version in turn:
      | package                    | versions                          | config                              |
      | argocd-operator            | 0.16.0 0.17.0 0.18.0              |                                     |
      | authorino-operator         | 0.22.0 0.23.0 0.23.1              |                                     |
      | dns-operator               | 0.15.0 0.16.0                     |                                     |
      | kuadrant-operator          | 1.3.1 1.4.0 1.4.1                 |                                     |
      | lightspeed-operator        | 1.1.2 1.1.3                       | watchNamespace: lightspeed-operator |
      | limitador-operator         | 0.16.0 0.17.0 0.17.1              |                                     |
      | metallb-operator           | 0.14.2                            |                                     |
      | netobserv-operator         | 1.11.0-community 1.11.1-community |                                     |
      | opentelemetry-operator     | 0.157.0 0.158.0                   |                                     |
      | sailoperator               | 1.30.0                            |                                     |
      | security-profiles-operator | 0.10.1 1.0.0                      |                                     |
      | serverless-operator        | 1.37.2                            |                                     |
    And "metallb-operator" warns of "Secret metallb-webhook-cert is defined twice"
    And "security-profiles-operator" warns of "is not declared in the CSV"

  @large @exhaustive
  Scenario: Five CRDs of 850 kB install, upgrade and roll back
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with 5 CRDs of 850 kB
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {historyLimit: 1}
      """
    And I run `kubectl get crd large5s.example.com -o jsonpath='{..description}' | cksum`
    And I note the output as SCHEMA
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And `kubectl get crd large5s.example.com -o jsonpath='{..description}' | cksum` does not show "${SCHEMA}"
    When I run `revisor rollback widgets`
    Then `kubectl get crd large5s.example.com -o jsonpath='{..description}' | cksum` prints "${SCHEMA}"

  @large @slow
  Scenario: CRDs that together pass etcd's limit on an object install, come back by a rollback, and leave nothing in the store
    Given the bundle "widgets:1.0.0" with 2 CRDs of 850 kB
    And the bundles "widgets:2.0.0" and "widgets:3.0.0"
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {historyLimit: 1}
      """
    And I run `kubectl get crd large2s.example.com -o jsonpath='{..description}' | cksum`
    And I note the output as SCHEMA
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then the CRD "large1s.example.com" and "large2s.example.com" are gone
    When I run `revisor rollback widgets`
    Then `kubectl get crd large2s.example.com -o jsonpath='{..description}' | cksum` prints "${SCHEMA}"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 --unpin && revisor upgrade widgets ${REGISTRY}/widgets:3.0.0`
    Then "widgets" has 2 revisions
    And `test $(kubectl get secrets -n revisor-system -o json | wc -c) -lt 50000 && echo small` prints "small"

  @optional
  Scenario: An optional kind is skipped until the cluster serves it
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {name: widgets}
      spec: {endpoints: [{port: metrics}]}
      """
    And the controller is running
    When "widgets:1.0.0" is installed with:
      """
      namespace: made-for-widgets
      install: {createNamespace: true}
      """
    Then "widgets" warns of "ServiceMonitor made-for-widgets/widgets is skipped until the cluster serves monitoring.coreos.com/v1"
    When I apply:
      """
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: servicemonitors.monitoring.coreos.com}
      spec:
        group: monitoring.coreos.com
        scope: Namespaced
        names: {plural: servicemonitors, kind: ServiceMonitor}
        versions:
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
      """
    Then the ServiceMonitor "made-for-widgets/widgets" exists
    And `kubectl get clusterextension widgets -o jsonpath='{.status.warnings}'` does not show "skipped"
    When I delete the CRD "servicemonitors.monitoring.coreos.com"
    Then "widgets" warns of "ServiceMonitor made-for-widgets/widgets is skipped"
    And "widgets" reports Degraded False
    And "widgets" still has 1 revision
    When I uninstall "widgets"
    Then "widgets" is gone
    And the Namespace "made-for-widgets" exists

  @neighbours
  Scenario: A Service that also selects another extension's pods is reported
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      apiVersion: v1
      kind: Service
      metadata: {name: metrics}
      spec: {selector: {app: gadgets-operator}, ports: [{port: 8443}]}
      """
    And the bundle "gadgets:1.0.0"
    And the controller is running
    When "widgets:1.0.0" is installed
    And "gadgets:1.0.0" is installed
    Then "widgets" warns of "Service operators/metrics also selects the pods of Deployment operators/gadgets-operator" and 'extension "gadgets"'

  @render
  Scenario: A folder and its pushed image render alike, also through kubectl
    Given the bundle "widgets:1.0.0" with the install mode SingleNamespace
    And the file "config.yaml":
      """
      watchNamespace: apps
      deploymentConfig:
        nodeSelectors: {disk: ssd}
      """
    When I try `revisor render widgets-1.0.0 --namespace ops`
    Then it fails with "watchNamespace: required" and 'set it to a namespace other than "ops"'
    When I try `revisor render widgets-1.0.0 --namespace ops --config config.yaml`
    Then it fails with 'config.yaml:3: deploymentConfig.nodeSelectors: unknown field; did you mean "nodeSelector"?'
    When I run `sed -i s/nodeSelectors/nodeSelector/ config.yaml && revisor render widgets-1.0.0 -n ops --config config.yaml | tee folder.yaml`
    Then the output contains "disk: ssd" and "olm.targetNamespaces: apps"
    When I run `revisor push widgets-1.0.0 ${REGISTRY}/mine:1`
    And I note the output as PINNED
    And I run `ln -s "$(command -v revisor)" kubectl-revisor && PATH=$PWD:$PATH kubectl revisor render ${PINNED} -n ops --config - < config.yaml | diff folder.yaml -`
    And I try `revisor render widgets-1.0.1`
    Then it fails with "no such file or directory"
    When I try `rm widgets-1.0.0/metadata/annotations.yaml && revisor push widgets-1.0.0 ${REGISTRY}/mine:2`
    Then it fails with "metadata/annotations.yaml: the file is missing" and "nothing was pushed"
