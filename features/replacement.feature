@hub @replacement
Feature: An object that holds no data is replaced when a field changes that cannot

  Scenario: A Deployment gets another selector as diff says, with no gap in service, and what it owned stays
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with another selector
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      """
    And I note {.metadata.uid} of the Deployment "widgets-operator" as UID
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: state
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: widgets-operator, uid: ${UID}}]
      """
    And I watch the pods
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor diff widgets -o json`
    Then the output contains '"action": "replaced"'
    When I run `revisor approve widgets --wait`
    Then the Deployment "widgets-operator" has {.spec.selector.matchLabels.component} = "manager"
    And `kubectl -n operators get replicasets -o jsonpath={..env[0].value}` prints "2.0.0"
    And there has always been a ready pod
    And the ConfigMap "state" has {.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp} = "state"

  @exhaustive
  Scenario: The old pods serve while the new ones fail, and a rollback takes them back
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with another selector and an unpullable image
    And the controller is running
    And "widgets:1.0.0" is installed
    And I note the pods of "widgets"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "ImagePullBackOff"
    And "widgets" reports Available True
    And the noted pods of "widgets" still run
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"
    And `kubectl -n operators get pods -o jsonpath={.items[*].spec..env[0].value}` prints "1.0.0"
    And the noted pods of "widgets" still run

  Scenario: An uninstall in the middle of a replacement leaves no pod
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with another selector and an unpullable image
    And the controller is running
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/RollingOut with "ImagePullBackOff"
    And I uninstall "widgets"
    Then "widgets" is gone
    And `kubectl -n operators get replicasets,pods -o name` prints ""

  @slow
  Scenario: A replacement survives a kill after each of its writes
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reads}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: widgets-operator, namespace: operators}]}'
    And the bundle "widgets:2.0.0" with another selector and the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reads}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: widgets-operator, namespace: operators}]}'
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And I watch the pods
    When the controller is killed after each of its writes
    And I upgrade "widgets" to "2.0.0"
    Then the cluster settles
    And there have been at least 8 faults
    And "widgets" runs version "2.0.0"
    And the ClusterRoleBinding "reads" has {.roleRef.name} = "edit"
    And `kubectl -n operators get replicasets -o jsonpath={..env[0].value}` prints "2.0.0"
    And there has always been a ready pod

  Scenario: A binding, a Service, a Secret, an immutable ConfigMap and a PriorityClass are replaced, and keep their labels
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: thing}, roleRef: {kind: ClusterRole, name: view}}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: thing}, spec: {ports: [{port: 1}]}}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: thing}, stringData: {a: b}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: thing}, immutable: true, data: {a: b}}
      ---
      {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: thing}, value: 1}
      """
    And the bundle "widgets:2.0.0" with these manifests:
      """
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: thing}, roleRef: {kind: ClusterRole, name: edit}}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: thing}, spec: {clusterIP: None, ports: [{port: 1}]}}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: thing}, type: example.com/mine, stringData: {a: b}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: thing}, immutable: true, data: {a: c}}
      ---
      {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: thing}, value: 2}
      """
    And the controller is running
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators label clusterrolebinding/thing service/thing secret/thing configmap/thing priorityclass/thing mine=1`
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then the ClusterRoleBinding "thing" has {.roleRef.name} = "edit"
    And the Service "thing" has {.spec.clusterIP} = "None"
    And the Secret "thing" has {.type} = "example.com/mine"
    And the ConfigMap "thing" has {.data.a} = "c"
    And the PriorityClass "thing" has {.value} = "2"
    And `(revisor diff widgets 1 2 -o json || true) | grep -c '"action": "replaced"'` prints "5"
    When I run `revisor rollback widgets`
    Then `kubectl -n operators get clusterrolebinding/thing service/thing secret/thing configmap/thing priorityclass/thing -o jsonpath={..labels.mine}` prints "1 1 1 1 1"

  Scenario: Others' fields hold a replacement back, and their annotations are carried over
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with another selector
    And the controller is running
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators set env deployment/widgets-operator EXTRA=1 && kubectl -n operators annotate deployment widgets-operator mine=1`
    And I run `kubectl -n operators rollout restart deployment/widgets-operator`
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "env[EXTRA]; put that in spec.config"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: EXTRA, value: "1"}]}
      """
    Then "widgets" runs version "2.0.0"
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: EXTRA, value: "2"}]}
      """
    Then every container of "widgets" has:
      | EXTRA | 2 |
    And the Deployment "widgets-operator" has {.metadata.annotations.mine} = "1"

  Scenario: A Secret in which others have stored a value is not replaced
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: keys}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: keys}, type: example.com/keys}'
    And the controller is running
    And "widgets:1.0.0" is installed
    And I patch the Secret "keys":
      """
      stringData: {master: key}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "Secret operators/keys", "others have stored master in it" and "delet"
    And "widgets" still runs version "1.0.0"
    And the Secret "keys" has {.data.master} = "a2V5"
    When I run `revisor pause widgets && kubectl -n operators delete secret keys`
    And I run `kubectl -n operators create secret generic keys --type example.com/keys --from-literal master=key`
    And I resume "widgets"
    Then "widgets" runs version "2.0.0"
    And the Secret "keys" has {.data.master} = "a2V5"

  Scenario: A CRD is replaced only while it has no objects
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with 'spec: {scope: Cluster}' in its CRD
    And the controller is running
    And "widgets:1.0.0" is installed
    And a user stores the Widget "precious" with color: red
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "widgets.example.com" and "scope"
    And the Widget "precious" keeps color: red at its next write
    When I delete the Widget "precious"
    Then "widgets" runs version "2.0.0"
    And the CRD "widgets.example.com" has {.spec.scope} = "Cluster"
