@health @gitops
Feature: Flux, Helm and Argo CD read the truth

  @any-applier
  Scenario: An extension is in progress until it is seen, has failed while its pods cannot start, and is current when it runs
    Given the bundle "widgets:1.0.0" with an unpullable image
    And the bundle "widgets:1.1.0"
    When I install "widgets:1.0.0"
    Then the ClusterExtension "widgets" is InProgress to kstatus and Progressing to Argo CD
    When the controller starts
    Then the ClusterExtension "widgets" is Failed to kstatus and Degraded to Argo CD, with "ImagePullBackOff"
    When I upgrade "widgets" to "1.1.0"
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD, with "runs 1.1.0"
    When the controller stops
    And I upgrade "widgets" to "1.2.0"
    Then the ClusterExtension "widgets" is InProgress to kstatus and Progressing to Argo CD
    When the controller starts
    Then the ClusterExtension "widgets" is InProgress to kstatus and Progressing to Argo CD, with "widgets:1.2.0"

  Scenario: An edit is not current until it is approved and resumed, and a rollback is current
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    When I upgrade "widgets" to "2.0.0"
    Then the ClusterExtension "widgets" is InProgress to kstatus and Suspended to Argo CD, with "awaits approval"
    When I pause "widgets"
    And I run `revisor approve widgets`
    Then the ClusterExtension "widgets" is InProgress to kstatus and Suspended to Argo CD, with "paused"
    When I resume "widgets"
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD, with "runs 2.0.0"
    When I run `revisor rollback widgets --wait=false`
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD, with "runs 1.0.0"
    When I pause "widgets"
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD, with "paused"

  Scenario: A crash loop shows in every list, with its cause
    Given the bundle "widgets:1.0.0"
    And the controller is running
    And "widgets:1.0.0" is installed
    When the pods of "widgets" crash
    Then the ClusterExtension "widgets" is Failed to kstatus and Degraded to Argo CD, with "CrashLoopBackOff"
    And `kubectl get clusterextensions` shows these lines:
      """
      NAME INSTALLED BUNDLE VERSION INSTALLED PROGRESSING AGE READY STATUS
      widgets widgets.v1.0.0 1.0.0 True True ... False Deployment operators/widgets-operator: ...CrashLoopBackOff after Error, exit code 1
      """
    And `revisor status widgets` shows these lines:
      """
      Ready: False (ProbeFailure)
      Available: False (ProbeFailure): ...CrashLoopBackOff...
      """
    And `revisor list` shows "CrashLoopBackOff"
    When I run `kubectl -n operators delete --wait=false pods --all`
    Then the ClusterExtension "widgets" is Current to kstatus and Healthy to Argo CD

  Scenario: A catalog, a proxy and a policy are in progress until they are seen, and have failed if they are invalid
    Given the bundle "widgets:1.0.0"
    And I add the catalog "main" from "${REGISTRY}/widgets@${DIGEST}"
    And the ClusterProxy is:
      """
      httpProxy: http://127.0.0.1:1
      credentialsSecretRef: {name: absent}
      """
    And the rollout policy is `{windows: [{schedule: "0 22 * * SAT", duration: 4h, timeZone: Europe/Berlim}]}`
    Then the ClusterCatalog "main" is InProgress to kstatus and Progressing to Argo CD
    And the ClusterProxy "cluster" is InProgress to kstatus and Progressing to Argo CD
    And the ClusterRolloutPolicy "pace" is InProgress to kstatus and Progressing to Argo CD
    When the controller starts
    Then the ClusterProxy "cluster" is Failed to kstatus and Degraded to Argo CD, with "absent"
    And the ClusterRolloutPolicy "pace" is Failed to kstatus and Degraded to Argo CD, with "Europe/Berlim"
    And the ClusterCatalog "main" is Failed to kstatus and Degraded to Argo CD, with "is not a file-based catalog"

  Scenario: A catalog, a proxy and a policy that work are current
    Given the forward proxy CORP
    And the controller is running
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      """
    And the rollout policy is `{windows: [{schedule: "0 22 * * SAT", duration: 4h, timeZone: Europe/Berlin}]}`
    Then the ClusterCatalog "main" is Current to kstatus and Healthy to Argo CD
    And the ClusterProxy "cluster" is Current to kstatus and Healthy to Argo CD
    And the ClusterRolloutPolicy "pace" is Current to kstatus and Healthy to Argo CD

  Scenario: A server-side apply can remove the last field of a proxy and of a policy
    Given I run `echo '{apiVersion: olm.operatorframework.io/v1, kind: ClusterProxy, metadata: {name: cluster}, spec: {httpProxy: "http://p.invalid"}}' > proxy.yaml`
    And I run `echo '{apiVersion: olm.operatorframework.io/v1, kind: ClusterRolloutPolicy, metadata: {name: all}, spec: {maxConcurrent: 2}}' > policy.yaml`
    And I run `sed -i '1i ---' proxy.yaml policy.yaml && kubectl apply --server-side -f proxy.yaml -f policy.yaml`
    When I run `sed 's/spec: .*/spec: {}}/' proxy.yaml policy.yaml | kubectl apply --server-side -f -`
    Then `kubectl get clusterproxies,clusterrolloutpolicies -o jsonpath='{.items[*].spec}'` does not show "httpProxy" or "maxConcurrent"
