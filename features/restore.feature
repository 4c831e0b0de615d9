@restore
Feature: A backup can be restored, and the store heals

  @exhaustive
  Scenario: A backup comes back at the same version, though its tag has moved
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And I change the spec of "widgets":
      """
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}]}}}
      """
    And the cluster settles
    And I note the pods of "widgets"
    And I back up the cluster
    # The tag moves on, so asking the registry again would give other pods.
    And the bundle "widgets:2.0.0" with a sidecar
    When all of it is lost, but for the pods
    And I restore the "extensions", "objects", "revisions" and "store"
    Then the cluster settles
    And the noted pods of "widgets" still run

  @any-group @beside-olmv1
  Scenario: A backup comes back with no registry, the objects first
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And I change the spec of "widgets":
      """
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}]}}}
      """
    And the cluster settles
    And I note the pods of "widgets"
    And I back up the cluster
    And the registry is down
    When all of it is lost, but for the pods
    And I restore the "objects", "revisions", "extensions" and "store"
    Then the cluster settles
    And the noted pods of "widgets" still run
    And "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Active   |

  Scenario: A backup comes back with no registry, the store first, and can be rolled back
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    And I change the spec of "widgets":
      """
      source: {image: {ref: "${REGISTRY}/widgets:2.0.0"}}
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: LEVEL, value: debug}]}}}
      """
    And the cluster settles
    And I note the pods of "widgets"
    And I back up the cluster
    And the registry is down
    When all of it is lost, but for the pods
    And I restore the "store", "extensions", "revisions" and "objects"
    Then the cluster settles
    And the noted pods of "widgets" still run
    And "widgets" has these revisions:
      | revision | version | state    |
      | 1        | 1.0.0   | Archived |
      | 2        | 2.0.0   | Active   |
    When I change the spec of "widgets":
      """
      rollout: {pinnedRevision: 1}
      """
    Then "widgets" runs version "1.0.0"

  Scenario: An extension that is restored before its history, its proxy and its policy changes nothing meanwhile
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller reaches the API server through a faulty proxy
    And the forward proxy CORP
    And the file "cluster.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterProxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${CORP}"}
      ---
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterRolloutPolicy
      metadata: {name: all}
      spec: {freezes: [{reason: year end}]}
      """
    And "widgets:1.0.0" is installed
    And I run `kubectl apply -f cluster.yaml`
    And the revision "widgets-2" reports Succeeded True
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing False/Frozen
    And I back up the cluster
    When all of it is lost, but for the pods
    And I run `kubectl delete -f cluster.yaml`
    And the Secret "revisor-system/revisor-validated-proxy" is gone
    And I restore the "store", "objects", "extensions" and "revisions"
    Then "widgets" reports Progressing True with "has been restored" and "waiting: upgrade 1.0.0 → 2.0.0; proxy changed"
    When I run `kubectl apply -f cluster.yaml`
    Then "widgets" reports Progressing False/Frozen
    And "widgets" still has 2 revisions

  Scenario: An extension that is applied from Git before its proxy restarts no operator that still runs
    Given the bundle "widgets:1.0.0"
    And the controller is running
    And the forward proxy CORP
    And the file "proxy.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterProxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${CORP}"}
      """
    And "widgets:1.0.0" is installed
    And I run `kubectl apply -f proxy.yaml`
    And the revision "widgets-2" reports Succeeded True
    And I note the pods of "widgets"
    And I run `revisor export widgets > widgets.yaml && revisor uninstall widgets --orphan && kubectl delete -f proxy.yaml`
    And the Secret "revisor-system/revisor-validated-proxy" is gone
    When I run `kubectl apply -f widgets.yaml`
    Then "widgets" reports Progressing True with "its operator runs already and would change"
    When I run `sed 's/spec: {/spec: {credentialsSecretRef: {name: absent}, /' proxy.yaml | kubectl apply -f -`
    And the ClusterProxy reports Available False
    And I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"historyLimit":4}}}'`
    Then "widgets" reports Progressing True/Retrying with "never been valid"
    When I run `kubectl apply -f proxy.yaml`
    Then "widgets" runs version "1.0.0"
    When I run `kubectl replace --force -f proxy.yaml`
    Then the ClusterProxy reports Available True
    And "widgets" still has 1 revisions
    And the noted pods of "widgets" still run

  @slow
  Scenario: A backup that is older than what runs takes it back past no gate, and a stuck rollout keeps its way back
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the bundle "widgets:3.0.0" with an unpullable image
    And the controller is running
    And the file "backup.sh":
      """
      save() { for kind in secrets revisions clusterextensions; do kubectl -n revisor-system get $kind -o yaml > $1-$kind.yaml; done; }
      restore() {
        revisor uninstall widgets --orphan
        for kind in secrets revisions clusterextensions; do
          kubectl patch --local -f $1-$kind.yaml -o json --type merge -p '{"metadata": {"ownerReferences": null, "uid": null, "resourceVersion": null}}' | kubectl create -f -
        done
      }
      """
    And I run `. backup.sh; revisor install ${REGISTRY}/widgets:1.0.0 -n operators && save old && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && save new`
    When I run `. backup.sh; restore old`
    Then "widgets" reports Installed False with "2.0.0 was installed before"
    And the controller is idle
    And the ConfigMap "widgets-settings" has {.data.version} = "2.0.0"
    When I run `. backup.sh; restore new && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor upgrade widgets ${REGISTRY}/widgets:3.0.0 --wait=false`
    And "widgets" reports Stalled True with "ImagePullBackOff"
    And I run `. backup.sh; save stuck && restore stuck && kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"historyLimit":4}}}'`
    Then "widgets" reports Stalled True with "ImagePullBackOff"
    And `revisor rollback widgets` shows "Pinned widgets to revision 2 (2.0.0)"

  Scenario: Stored content that is altered is never applied, and is rebuilt from the registry
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: token, labels: {origin: genuine}}}
      """
    And the controller is running
    And "widgets:1.0.0" is installed
    And the registry is down
    When the controller stops
    And I replace "genuine" with "forged" in the stored "Secret operators/token" of "widgets-1"
    And I replace "genuine" with "forged" in the stored "bundle" of "widgets-1"
    And I delete the Secret "token"
    And the controller starts
    Then "widgets" reports Progressing True/Retrying with "does not match its digest" and "rebuilding it"
    And the revision "widgets-1" reports Degraded True with "Secret operators/token" and "does not match its digest"
    And the Secret "token" is absent
    When the registry is up
    Then the Secret "token" has {.metadata.labels.origin} = "genuine"
    And the stored "bundle" of "widgets-1" holds "genuine"

  Scenario: Deleted content is rebuilt with no registry, and the way back is checked when it is taken
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: token, labels: {origin: genuine}}}
      """
    And the bundle "widgets:2.0.0"
    And the controller is running
    And "widgets:1.0.0" is installed
    When the registry is down
    And I delete the stored "Secret operators/token" of "widgets-1"
    Then the stored "Secret operators/token" of "widgets-1" holds "genuine"
    When the registry is up
    And I upgrade "widgets" to "2.0.0"
    And the Secret "token" is gone
    And I replace "genuine" with "forged" in the stored "bundle" of "widgets-1"
    And I delete the stored "Secret operators/token" of "widgets-1"
    And the controller restarts
    And I run `revisor rollback widgets`
    Then the Secret "token" has {.metadata.labels.origin} = "genuine"
