@moving-in
Feature: Moving in, with nothing lost
  OLMv1 does not run here. What it leaves in a cluster is made by the steps.

  Background:
    Given the bundle "widgets:1.0.0" with the ConfigMap "old" and the variable "LEGACY=yes"
    And the bundle "widgets:2.0.0"
    And the catalog image "community":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And the file "catalog.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: community, finalizers: [olm.operatorframework.io/delete-server-cache]}
      spec: {source: {type: Image, image: {ref: "${REGISTRY}/community:latest"}}}
      """

  @any-group
  Scenario: From the Helm applier, without a registry
    Given the controller is running with "--applier=helm"
    And "widgets:1.0.0" is installed
    And a Widget is in use, and I note the operator as it runs
    And the registry is down
    And writes to "deployments" hang
    When the controller restarts
    And the controller is killed in such a write
    And the controller starts
    Then "widgets" has these revisions:
      | revision | state    | cause                  |
      | 2        | Archived | found running at 1.0.0 |
      | 3        | Active   | move in at 1.0.0       |
    And "widgets" runs version "1.0.0"
    And the release "widgets" has the versions ""
    And the Deployment "widgets-operator" has {.metadata.labels.app\.kubernetes\.io/managed-by} = ""
    And no pod has restarted

  Scenario: An extension that has revisions keeps them under the Helm applier
    Given the controller is running
    And "widgets:1.0.0" is installed
    When the controller restarts with "--applier=helm"
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And "widgets" has 2 revisions
    And the release "widgets" has the versions ""

  Scenario Outline: From OLMv1, which has recorded <record>
    Given OLMv1 has installed "widgets:1.0.0" as <record>, within the range "1.x"
    And I run `kubectl apply -f catalog.yaml`
    And a Widget is in use, and I note the operator as it runs
    And writes to "deployments" hang
    When the controller starts
    And the controller is killed in such a write
    Then the CRD "widgets.example.com" has {.metadata.ownerReferences} = ""
    When the controller starts
    Then "widgets" runs version "1.0.0"
    And the revision "<revision>" reports Succeeded True
    And the ClusterExtensionRevision "<revision>" has {.metadata.annotations.kubernetes\.io/change-cause} = "move in at 1.0.0"
    And the ClusterExtension "widgets" has {.metadata.finalizers[*]} = "olm.operatorframework.io/teardown"
    And `kubectl get revisions,clustercatalogs<also> -o jsonpath={..finalizers}` prints ""
    And `kubectl -n operators get deployments,configmaps,serviceaccounts,clusterroles,clusterrolebindings -o jsonpath={..ownerReferences}` prints ""
    And no pod has restarted

    Examples:
      | record         | revision  | also               |
      | an object set  | widgets-2 | ,clusterobjectsets |

    @exhaustive
    Examples:
      | record         | revision  | also               |
      | revisions      | widgets-3 |                    |
      | a Helm release | widgets-2 |                    |

  Scenario Outline: An upgrade drops what OLMv1 left, which had recorded <record>
    Given OLMv1 has installed "widgets:1.0.0" as <record>, within the range "1.x"
    And I run `kubectl apply -f catalog.yaml`
    And a Widget is in use, and I note the operator as it runs
    And the controller starts
    And "widgets" runs version "1.0.0"
    And the revision "<revision>" reports Succeeded True
    Then every write to "deployments", "customresourcedefinitions" and "clusterroles" was made as the ServiceAccount "installer"
    When I change the spec of "widgets":
      """
      source: {catalog: {version: 2.0.0}}
      rollout: {historyLimit: 0}
      """
    Then "widgets" runs version "2.0.0"
    And "widgets" has 2 revisions
    And every container of "widgets" has:
      | LEGACY | <unset> |
    And the Deployment "widgets-operator" has {.metadata.labels.set-by}{.metadata.annotations.olm\.operatorframework\.io/revision} = ""
    And the ConfigMap "old" and "left-behind" are gone
    And the Widget and the Deployment have kept their UIDs

    Examples:
      | record         | revision  | also               |
      | a Helm release | widgets-2 |                    |

    @exhaustive
    Examples:
      | record         | revision  | also               |
      | revisions      | widgets-3 |                    |

  Scenario: From OLMv1's CRDs, at the installed version though the catalog has a newer one
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" have validating, mutating and conversion webhooks
    And a stand-in CRD for the namespaced kind "Issuer" of "cert-manager.io/v1"
    And a stand-in CRD for the namespaced kind "Certificate" of "cert-manager.io/v1"
    And a stand-in CRD for the cluster-scoped kind "ClusterExtension" of "olm.operatorframework.io/v1"
    And a stand-in CRD for the cluster-scoped kind "ClusterExtensionRevision" of "olm.operatorframework.io/v1"
    And I run `kubectl label crd clusterextensions.olm.operatorframework.io clusterextensionrevisions.olm.operatorframework.io --overwrite app.kubernetes.io/part-of=olm`
    And OLMv1 has installed "widgets:1.0.0" as revisions, within the range ">=1.0.0" and with cert-manager
    And I run `kubectl apply -f catalog.yaml`
    And the controller refuses to start
    When I run `revisor manifests --image example.com/revisor:1 | kubectl apply --server-side --force-conflicts -f -`
    And the controller starts
    Then "widgets" runs version "2.0.0"
    And "widgets" has these revisions:
      | revision | version | cause                 |
      | 1        | 1.0.0   |                       |
      | 2        | 1.0.0   |                       |
      | 3        | 1.0.0   | move in at 1.0.0      |
      | 4        | 2.0.0   | upgrade 1.0.0 → 2.0.0 |
    And the ClusterExtension "widgets" has {.metadata.annotations.olm\.operatorframework\.io/cert-provider} = "cert-manager"

  @exhaustive
  Scenario: From OLMv1 with cert-manager, which keeps its certificate
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" have validating, mutating and conversion webhooks
    And a stand-in CRD for the namespaced kind "Issuer" of "cert-manager.io/v1"
    And a stand-in CRD for the namespaced kind "Certificate" of "cert-manager.io/v1"
    And OLMv1 has installed "widgets:1.0.0" as revisions, within the range ">=1.0.0" and with cert-manager
    And I run `kubectl apply -f catalog.yaml`
    And I note {.metadata.uid} of the Certificate "widgets-operator-service-cert" as CERTIFICATE
    And I note {.metadata.resourceVersion} of the Secret "widgets-operator-service-cert" as SECRET
    When the controller starts
    Then "widgets" runs version "2.0.0"
    And the Certificate "widgets-operator-service-cert" has {.metadata.uid} = "${CERTIFICATE}"
    And the Secret "widgets-operator-service-cert" has {.metadata.resourceVersion} = "${SECRET}"

  @exhaustive
  Scenario: From an early OLMv1 in the middle of an upgrade, with no catalog yet
    Given OLMv1 has installed "widgets:1.0.0" as revisions, within the range ">=1.0.0"
    And a Widget is in use, and I note the operator as it runs
    And an early OLMv1 has begun to roll out "widgets:2.0.0" as its third revision
    When the controller starts
    Then "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 1.0.0   | Archived |
      | 3        | 2.0.0   | Archived |
      | 4        | 2.0.0   | Active   |
    And "widgets" still runs version "2.0.0"
    And the Deployment "widgets-operator" has {.spec.template.metadata.annotations.olm\.operatorNamespace} = "operators"
    And the ConfigMap "old" is gone
    And the Widget and the Deployment have kept their UIDs

  Scenario: OLMv1's release is not found, and then its extension is deleted
    Given OLMv1 has installed "widgets:1.0.0" as a Helm release, within the range ">=1.0.0"
    And I run `kubectl apply -f catalog.yaml`
    And a Widget is in use, and I note the operator as it runs
    When the controller starts with "--olmv1-namespace=elsewhere"
    Then "widgets" reports Progressing True/Retrying with "widgets.v1.0.0", '"elsewhere"' and "--olmv1-namespace"
    And no pod has restarted
    And "widgets" still has 0 revisions
    When I run `kubectl -n operators patch configmap old -p '{"data":{"mine":"precious"}}'`
    And I uninstall "widgets"
    Then "widgets" is gone
    And the Deployment "widgets-operator" is gone
    And the ConfigMap "widgets-settings" is gone
    And the ConfigMap "old" has {.data.mine}{.metadata.ownerReferences} = "precious"
    And the CRD "widgets.example.com" exists
    And the Widget "precious" exists

  Scenario: From kubectl, and an upgrade drops what that left
    Given I run `revisor render widgets-1.0.0 --namespace operators | kubectl apply -f -`
    And I run `kubectl -n operators patch deployment widgets-operator -p '{"metadata":{"annotations":{"note":"mine"}}}'`
    And a Widget is in use, and I note the operator as it runs
    And the controller is running
    And I install "widgets:1.0.0"
    And "widgets" reports Progressing True/Retrying with "Deployment operators/widgets-operator already exists" and "IfNoController"
    And I change the spec of "widgets":
      """
      install: {collisionProtection: IfNoController}
      """
    And "widgets" runs version "1.0.0"
    And no pod has restarted
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And every container of "widgets" has:
      | LEGACY | <unset> |
    And the ConfigMap "old" is gone
    And the Deployment "widgets-operator" has {.metadata.annotations.note}{.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration} = "mine"
    And the Widget and the Deployment have kept their UIDs
