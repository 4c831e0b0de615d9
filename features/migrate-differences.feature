@migrate @migrate-differences
Feature: A move from OLMv0 breaks nothing unasked, and says what will be different

  Background:
    Given OLMv0 is running
    And the controller is running
    And the catalog image "community":
      | bundle        | requires       | replaces |
      | widgets:1.0.0 |                |          |
      | widgets:2.0.0 |                | 1.0.0    |
      | gadgets:1.0.0 |                |          |
      | apps:1.0.0    | widgets <2.0.0 |          |

  @slow
  Scenario: An operator that reads OLMv0's records, or is looked for in them, moves only once that is accepted
    Given the bundle "widgets:2.0.0" with 'metadata: {annotations: {olm.properties: "[{\"type\": \"olm.maxOpenShiftVersion\", \"value\": 4.16}]"}}' in its CSV
    And the bundle "gadgets:1.0.0" with the right to list OLMv0's subscriptions
    And OLMv0 has installed "widgets:2.0.0"
    And OLMv0 has installed "gadgets:1.0.0" in "shop"
    And OLMv0 keeps OpenShift from "4.17" for "widgets.v2.0.0"
    And I run `kubectl -n operators label subscription widgets app.kubernetes.io/instance=all`
    And I start counting requests
    When I try `revisor migrate --all`
    Then it fails with "the operator shop/gadgets.v1.0.0 may read its records (Subscription)", "[RecordsReadByOthers]", "--accept ReadsOLMRecords", "OpenShift beyond 4.16", "Argo CD" and "env[OPERATOR_CONDITION_NAME]"
    When I try `revisor migrate --all --dry-run -o yaml --accept RecordsReadByOthers || revisor migrate --all --accept OwnsAPIService`
    Then it fails with "code: ReadsOLMRecords", "state: Ready", "differences:" and "those are ReadsOLMRecords, RecordsReadByOthers"
    And my commands have written nothing
    When I run `revisor migrate --all --accept ReadsOLMRecords,RecordsReadByOthers`
    Then the output has these lines:
      """
      accepted: its rules name OLMv0's records (Subscription), ...
      Moving operators/widgets at 2.0.0
      """
    And OLMv0 keeps OpenShift from "4.17" for ""

  @slow
  Scenario: A dependency stays held while its dependent is away, and comes back without the InstallPlan that made it
    Given the bundles "widgets:1.0.0", "widgets:2.0.0" and "apps:1.0.0"
    And OLMv0 has installed "apps:1.0.0"
    And I watch over the operators
    When I run `revisor migrate apps`
    Then the output contains "package widgets <2.0.0" and "operators/widgets-stable-community-olm becomes Manual"
    And the Subscription "widgets-stable-community-olm" has {.status.state} = "UpgradePending"
    And OLMv0 has nothing more to do
    And the Subscription "widgets-stable-community-olm" has {.status.installedCSV} = "widgets.v1.0.0"
    When I run `revisor migrate --all && revisor migrate --all --undo`
    Then OLMv0 has nothing more to do
    And the Subscription "widgets-stable-community-olm" has {.spec.installPlanApproval} {.status.installedCSV} {.status.currentCSV} = "Automatic widgets.v1.0.0 widgets.v1.0.0"
    And `kubectl get installplans -A -o 'jsonpath={.items[?(@.spec.approved==false)].metadata.name}'` prints ""
    And no operator has lacked anything meanwhile

  @slow
  Scenario: An upgrade that OLMv0 offers for several operators during a move is withdrawn
    Given the bundles "widgets:1.0.0", "gadgets:1.0.0" and "apps:1.0.0"
    And OLMv0 has installed "apps:1.0.0"
    And OLMv0 has installed "gadgets:1.0.0"
    And OLMv0 stops
    And I run `revisor migrate apps && (revisor migrate widgets-stable-community-olm | grep -m1 "saved OLMv0's records" || true)`
    And I apply:
      """
      apiVersion: operators.coreos.com/v1alpha1
      kind: InstallPlan
      metadata: {name: both, namespace: operators}
      spec: {approval: Manual, approved: false, clusterServiceVersionNames: [widgets.v2.0.0, gadgets.v2.0.0]}
      """
    And I run `for s in widgets-stable-community-olm gadgets; do kubectl -n operators patch subscription $s --subresource=status --type=merge -p '{"status":{"currentCSV":"'${s%%-*}'.v2.0.0","installPlanRef":{"name":"both"}}}'; done`
    When I run `revisor migrate widgets-stable-community-olm`
    Then the output contains "Interrupted" and "has moved"
    And `kubectl -n operators get installplan both --ignore-not-found -o name` prints ""
    And the Subscription "gadgets" has {.status.currentCSV}{.status.installPlanRef} = "gadgets.v1.0.0"

  @slow
  Scenario: An operator whose Subscription does not name its CSV moves
    Given the bundle "gadgets:1.0.0"
    And OLMv0 has installed "gadgets:1.0.0"
    And I run `kubectl -n operators patch subscription gadgets --subresource=status --type=merge -p '{"status":{"installedCSV":null,"currentCSV":null}}'`
    And OLMv0 has nothing more to do
    And I watch over the operators
    When I run `revisor migrate gadgets`
    Then the output contains "its Subscription does not name the CSV gadgets.v1.0.0"
    And nothing of OLMv0's is left
