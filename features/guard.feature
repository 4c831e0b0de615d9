@guard
Feature: What others have stored outlives every change
  The decisions are tested as tables in applier/rollout/guard. These show that each route asks for them.

  Background:
    Given the controller is running

  @any-applier
  Scenario: A filled key stays when a later version ships a default, until it is removed
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: "", user: a}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: default, user: b}}'
    And "widgets:1.0.0" is installed
    And I patch the Secret "login":
      """
      stringData: {token: mine}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And "widgets" warns of "Secret operators/login" and "token"
    When the controller restarts
    And I patch the Secret "login":
      """
      stringData: {user: drift}
      """
    Then the Secret "login" has {.data.token} {.data.user} = "bWluZQ== Yg=="
    When I patch the Secret "login":
      """
      data: {token: null}
      """
    Then the Secret "login" has {.data.token} = "ZGVmYXVsdA=="

  Scenario: A filled Secret is released by a prune and by an uninstall, and adopted again
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: ""}}'
    And the bundle "widgets:2.0.0"
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators apply --server-side -f -` with:
      """
      apiVersion: v1
      kind: Secret
      metadata: {name: login}
      stringData: {token: mine}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" warns of "Secret operators/login is kept: others have stored token in it"
    When I run `revisor rollback widgets`
    And I run `revisor uninstall widgets`
    Then the output contains "Kept Secret operators/login"
    And the ConfigMap "widgets-settings" is gone
    When "widgets:1.0.0" is installed as "again"
    Then the Secret "login" has {.data.token} = "bWluZQ=="
    When I run `revisor uninstall again --crds Delete --yes`
    Then the Secret "login" is gone

  Scenario: diff says which stored values an upgrade will keep
    Given the bundle "widgets:1.0.0" with the ConfigMap "dropped" and the manifest '{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {url: default}}'
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      """
    And I run `kubectl -n operators patch configmap own dropped -p '{"data":{"url":"mine"}}'`
    When I upgrade "widgets" to "2.0.0"
    And "widgets" reports UpgradeAvailable True/AwaitingApproval
    And I try `revisor diff widgets`
    Then the output contains "ConfigMap operators/dropped is kept" and "ConfigMap operators/own: what others have stored under url"

  Scenario: Adoption keeps the keys and annotations that were there
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: "", url: default, user: a}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: default, url: other, user: b}}'
    And I run `kubectl -n operators create secret generic login --from-literal=token=mine --from-literal=url=mine --from-literal=user=a --from-literal=added=mine`
    And I run `kubectl -n operators apply -f -` with:
      """
      apiVersion: v1
      kind: ServiceAccount
      metadata: {name: widgets-operator, annotations: {cloud-role: mine}}
      """
    When "widgets:1.0.0" is installed with:
      """
      install: {collisionProtection: IfNoController}
      """
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the Secret "login" has {.data.token} {.data.url} {.data.added} {.data.user} = "bWluZQ== bWluZQ== bWluZQ== Yg=="
    And the ServiceAccount "widgets-operator" has {.metadata.annotations.cloud-role} = "mine"

  Scenario: A prune deletes by cascade only what Kubernetes made
    Given the bundle "widgets:1.0.0" with the CRD "gadgets" and the manifest '{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {selector: {a: b}, ports: [{port: 1}]}}'
    And the bundle "widgets:2.0.0" with the Deployment renamed to "renamed"
    And "widgets:1.0.0" is installed
    And I note {.metadata.uid} of the Deployment "widgets-operator" as DEPLOYMENT
    And I note {.metadata.uid} of the CRD "gadgets.example.com" as CRD
    And I note {.metadata.uid} of the Service "old" as SERVICE
    And I apply:
      """
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: widgets-operator, uid: ${DEPLOYMENT}}]
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      ---
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: state
        ownerReferences: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: gadgets.example.com, uid: ${CRD}}]
      ---
      apiVersion: discovery.k8s.io/v1
      kind: EndpointSlice
      metadata:
        name: old-slice
        ownerReferences: [{apiVersion: v1, kind: Service, name: old, uid: ${SERVICE}, controller: true}]
      addressType: IPv4
      """
    When I upgrade "widgets" to "2.0.0"
    Then the CRD "gadgets.example.com" is gone
    And `kubectl -n operators get deployments,replicasets,pods,endpointslices -o name` does not show "widgets-operator" or "old"
    And the PersistentVolumeClaim "state" has {.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp} = "state"
    And the ConfigMap "state" has {.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp} = "state"

  Scenario: An uninstall spares a claim that its objects own, and cleans up the rest by cascade
    Given the bundle "widgets:1.0.0"
    And "widgets:1.0.0" is installed
    And I note {.metadata.uid} of the Deployment "widgets-operator" as DEPLOYMENT
    And I note {.metadata.uid} of the ServiceAccount "widgets-operator" as ACCOUNT
    And I apply:
      """
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: between
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: widgets-operator, uid: ${DEPLOYMENT}}]
      ---
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: scratch
        ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: widgets-operator, uid: ${ACCOUNT}}]
      """
    And I note {.metadata.uid} of the ServiceAccount "between" as BETWEEN
    And I apply:
      """
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
        ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: between, uid: ${BETWEEN}}]
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      """
    When I run `revisor uninstall widgets`
    Then the output contains "Kept PersistentVolumeClaim operators/state"
    And the ServiceAccount "scratch" is gone
    And `kubectl -n operators get replicasets,pods -o name` prints ""
    And the ServiceAccount "between" has {.metadata.name}{.metadata.ownerReferences} = "between"
    And the PersistentVolumeClaim "state" has {.metadata.name}{.metadata.deletionTimestamp} = "state"

  @exhaustive
  Scenario: A custom resource that the operator's ReplicaSet owns through another object outlives an upgrade
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with the Deployment renamed to "renamed"
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators get replicasets -o jsonpath='name: {.items[0].metadata.name}, uid: {.items[0].metadata.uid}'`
    And I note the output as SET
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: between
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, ${SET}}]
      """
    And I note {.metadata.uid} of the ConfigMap "between" as BETWEEN
    And I apply:
      """
      apiVersion: example.com/v1
      kind: Widget
      metadata:
        name: precious
        ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: between, uid: ${BETWEEN}}]
      """
    When I upgrade "widgets" to "2.0.0"
    Then `kubectl -n operators get deployments,replicasets,pods -o name` does not show "widgets-operator"
    And the ConfigMap "between" has {.metadata.name}{.metadata.ownerReferences} = "between"
    And the Widget "precious" has {.metadata.name}{.metadata.deletionTimestamp} = "precious"

  @exhaustive
  Scenario: An edit made after an orphaned uninstall is from before the adoption
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {url: default}}'
    And "widgets:1.0.0" is installed
    And I run `revisor uninstall widgets --orphan`
    When I run `kubectl -n operators patch configmap own -p '{"data":{"url":"mine"}}'`
    And "widgets:1.0.0" is installed
    Then "widgets" warns of "ConfigMap operators/own" and "url"
    And the ConfigMap "own" has {.data.url} = "mine"

  Scenario Outline: A Service is not replaced by one that could not be created: <case>
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Service, metadata: {name: thing}, spec: {clusterIP: None, ports: [{port: 1}]}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Service, metadata: {name: thing}, spec: <spec>}'
    And "widgets:1.0.0" is installed
    And I note {.metadata.uid} of the Service "thing" as UID
    And I apply:
      """
      <obstacle>
      """
    And the <kind> "obstacle" has <ready>
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "Service operators/thing" and "<cause>"
    And "widgets" still runs version "1.0.0"
    And the Service "thing" has {.metadata.uid} = "${UID}"
    When I delete the <kind> "obstacle"
    Then "widgets" runs version "2.0.0"

    Examples:
      | case         | spec                                                  | cause             | kind          | ready                                           | obstacle                                                                                                                 |
      | a quota      | {type: LoadBalancer, ports: [{port: 1}]}              | exceeded quota    | ResourceQuota | {.status.used.services\.loadbalancers} = "0"    | {apiVersion: v1, kind: ResourceQuota, metadata: {name: obstacle}, spec: {hard: {services.loadbalancers: "0"}}}           |

    @exhaustive
    Examples:
      | case         | spec                                                  | cause             | kind          | ready                                           | obstacle                                                                                                                 |
      | a taken port | {type: NodePort, ports: [{port: 1, nodePort: 30011}]} | already allocated | Service       | {.spec.ports[0].nodePort} = "30011"             | {apiVersion: v1, kind: Service, metadata: {name: obstacle}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30011}]}} |

  Scenario: An object whose successor is refused after all is put back
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Service, metadata: {name: thing}, spec: {clusterIP: None, ports: [{port: 1}]}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Service, metadata: {name: thing}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30012}]}}'
    And "widgets:1.0.0" is installed
    And I patch the Service "thing":
      """
      metadata: {finalizers: [example.com/slow]}
      """
    When I upgrade "widgets" to "2.0.0"
    And `kubectl -n operators get service thing -o yaml` shows "deletionTimestamp"
    And I apply:
      """
      {apiVersion: v1, kind: Service, metadata: {name: obstacle}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30012}]}}
      """
    And I patch the Service "thing":
      """
      metadata: {finalizers: null}
      """
    Then "widgets" reports Progressing True with "already allocated"
    And the Service "thing" has {.spec.clusterIP}{.metadata.deletionTimestamp} = "None"
    When I delete the Service "obstacle"
    Then "widgets" runs version "2.0.0"
