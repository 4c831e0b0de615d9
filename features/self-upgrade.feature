@guarantees @self-upgrade
Feature: Upgrading Revisor from each of its releases
  What a release stored goes on running, and needs no registry.

  Scenario Outline: From <release>, no pod restarts, no revision is made, and an old revision can be gone back to
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0" with a large schema
    And the release <release> is running with "HTTPS_PROXY=http://ops:hunter2@proxy.example.com:3128"
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}, {name: DB_PASSWORD_PROD, value: hunter3}]}}}
      """
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I note the pods of "widgets"
    And the registry is down
    And I start counting requests
    When I upgrade Revisor with "HTTPS_PROXY=http://ops:hunter2@proxy.example.com:3128"
    Then "widgets" still has 2 revisions
    And the noted pods of "widgets" still run
    And the controller has written only "clusterextensions", "clusterextensionrevisions" and "events"
    And the revision "widgets-1" reports Available False/Archived
    When I run `revisor rollback widgets --to 1`
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                                     |
      | LEVEL       | debug                                     |
      | HTTPS_PROXY | http://ops:hunter2@proxy.example.com:3128 |

    Examples:
      | release |
      | c6f2799 |

    @exhaustive
    Examples:
      | release |
      | ed8264e |

  Scenario Outline: From <release>, a pending, a pinned and a rolled-back extension and a Helm release stay as they were
    Given the bundles "pending:1.0.0", "pending:2.0.0", "pinned:1.0.0", "pinned:2.0.0", "failed:1.0.0" and "charted:1.0.0"
    And the bundle "failed:2.0.0" with an unpullable image
    And the release <release> has stored a pending, a pinned and a rolled-back extension, and a Helm release
    And I note every pod
    And the registry is down
    When I upgrade Revisor with "--applier=helm"
    And the controller is idle
    Then `kubectl get revisions -o jsonpath='{range .items[*]}{.metadata.name}={.spec.lifecycleState} {end}'` prints "failed-1=Archived failed-2=Archived failed-3=Active pending-1=Active pending-2=Pending pinned-1=Archived pinned-2=Archived pinned-3=Active"
    And `kubectl get clusterextensions -o jsonpath='{.items[*].status.install.bundle.version} ' && kubectl -n revisor-system get secrets -l owner=helm -o name` prints "1.0.0 1.0.0 1.0.0 1.0.0 secret/sh.helm.release.v1.charted.v1"
    And "pending" reports Progressing False/AwaitingApproval
    And "failed" reports Progressing False/RolledBack
    And `revisor status pinned` shows "Pinned" and "to revision 1"
    And Helm's own `rollback charted 1` is refused
    And the release "charted" has the versions "1 deployed"
    When I run Helm's own `uninstall charted`
    Then the output contains "kept due to the resource policy" and "[Deployment] charted-operator"
    And the pods are the noted ones

    Examples:
      | release |
      | ed8264e |
      | c6f2799 |

  Scenario: A Secret that was filled under a release is guarded afterwards
    Given the bundle "widgets:1.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: "", user: a}}'
    And the bundle "widgets:2.0.0" with the manifest '{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: default, user: b}}'
    And the release c6f2799 is running
    And "widgets:1.0.0" is installed
    And I patch the Secret "login":
      """
      stringData: {token: mine}
      """
    When I upgrade Revisor
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the Secret "login" has {.data.token} {.data.user} = "bWluZQ== Yg=="

  Scenario: Webhooks keep their certificate and answer throughout
    Given the bundle "widgets:1.0.0" has validating, mutating and conversion webhooks
    And the release ed8264e is running with "HTTPS_PROXY=http://proxy.example.com:3128"
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And I note the pods of "widgets"
    And the registry is down
    And I start counting requests
    When I upgrade Revisor with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then "widgets" still has 1 revision
    And the noted pods of "widgets" still run
    And the controller has written only "clusterextensions", "clusterextensionrevisions", "events" and "secrets"
    And the webhooks are called with the same certificate
    And no webhook call has failed

  @exhaustive
  Scenario: An install that the release left at a placeholder CRD is finished
    Given the bundle "widgets:1.0.0" with a large schema
    And an admission policy refuses a CRD unless "object.spec.group != 'example.com' || object.spec.versions.all(v, !v.served) || request.dryRun"
    And the release ed8264e is running
    And I install "widgets:1.0.0"
    And "widgets" reports Progressing True/Retrying with "widgets.example.com" and "refused for the test"
    And the CRD "widgets.example.com" has {.spec.versions[*].served} = "false"
    And the registry is down
    When I upgrade Revisor
    And the API server accepts them again
    Then "widgets" runs version "1.0.0"
    And a user stores the Widget "first" with color: red
    And "widgets" still has 1 revision
