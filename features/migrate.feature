@migrate
Feature: Leaving OLMv0, and going back
  OLMv0 is a stand-in that acts as it does: test/olmv0. While I watch over the operators, every state of their
  rights, webhooks, conversion, Deployments and custom resources is judged.

  Background:
    Given OLMv0 is running
    And the controller is running
    And the catalog image "community":
      | bundle                            | requires        |
      | widgets:1.0.0                     |                 |
      | gadgets:1.0.0                     |                 |
      | apps:1.0.0                        | widgets >=1.0.0 |
      | metallb-operator:0.14.2           |                 |
      | opentelemetry-operator:0.158.0    |                 |
      | security-profiles-operator:0.10.1 |                 |

  @exhaustive
  Scenario: Orphaning the Subscription and the CSV by hand breaks an operator
    Given webhooks are served here for the bundle "widgets:1.0.0"
    And the bundle "gadgets:1.0.0" with rights in the namespaces that it watches and the install mode SingleNamespace
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      config: {env: [{name: LEVEL, value: debug}]}
      """
    And OLMv0 has installed "gadgets:1.0.0" in "shop" watching "apps"
    And I watch over the operators
    When I run `kubectl delete subscriptions --all -A --cascade=orphan`
    Then an operator has meanwhile lost "the variable LEVEL=debug"
    When I run `kubectl delete csv -l '!olm.copiedFrom' -A --cascade=orphan`
    Then an operator has meanwhile lost "the conversion of widgets", "the webhook validate.widgets", "on widgets.example.com (cluster-wide)" and "on configmaps (in namespace apps)"

  # Other scenarios move an operator with webhooks under the default group.
  @any-group @beside-olmv1
  Scenario: An operator with webhooks moves in and back, beside one that stays
    Given webhooks are served here for the bundle "widgets:1.0.0" with rights in the namespaces that it watches
    And the bundle "gadgets:1.0.0"
    And OLMv0 has installed "gadgets:1.0.0"
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      config: {env: [{name: LEVEL, value: debug}]}
      """
    And a client keeps creating "{apiVersion: example.com/v2, kind: Widget}"
    And I watch over the operators
    When I run `revisor migrate widgets -n operators`
    Then the output has these lines:
      """
      Moving operators/widgets at 1.0.0
      ✓ deleted the CSV widgets.v1.0.0
      widgets runs revision 1 (1.0.0).
      operators/widgets has moved, ...
      """
    And nothing of OLMv0's is left, but for "gadgets", which is untouched
    When I run `revisor migrate widgets -n operators --undo`
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile
    And each of its calls has passed the webhooks

  @exhaustive
  Scenario Outline: The real <bundle> moves in and back, with its admission and conversion webhooks
    Given webhooks are served here for the real bundle "<bundle>"
    And OLMv0 has installed "<bundle>"
    And a client keeps creating "<resource>"
    And I watch over the operators
    When I run `revisor migrate --all --accept ReadsOLMRecords`
    Then nothing of OLMv0's is left
    When I run `revisor migrate --all --undo`
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile
    And each of its calls has passed the webhooks

    Examples:
      | bundle                         | resource                                                                                              |
      | metallb-operator:0.14.2        | {apiVersion: metallb.io/v1beta1, kind: BGPPeer, spec: {myASN: 1, peerASN: 2, peerAddress: 192.0.2.1}} |
      | opentelemetry-operator:0.158.0 | {apiVersion: opentelemetry.io/v1alpha1, kind: OpenTelemetryCollector}                                 |

  @exhaustive
  Scenario Outline: A real operator in the mode <mode> moves in and back
    Given the real bundle "security-profiles-operator:0.10.1"
    And OLMv0 has installed "security-profiles-operator:0.10.1" watching "<targets>"
    And I apply:
      """
      {apiVersion: security-profiles-operator.x-k8s.io/v1alpha1, kind: ProfileBinding, metadata: {name: precious}, spec: {image: a, profileRef: {kind: SeccompProfile, name: b}}}
      """
    And I watch over the operators
    When I run `revisor migrate security-profiles-operator`
    Then nothing of OLMv0's is left
    And the Deployment "security-profiles-operator" has {.spec.template.metadata.annotations.olm\.targetNamespaces} = "<targets>"
    When I run `revisor migrate security-profiles-operator --undo`
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile

    Examples:
      | mode            | targets   |
      | OwnNamespace    | operators |
      | SingleNamespace | apps      |
      | MultiNamespace  | apps,shop |

  @slow
  Scenario: A move that is killed goes on where it was, and so does its undo
    Given webhooks are served here for the bundle "widgets:1.0.0" with rights in the namespaces that it watches
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      config: {env: [{name: LEVEL, value: debug}]}
      """
    And a client keeps creating "{apiVersion: example.com/v2, kind: Widget}"
    And I watch over the operators
    When I repeat `revisor migrate widgets`, killed again and again
    Then nothing of OLMv0's is left
    When I repeat `revisor migrate widgets --undo`, killed again and again
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile
    And each of its calls has passed the webhooks

  @soak @exhaustive
  Scenario: A move that is interrupted can be undone, or goes on where it was
    Given webhooks are served here for the bundle "widgets:1.0.0" with rights in the namespaces that it watches
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      config: {env: [{name: LEVEL, value: debug}]}
      """
    And a client keeps creating "{apiVersion: example.com/v2, kind: Widget}"
    And I watch over the operators
    Then `revisor migrate widgets` can be undone wherever it is killed
    When I repeat `revisor migrate widgets`, killed again and again
    Then nothing of OLMv0's is left
    When I repeat `revisor migrate widgets --undo`, killed again and again
    Then all is as it was under OLMv0
    When the controller stops
    And I try `revisor migrate widgets --timeout 1s`
    Then it fails with "is it running?" and "OLMv0 still has the operator"
    And all is as it was under OLMv0
    And no operator has lacked anything meanwhile
    And each of its calls has passed the webhooks

  @slow
  Scenario: A dry run shows the diff and the manifests, and writes nothing
    Given the bundle "widgets:1.0.0" with rights in the namespaces that it watches and the install mode SingleNamespace
    And OLMv0 has installed "widgets:1.0.0" watching "apps" with:
      """
      installPlanApproval: Manual
      config: {env: [{name: DB_PASSWORD, value: hunter2}]}
      """
    And I start counting requests
    When I run `revisor migrate widgets --dry-run`
    Then the output has these lines:
      """
      operators widgets widgets 1.0.0 Ready as the extension widgets, from the catalog community
      ~ Deployment operators/widgets-operator
      - ...env[OPERATOR_CONDITION_NAME]...
      """
    And the output lacks "hunter2", "Permissions gained" or "CustomResourceDefinition"
    When I run `revisor migrate --all --dry-run -o yaml 2>/dev/null | tee git.yaml`
    Then the output contains "pollIntervalMinutes: 45", "priority: -5", "- stable", "version: 1.0.0", "approval: Manual", "watchNamespace: apps" and "userRoles: true"
    And my commands have written nothing
    When I run `revisor migrate widgets && kubectl apply -f git.yaml`
    Then the ClusterExtension "widgets" has {.metadata.generation} = "2"

  @slow
  Scenario: What cannot move whole is refused before the first write
    Given the bundles "widgets:1.0.0" and "apps:1.0.0"
    And the bundle "gadgets:1.0.0"
    And OLMv0 has installed "apps:1.0.0"
    And OLMv0 has installed "gadgets:1.0.0" in "shop"
    And OLMv0 stops
    And I run `kubectl -n operators patch subscription apps --subresource=status --type=merge -p '{"status":{"currentCSV":"apps.v2.0.0"}}'`
    And I run `kubectl -n shop patch csv gadgets.v1.0.0 --type=merge -p '{"spec":{"apiservicedefinitions":{"owned":[{"name":"g","group":"example.org","version":"v1","kind":"G"}]}}}'`
    And I start counting requests
    When I try `revisor migrate --all`
    Then it fails with "an upgrade to apps.v2.0.0 is under way", "owns the APIService v1.example.org", "operators/apps needs it", "cure: move that first" and "3 operators cannot move yet"
    When the registry is down
    And I try `revisor migrate widgets-stable-community-olm`
    Then it fails with "cannot be pulled" and "--registries-conf"
    And my commands have written nothing

  @slow
  Scenario: All move with their dependents first, keep the namespaces that they watch, and come back in the other order
    Given the bundles "widgets:1.0.0" and "apps:1.0.0" with rights in the namespaces that it watches and the install mode MultiNamespace
    And OLMv0 has installed "apps:1.0.0" watching "mall,shop"
    And I apply:
      """
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: precious}}
      """
    And I watch over the operators
    When I run `revisor migrate --all`
    Then the output has these lines:
      """
      Moving operators/apps at 1.0.0
      Moving operators/widgets-stable-community-olm at 1.0.0
      """
    And nothing of OLMv0's is left
    And the Deployment "apps-operator" has {.spec.template.metadata.annotations.olm\.targetNamespaces} = "mall,shop"
    When I try `revisor migrate apps --undo`
    Then it fails with "it needs operators/widgets-stable-community-olm" and "undo that first"
    When I run `revisor migrate --all --undo`
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile

  @slow
  Scenario: A version that the catalog has dropped moves in, and upgrades from that catalog
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      installPlanApproval: Manual
      """
    And the catalog image "community":
      | bundle        | replaces |
      | widgets:2.0.0 | 1.0.0    |
    And I run `kubectl -n olm annotate catalogsource community polled=now`
    And the Subscription "widgets" has {.status.state} = "UpgradePending"
    When I run `revisor migrate widgets`
    Then the output contains "the catalog no longer has widgets.v1.0.0" and "awaits approval for widgets.v2.0.0"
    And `kubectl get installplans -A -o name` prints ""
    When I run `revisor upgrade widgets --version 2.0.0 --approval Automatic`
    And I try `revisor migrate widgets --undo`
    Then it fails with "it runs 2.0.0" and "revisor rollback widgets"
    When I run `revisor rollback widgets && revisor migrate widgets --undo`
    Then the Subscription "widgets" has {.status.installedCSV} {.status.currentCSV} = "widgets.v1.0.0 widgets.v2.0.0"

  @slow
  Scenario: An OperatorCondition in use, an edited CSV and the operator's own objects come along
    Given the bundle "widgets:1.0.0"
    And OLMv0 has installed "widgets:1.0.0"
    And I patch the OperatorCondition "widgets.v1.0.0":
      """
      spec: {conditions: [{type: Upgradeable, status: "False", reason: Busy, message: busy, lastTransitionTime: "2026-01-01T00:00:00Z"}]}
      """
    And I run `kubectl -n operators patch csv widgets.v1.0.0 --type=json -p '[{"op":"add","path":"/spec/install/spec/deployments/0/spec/template/spec/containers/0/args","value":["-v"]}]'`
    And I watch over the operators
    And I run `kubectl create clusterrole operand --verb=get --resource=pods && kubectl label clusterrole operand olm.owner=widgets.v1.0.0 olm.owner.namespace=operators olm.owner.kind=ClusterServiceVersion`
    When I run `revisor migrate widgets`
    Then the output contains "was edited in the cluster"
    And nothing of OLMv0's is left
    And the OperatorCondition "widgets.v1.0.0" has {.spec.conditions[0].reason}{.spec.deployments} = "Busy"
    And `kubectl -n operators set env deployment/widgets-operator --list && kubectl get clusterrole operand` shows "OPERATOR_CONDITION_NAME=widgets.v1.0.0"
    When I run `revisor migrate widgets --undo && kubectl delete clusterrole operand`
    Then all is as it was under OLMv0
    And no operator has lacked anything meanwhile

  @exhaustive
  Scenario: A certificate whose Secret gets another name, and is made anew, is trusted throughout
    Given webhooks are served here for the bundle "widgets:1.0.0" with the Deployment renamed to "widgets-operator-with-a-name-that-is-just-too-long-12"
    And OLMv0 has installed "widgets:1.0.0"
    And a client keeps creating "{apiVersion: example.com/v2, kind: Widget}"
    And I watch over the operators
    When I run `revisor migrate widgets`
    Then nothing of OLMv0's is left
    When I run `kubectl -n operators delete secrets -l olm.operatorframework.io/owner-name=widgets`
    Then "widgets" has a Normal event CertificateRotated
    When I run `revisor migrate widgets --undo`
    Then all is as it was under OLMv0, but for the CA
    And each of its calls has passed the webhooks
