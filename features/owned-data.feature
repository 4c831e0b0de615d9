@guard @owned-data
Feature: The garbage collector takes no data unseen

  Background:
    Given the bundle "widgets:1.0.0"
    And I apply:
      """
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: reports.other.example.com}
      spec:
        group: other.example.com
        scope: Namespaced
        names: {plural: reports, kind: Report}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      """
    And the CRD "reports.other.example.com" has {.status.conditions[?(@.type=="Established")].status} = "True"

  Scenario: An uninstall spares an object of someone else's CRD, and names the claim that goes with a custom resource
    Given the controller is running
    And "widgets:1.0.0" is installed
    And a user stores the Widget "db" with color: red
    And I note {.metadata.uid} of the Deployment "widgets-operator" as DEPLOYMENT
    And I note {.metadata.uid} of the Widget "db" as WIDGET
    And I apply:
      """
      apiVersion: other.example.com/v1
      kind: Report
      metadata:
        name: theirs
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: widgets-operator, uid: ${DEPLOYMENT}}]
      ---
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
        ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: db, uid: ${WIDGET}}]
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      """
    When I run `revisor uninstall widgets --crds Delete --dry-run`
    Then the output contains "- PersistentVolumeClaim operators/state: it is deleted along with Widget db"
    When I run `revisor uninstall widgets --crds Delete --yes`
    Then the output contains "Kept Report operators/theirs"
    And `kubectl -n operators get deployments,replicasets,pods -o name` prints ""
    And `kubectl -n operators get reports -o jsonpath={..name}` prints "theirs"

  Scenario: A ReplicaSet that may own what cannot be listed loses only its pods, and holds up no replacement
    Given the bundle "widgets:2.0.0" with another selector and the Recreate strategy
    And the controller is running
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators get replicasets -o jsonpath={.items[0].metadata.name}`
    And I note the output as SET
    And I run `kubectl patch crd reports.other.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/served","value":false}]'`
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And `kubectl -n operators get pods -o name` does not show "${SET}"
    And `kubectl -n operators get replicaset ${SET} -o jsonpath={.spec.replicas}{.metadata.deletionTimestamp}` prints "0"

  @exhaustive
  Scenario: An extension that is deleted before it has moved in from OLMv1 leaves its claim, and no pod
    Given OLMv1 has installed "widgets:1.0.0" as a Helm release, within the range ">=1.0.0"
    And I note {.metadata.uid} of the Deployment "widgets-operator" as DEPLOYMENT
    And `kubectl -n operators get pods -o name` shows "widgets-operator"
    And I apply:
      """
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: widgets-operator, uid: ${DEPLOYMENT}}]
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      """
    And I run `kubectl delete clusterextension widgets --wait=false`
    When the controller starts
    Then "widgets" is gone
    And `kubectl -n operators get deployments,replicasets,pods -o name` prints ""
    And the PersistentVolumeClaim "state" has {.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp} = "state"
