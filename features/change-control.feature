@control
Feature: Change control
  A change board decides when nothing may change, and wants to know who let a change go.

  Background:
    Given the bundles "widgets:1.0.0", "widgets:1.1.0", "gadgets:1.0.0" and "gadgets:1.1.0"
    And the controller is running

  Scenario: A freeze holds what is asked for, lets the way back and the proxy go, and ends by itself
    Given I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    And the rollout policy is `{soak: 3d, freezes: [{reason: year end, until: "2999-01-01T00:00:00Z"}]}`
    When I try `echo 'deploymentConfig: {env: [{name: LEVEL, value: debug}]}' | revisor upgrade widgets --config -`
    Then it fails with "the new config is held by a freeze of ClusterRolloutPolicy pace (year end), until Tue 2999-01-01" and "The change is saved"
    When I try `revisor install ${REGISTRY}/gadgets:1.0.0 -n operators; revisor list; kubectl get clusterextension widgets -o yaml | revisor plan -f -; revisor diff widgets`
    Then the output contains "the install of 1.0.0 is held by a freeze", "Frozen", "warning: the new config is held by a freeze" and "env[LEVEL]"
    And the rollout policy reports Stalled True with 'spec.soak: "3d" is no length of time' and "and holds gadgets, widgets"
    When I try `revisor rollback widgets --to 1; revisor rollback widgets --to 2`
    Then it fails with "widgets runs revision 3 (1.0.0)" and "the pin to revision 2, which is no rollback, is held by a freeze"
    When I run `kubectl patch rolloutpolicy pace --type merge -p '{"spec":{"soak":null}}' && revisor unpin widgets`
    And the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    When I run `kubectl patch rolloutpolicy pace --type merge -p "spec: {freezes: [{until: '$(date -u -d '3 seconds' +%FT%TZ)'}]}"`
    Then "widgets" runs version "1.1.0"
    And "gadgets" runs version "1.0.0"

  @exhaustive
  Scenario: A freeze that begins later holds a revision that has written nothing, and its approval lasts
    Given the bundle "widgets:1.1.0" with no field "color"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And a user stores the Widget "mine" with color: red
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0 && revisor approve widgets --reason CHG-7`
    And the revision "widgets-2" reports Validated False
    When I run `echo "!!map {apiVersion: olm.operatorframework.io/v1, kind: ClusterRolloutPolicy, metadata: {name: pace}, spec: {freezes: [{from: '$(date -u -d '2 seconds' +%FT%TZ)'}]}}" | kubectl apply -f -`
    Then "widgets" reports Progressing False/Frozen with "until it is lifted"
    When I delete the Widget "mine"
    Then "widgets" still runs version "1.0.0"
    When the rollout policy is `{freezes: [{except: [widgets]}]}`
    Then "widgets" runs version "1.1.0"
    And `revisor history widgets | grep Active` shows "1.1.0 approved by" and "CHG-7"

  @slow
  Scenario: An upgrade waits for its age, and the next wave for the soak, across a restart
    Given the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
      | gadgets:1.0.0 |
    And I run `revisor install widgets -n operators && revisor install gadgets -n operators && kubectl label clusterextension gadgets olm.operatorframework.io/wave=1`
    And the rollout policy is `{minAge: 72h, soak: 24h}`
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | gadgets:1.0.0 |          |
      | gadgets:1.1.0 | 1.0.0    |
    Then "widgets" reports Progressing False/AwaitingAge with "the upgrade to 1.1.0 waits for the minAge"
    When the rollout policy is `{minAge: 3s, soak: 24h}`
    Then "gadgets" reports Progressing False/AwaitingTurn with "waits for the soak before wave 1"
    And "widgets" runs version "1.1.0"
    When the controller restarts
    Then "gadgets" still has 1 revision
    And the rollout policy reports Ready True with "the soak before wave 1 ends"
    When the rollout policy is `{soak: 6s}`
    Then "gadgets" runs version "1.1.0"

  @any-group
  Scenario: An approval is recorded in the requester's own name, and stays as it is
    Given the approvers' admission policy is in force
    And the bundle "widgets:2.0.0"
    And the user "alice" who may "get,list,watch,patch,create" on "clusterextensions,clusterextensionrevisions,clusterrolloutpolicies"
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    When I run `KUBECONFIG=alice revisor approve widgets --revision 2 --in-window --reason CHG-1042 --wait`
    Then the output contains "widgets runs revision 1 (1.0.0)" and "waiting: the upgrade to 2.0.0 waits for a window"
    And "alice" is refused each of these:
      | command                                                                                                                                                                   | because                      |
      | kubectl patch revision widgets-2 --type json -p '[{op: add, path: /spec/approvals/-, value: {user: bob, time: "2027-01-01T00:00:00Z"}}]'                                  | must be in your own name     |
      | kubectl patch revision widgets-2 --type json -p '[{op: replace, path: /spec/approvals/0/reason, value: other}]'                                                           | cannot be changed or removed |
      | kubectl patch revision widgets-2 --type json -p '[{op: remove, path: /spec/approvals}]'                                                                                   | cannot be changed or removed |
      | kubectl patch revision widgets-1 --type merge -p 'spec: {approvals: [{user: "system:serviceaccount:revisor-system:alice", time: "2027-01-01T00:00:00Z"}]}'              | only a Pending revision      |
      | kubectl patch revision widgets-2 --type json -p '[{op: add, path: /spec/approvals/-, value: {time: "2027-01-01t00:00:00z"}}]'                                             | should match                 |
      | kubectl patch clusterextension widgets --type merge -p 'spec: {rollout: {approvalRecord: {user: bob, time: "2027-01-01T00:00:00Z", extensionUID: x}}}'                  | must be in your own name     |
      | kubectl create -f <(kubectl get revision widgets-2 -o yaml \| sed 's/name: widgets-2$/name: widgets-9/; s/user: .*/user: bob/; /ownerReferences:/,/^    uid:/d')          | must be in your own name     |
    When the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    And the revision "widgets-5" reports Progressing False/Approved
    And I run `revisor approve widgets --reason 'cannot wait' --wait`
    Then the output contains "widgets runs revision 5 (2.0.0)"
    And `revisor history widgets | grep Active` shows "2.0.0 approved by system:serviceaccount:revisor-system:alice at", 'for when the policies allow: "CHG-1042", accepting MajorVersion' and "cannot wait"

  Scenario: Every route of approval is in the history, and only a user's own word names a user
    Given the approvers' admission policy is in force
    And the bundles "widgets:2.0.0" and "widgets:3.0.0"
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `revisor install widgets -n operators`
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:2.0.0 | 1.1.0    |
      | widgets:3.0.0 | 2.0.0    |
    And "widgets" reports UpgradeAvailable True/AwaitingWindow
    When I run `revisor approve widgets --as carol --as-group system:masters --reason CHG-1 --wait`
    And I try `kubectl patch clusterextension widgets --type json -p '[{op: remove, path: /spec/rollout/approvalRecord}]'`
    Then it fails with "cannot be changed or removed"
    When I run `kubectl patch clusterextension widgets --field-manager flux --type merge -p 'spec: {rollout: {approval: Manual, approvedVersion: 2.0.0}}'`
    And the revision "widgets-4" reports Progressing False/AwaitingApproval
    And I run `kubectl patch revision widgets-4 --type merge -p 'spec: {lifecycleState: Active}'`
    Then `revisor history widgets` shows these lines:
      """
      2 1.1.0 Archived Succeeded ... 1.1.0 approved by carol at ...: "CHG-1"
      3 2.0.0 Archived Succeeded ... approved by an unverified user, through the field manager "flux", at ..., accepting MajorVersion
      4 3.0.0 Active Succeeded ... approved by an unverified user, through the field manager "kubectl-patch", at ..., accepting MajorVersion
      """

  @exhaustive
  Scenario: A backup with another user's approval can be restored under the admission policy
    Given the controller stops
    And the controller reaches the API server through a faulty proxy
    And the approvers' admission policy is in force
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    And I run `revisor approve widgets --as carol --as-group system:masters --wait`
    And the cluster settles
    And I back up the cluster
    When all of it is lost, but for the pods
    And I restore the "objects", "revisions", "extensions" and "store"
    Then the cluster settles
    And `revisor history widgets | grep Active` shows "Succeeded" and "approved by carol"

  @exhaustive
  Scenario: A chart waits for its age and for the end of a freeze, and its approval is recorded
    Given the chart "sprockets:1.0.0"
    And I run `revisor install oci://${REGISTRY}/sprockets -n operators`
    And the rollout policy is `{minAge: 72h}`
    And the chart "sprockets:1.1.0"
    When the controller restarts
    Then "sprockets" reports Progressing False/AwaitingAge with "the upgrade to 1.1.0 waits for the minAge"
    When the rollout policy is `{minAge: 72h, freezes: [{reason: year end}]}`
    And "sprockets" reports Progressing False/Frozen with "the change to 1.1.0 is held by a freeze"
    And I run `revisor approve sprockets --as carol --as-group system:masters --reason CHG-9`
    Then "sprockets" still runs version "1.0.0"
    When the rollout policy is `{minAge: 72h, freezes: [{except: [sprockets]}]}`
    Then "sprockets" runs version "1.1.0"
    And `revisor history sprockets | grep Active` shows "1.1.0 approved by carol" and "CHG-9"
