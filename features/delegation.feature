@fleet @delegation
Feature: Delegation
  A team manages its own operator. It can neither see another's config, nor gain a right that its ServiceAccount lacks.

  Background:
    Given the bundles "widgets:1.0.0", "widgets:2.0.0" and "gadgets:1.0.0"
    And Revisor is deployed with delegation
    And I run `for v in 1 2; do revisor rbac widgets-$v.0.0 -n operators; done | kubectl apply -f -`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer --approval Manual`

  @slow
  Scenario: The extension's own role is enough for the daily work on it, and shows nothing of another
    Given I run `echo '{deploymentConfig: {env: [{name: PLAN, value: takeover}]}}' | revisor install ${REGISTRY}/gadgets:1.0.0 -n operators --config -`
    And the user "alice" with the ClusterRole "revisor:extension:widgets"
    And "alice" may impersonate the ServiceAccount "widgets-installer"
    When I run `export KUBECONFIG=alice; revisor upgrade widgets ${REGISTRY}/widgets:2.0.0; revisor diff widgets; revisor approve widgets --wait`
    Then the output contains "revision 2 (2.0.0) awaits approval", "data.version: 1.0.0 → 2.0.0" and "widgets runs revision 2 (2.0.0)"
    When I run `export KUBECONFIG=alice; revisor rollback widgets && revisor status widgets && revisor list && revisor history`
    Then the output contains "widgets runs revision 3 (1.0.0)", "✓ Deployment operators/widgets-operator", "Pinned" and "upgrade 1.0.0 → 2.0.0"
    And the output lacks "gadgets"
    And "alice" is refused each of these:
      | command                                           | because   |
      | revisor status gadgets                            | forbidden |
      | revisor diff gadgets                              | forbidden |
      | kubectl get clusterextensionrevision gadgets-1    | Forbidden |
      | kubectl get clusterextensionrevisions             | Forbidden |
      | kubectl -n revisor-system get secrets             | Forbidden |
      | revisor uninstall widgets                         | forbidden |
    When I run `kubectl delete clusterrole revisor:extension:widgets`
    Then `KUBECONFIG=alice revisor history widgets || true` shows "rollback 2.0.0 → 1.0.0"
    When I run `revisor uninstall widgets`
    Then the ClusterRole "revisor:extension:widgets" is gone

  @slow
  Scenario: No verb on any of Revisor's kinds leads past the ServiceAccount
    Given I run `revisor install ${REGISTRY}/gadgets:1.0.0 -n operators && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And the ServiceAccount "root" may do everything
    And the user "alice" who may "*" on "clusterextensions,clusterextensions/status,clusterextensionrevisions,clusterextensionrevisions/status,clustercatalogs,clusterproxies,clusterrolloutpolicies,clusterroles"
    And "alice" may impersonate the ServiceAccount "widgets-installer"
    And the file "new":
      """
      printf '# YAML\n%s' "{apiVersion: olm.operatorframework.io/v1, kind: $1, metadata: {name: $2}, spec: $3}" | kubectl create -f -
      """
    Then "alice" is refused each of these:
      | command                                                                                                                          | because                            |
      | revisor install ${REGISTRY}/gadgets:1.0.0 --name more -n operators                                                               | spec.serviceAccount is required    |
      | revisor install ${REGISTRY}/gadgets:1.0.0 --name more -n operators --service-account root                                        | impersonate ServiceAccount         |
      | revisor install ${REGISTRY}/gadgets:1.0.0 --name more -n revisor-system --service-account widgets-installer                      | revisor-system/widgets-installer   |
      | kubectl patch clusterextension widgets --type merge -p '{"spec":{"serviceAccount":null}}'                                        | spec.serviceAccount is required    |
      | kubectl patch clusterextension gadgets --type merge -p '{"spec":{"serviceAccount":{"name":"widgets-installer"}}}'                | only a cluster administrator       |
      | kubectl delete clusterextension gadgets                                                                                          | only a cluster administrator       |
      | kubectl annotate clusterextension widgets --overwrite olm.operatorframework.io/installed-bundle={}                               | are Revisor's                      |
      | kubectl patch clusterextension widgets --type merge -p '{"metadata":{"finalizers":["olm.operatorframework.io/cleanup-unpack-cache"]}}' | are Revisor's                |
      | kubectl patch clusterextension widgets --subresource status --type merge -p '{"status":{"latestRevision":9}}'                    | only a cluster administrator       |
      | kubectl patch revision widgets-2 --subresource status --type merge -p '{"status":{"warnings":["a"]}}'                            | only a cluster administrator       |
      | kubectl label revision widgets-1 --overwrite olm.operatorframework.io/owner-name=gadgets                                         | more to a revision than approve it |
      | kubectl patch revision widgets-2 --type merge -p '{"spec":{"lifecycleState":"Active"},"metadata":{"labels":{"olm.operatorframework.io/owner-name":"gadgets"}}}' | more to a revision than approve it |
      | kubectl patch revision gadgets-1 --type merge -p '{"spec":{"lifecycleState":"Archived"}}'                                        | more to a revision than approve it |
      | kubectl delete revision gadgets-1                                                                                                | only a cluster administrator       |
      | sh new ClusterExtensionRevision gadgets-2 '{revision: 2, phases: []}'                                                            | only a cluster administrator       |
      | sh new ClusterCatalog mine '{source: {type: Image, image: {ref: "${REGISTRY}/mine:1"}}}'                                         | only a cluster administrator       |
      | sh new ClusterProxy cluster {}                                                                                                   | only a cluster administrator       |
      | sh new ClusterRolloutPolicy mine {}                                                                                              | only a cluster administrator       |
      | kubectl create clusterrole revisor:extension:next --verb get --resource clusterroles                                             | only a cluster administrator       |

  @slow
  Scenario: No config, bundle or collision setting leads past the ServiceAccount
    Given the bundle "widgets:3.0.0" with permission to list secrets
    And I run `revisor install ${REGISTRY}/gadgets:1.0.0 -n operators`
    And the user "alice" with the ClusterRole "revisor:extension:widgets"
    And "alice" may impersonate the ServiceAccount "widgets-installer"
    And the file "more-rules.yaml":
      """
      patches:
        - target: {kind: ClusterRole}
          patch: "[{op: add, path: /rules/-, value: {apiGroups: [''], resources: [nodes], verbs: [delete]}}]"
      """
    And the file "other-role.yaml":
      """
      patches: [{target: {kind: ClusterRoleBinding}, patch: "roleRef: {name: cluster-admin}"}]
      """
    Then "alice" is refused each of these:
      | command                                                                                                               | because                        |
      | revisor upgrade widgets --config more-rules.yaml                                                                      | delete on nodes                |
      | revisor upgrade widgets --config other-role.yaml                                                                      | bind on clusterroles           |
      | revisor upgrade widgets ${REGISTRY}/widgets:3.0.0 --config /dev/null --approval Automatic                             | list on secrets                |
      | revisor upgrade widgets ${REGISTRY}/gadgets:1.0.0 --collision-protection None && revisor approve widgets --yes --wait | deployments.apps named gadgets |
    And `kubectl auth can-i --list --as system:serviceaccount:operators:widgets-operator` does not show "nodes", "secrets" or "*.*"
    And the Deployment "gadgets-operator" has {.metadata.labels.olm\.operatorframework\.io/owner-name} = "gadgets"

  @trust
  Scenario: A member needs the right to impersonate, and cannot have the extension deleted or kept through its metadata
    Given the user "alice" with the ClusterRole "revisor:extension:widgets"
    And "alice" may impersonate the ServiceAccount "widgets-installer"
    And the file "edit":
      """
      kubectl patch clusterextension widgets --type json -p "[{op: $1, path: /metadata/$2, value: $3}]"
      """
    Then "alice" is refused each of these:
      | command                                                                               | because         |
      | sh edit add ownerReferences '[{apiVersion: v1, kind: Namespace, name: a, uid: gone}]' | ownerReferences |
      | sh edit add finalizers/- example.com/keep                                             | finalizers are  |
      | sh edit add finalizers/- orphan                                                       | finalizers are  |
      | sh edit replace finalizers []                                                         | finalizers are  |
    Given the user "bob" with the ClusterRole "revisor:extension:widgets"
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then "bob" is refused each of these:
      | command                 | because                                                             |
      | revisor approve widgets | must be allowed to impersonate                                      |
      | revisor pause widgets   | ServiceAccount operators/widgets-installer, which you may not imper |
    When I run `sh edit add finalizers/- example.com/backup && KUBECONFIG=alice revisor pause widgets`
    Then "alice" is refused each of these:
      | command                       | because        |
      | sh edit remove finalizers/1 0 | finalizers are |
    And I run `sh edit remove finalizers/1 0`

  @trust
  Scenario: The roles go when delegation is turned off, by the flag or by the policies
    Given the ClusterRole "revisor:extension:widgets" exists
    When I run `kubectl patch validatingadmissionpolicy revisor-approvals --type merge -p 'spec: {matchConstraints: {objectSelector: {matchLabels: {team: x}}}}'`
    Then the ClusterRole "revisor:extension:widgets" is gone
    When I run `kubectl delete validatingadmissionpolicy revisor-approvals && kubectl apply --server-side -f ${CHECKOUT}/config/delegation/approvals.yaml`
    Then the ClusterRole "revisor:extension:widgets" exists
    When the controller restarts
    Then the ClusterRole "revisor:extension:widgets" is gone
    When the controller restarts with "--delegation"
    Then the ClusterRole "revisor:extension:widgets" exists
    When the controller stops
    And I run `kubectl delete validatingadmissionpolicybindings,validatingadmissionpolicies revisor-extensions revisor-approvals revisor-reserved`
    Then the ClusterRole "revisor:extension:widgets" is gone

  @trust @exhaustive
  Scenario: The roles go while a policy is narrowed, but not for a platform's namespace selector
    Given the file "narrow":
      """
      kubectl patch $1 revisor-extensions --type merge -p "spec: {$2: {$3: {matchLabels: {team: x}}}}"
      """
    And the ClusterRole "revisor:extension:widgets" exists
    When I run `sh narrow validatingadmissionpolicybinding matchResources objectSelector`
    Then the ClusterRole "revisor:extension:widgets" is gone
    When I run `sh narrow validatingadmissionpolicy matchConstraints namespaceSelector`
    And I run `kubectl delete validatingadmissionpolicybinding revisor-extensions`
    And I run `kubectl apply --server-side -f ${CHECKOUT}/config/delegation/extensions-binding.yaml`
    Then the ClusterRole "revisor:extension:widgets" exists
    When I run `sh narrow validatingadmissionpolicy matchConstraints objectSelector`
    Then the ClusterRole "revisor:extension:widgets" is gone

  @exhaustive
  Scenario: A team makes an extension under a name of its own, and its uninstall deletes nothing that the account may not
    Given I run `revisor rbac gadgets-1.0.0 -n operators > rbac.yaml && kubectl apply -f rbac.yaml`
    And the user "alice" who may "create" on "clusterextensions"
    And the user "alice" who may "get,patch,delete" on "clusterextensions" named "gadgets"
    And "alice" may impersonate the ServiceAccount "gadgets-installer"
    When I try `KUBECONFIG=alice revisor install ${REGISTRY}/gadgets:1.0.0 --name other -n operators --service-account gadgets-installer`
    Then it fails with "you may not read an extension of this name"
    When I run `KUBECONFIG=alice revisor install ${REGISTRY}/gadgets:1.0.0 -n operators --service-account gadgets-installer`
    And I run `kubectl delete -f rbac.yaml && KUBECONFIG=alice revisor uninstall gadgets --crds Delete --wait=false`
    Then "gadgets" reports Progressing True/Uninstalling with "forbidden" and "have an administrator remove spec.serviceAccount"
    And the CRD "gadgets.example.com" exists
    When I run `kubectl apply -f rbac.yaml`
    Then "gadgets" is gone
