@changes @storage-migration
Feature: Storage migration
  An upgrade that removes a stored version first has every object rewritten.
  Widgets 1.0.0 has only v1, 1.1.0 adds v2, 1.2.0 stores v2, and 1.3.0 removes v1.
  An object that is still stored at v1 cannot be read under 1.3.0.

  Scenario: Objects are converted by the old webhook, and only the old version's managers are forgotten
    Given the controller is running
    And releases of widgets that retire v1, with a conversion webhook
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "alone" at v1 with "color: red"
    And "flux" applies the Widget "shared" at v1 with "color: blue"
    And "scaler" applies the Widget "shared" at v2 with "size: 3"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    When I run `kubectl get clusterextension widgets -o yaml | sed s/widgets:1.2.0/widgets:1.3.0/ | revisor plan -f - || true`
    Then the output contains "a storage migration comes first", "risk: removes v1" and "still written by flux (2 objects)"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.3.0`
    Then the CRD "widgets.example.com" has {.spec.versions[*].name}, {.status.storedVersions[*]} = "v2, v2"
    And `kubectl get widgets.v2.example.com -n operators -o jsonpath='{..spec.color} {..spec.size}'` prints "RED BLUE 3"
    And `kubectl get widgets.v2.example.com/shared -n operators -o jsonpath='{..manager} {..fieldsV1}' --show-managed-fields | tr -d '"'` prints "scaler {f:spec:{f:size:{}}}"
    And "argo" applies the Widget "alone" at v2 with "color: GREEN"

  Scenario Outline: A rewrite that would lose a field is refused, until the object is written
    Given the controller is running
    And releases of widgets that retire v1<how>
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "plain" at v1 with "size: 1"
    And "flux" applies the Widget "old" at v1 with "size: 2, legacy: precious"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0 --crd-safety None`
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:1.3.0`
    Then it fails with "Widget operators/old would lose spec.legacy on the way to v2" and "kubectl annotate"
    And the output lacks "operators/plain" or "precious"
    And `revisor diff widgets || true` shows "blocked:" and "operators/old would lose"
    And `kubectl get widgets.v1.example.com/old -n operators -o jsonpath={.spec.legacy}` prints "precious"
    When I run `kubectl annotate widgets.example.com old -n operators migrated=true`
    Then "widgets" runs version "1.3.0"
    And `kubectl get widgets.v2.example.com -n operators -o jsonpath={..spec.size}` prints "2 1"

    Examples:
      | how                         |
      |                             |

    @exhaustive
    Examples:
      | how                         |
      | , with a conversion webhook |

  @exhaustive
  Scenario: A field at a version that is not served holds the upgrade, until it is given up by hand
    Given the controller is running
    And releases of widgets that retire v1, and stop serving it first
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "plain" at v1 with "size: 1"
    And "flux" applies the Widget "old" at v1 with "size: 2, legacy: precious"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0 --crd-safety None`
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:1.3.0`
    Then it fails with "Widget operators/old may lose spec.legacy on the way to v2"
    And the output lacks "operators/plain"
    When I run `kubectl get clusterextension widgets -o jsonpath='{.status.conditions[?(@.type=="Progressing")].message}' | sed 's/.*by hand: //' | sh`
    Then "widgets" runs version "1.3.0"
    And "flux" applies the Widget "old" at v2 with "size: 4"

  @exhaustive
  Scenario: The object that a webhook or a policy refuses is named, and nothing else of the upgrade is written
    Given the controller is running
    And releases of widgets that retire v1, with a conversion webhook
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "fine" at v1 with "color: red"
    And "flux" applies the Widget "odd" at v1 with "color: cursed"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    And I start counting requests
    When I upgrade "widgets" to "1.3.0"
    Then "widgets" reports Progressing True/Retrying with "Widget operators/odd cannot be rewritten" and "conversion webhook"
    When an admission policy refuses to rewrite the Widget "fine"
    And the conversion webhook is mended
    Then "widgets" reports Progressing True/Retrying with "Widget operators/fine cannot be rewritten" and "refused for the test"
    And the controller has written no "deployments" or "customresourcedefinitions"
    When the API server accepts them again
    Then "widgets" runs version "1.3.0"

  Scenario: An upgrade that removes the version being stored is refused, and the patch that it prints cures that
    Given the controller is running
    And releases of widgets that retire v1
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "mine" at v1 with "size: 7"
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:1.3.0`
    Then it fails with "stored version v1 is removed" and "Revisor never changes the storage version"
    When I run `kubectl get clusterextension widgets -o jsonpath='{.status.conditions[?(@.type=="Progressing")].message}' | sed 's/.*without it: \(.*\)/patches: [\1]/' > cure.yaml`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0 --config cure.yaml`
    And I change the spec of "widgets":
      """
      {config: null, source: {image: {ref: "${REGISTRY}/widgets:1.3.0"}}}
      """
    Then "widgets" runs version "1.3.0"
    And `kubectl get widgets.v2.example.com -n operators -o jsonpath={..spec.size}` prints "7"

  Scenario: Nothing is rewritten before approval, under Never, or while another check fails
    Given the controller is running
    And releases of widgets that retire v1
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "mine" at v1 with "size: 7"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    And I start counting requests
    When I change the spec of "widgets":
      """
      {install: {storageMigration: Never}, rollout: {approval: IfRisky}, source: {image: {ref: "${REGISTRY}/widgets:1.3.0"}}}
      """
    Then the ClusterExtension "widgets" has {.status.risks[*].kind}: {.status.risks[*].message} = "APIRemoved: removes v1 from the API of widgets.example.com; it is still written by flux (1 object)"
    When I try `revisor approve widgets`
    Then "widgets" reports Progressing True/Retrying with "set spec.install.storageMigration: WhenNeeded"
    When I change the spec of "widgets":
      """
      {install: {storageMigration: WhenNeeded}, serviceAccount: {name: installer}}
      """
    Then "widgets" reports Progressing True/Retrying with "patch, watch on widgets.example.com (cluster-wide)" and "/status named widgets.example.com"
    And the controller has written no "widgets" or "customresourcedefinitions"
    When I run `for v in 2 3; do revisor rbac widgets-1.$v.0 -n operators --service-account installer; done | kubectl apply -f -`
    Then the CRD "widgets.example.com" has {.spec.versions[*].name}, {.status.storedVersions[*]} = "v2, v2"

  Scenario: A migration shows its progress, holds up no other extension, and goes on after a kill
    Given the controller reaches the API server through a faulty proxy
    And releases of widgets that retire v1
    And the bundle "gadgets:1.0.0"
    And "widgets:1.1.0" is installed
    And 40 plain Widgets
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    And the controller's writes to "widgets/plain-7" get no answer
    When I upgrade "widgets" to "1.3.0"
    Then "widgets" reports Progressing True/RollingOut with "39 of 40 objects rewritten at v2"
    And "gadgets:1.0.0" is installed
    When the controller is killed
    And the controller starts
    Then "widgets" runs version "1.3.0"
    And `kubectl get widgets.v2.example.com -n operators -o name | wc -l` prints "40"

  Scenario: Clients that write during a migration lose nothing, and leave no entry at the removed version
    Given the controller is running
    And releases of widgets that retire v1
    And "widgets:1.1.0" is installed
    And "flux" applies the Widget "busy" at v1 with "size: 7"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.2.0`
    And clients keep writing the Widget "busy" at v1 and v2
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.3.0`
    Then the Widget has kept the last write of each
    And `kubectl get widgets.v2.example.com/busy -n operators -o jsonpath={..manager} --show-managed-fields` shows "at-v2"
    And `kubectl get widgets.v2.example.com/busy -n operators -o yaml --show-managed-fields` does not show "example.com/v1"
