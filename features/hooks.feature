@charts @hooks
Feature: A chart's hooks
  The fixture has a Job for each event, which is named after it, and a test hook. A pod fails if its image's name holds "failing", or
  "online" where there is no proxy, and runs for ever with "hanging".

  Scenario: Each change runs its hooks, and nothing else runs any
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && kubectl delete revisions --all`
    And the revision "widgets-2" reports Succeeded True
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    And the revision "widgets-3" reports Succeeded True
    And I try `kubectl get clusterextension widgets -o yaml | sed '/ ref:/s/1.0.0/2.0.0/' | revisor plan -f -`
    Then the output contains "hook: pre-upgrade Job operators/pre-upgrade" and "hook: post-upgrade Job operators/post-upgrade"
    And the output lacks "hook: pre-install"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor rollback widgets`
    And I run `revisor uninstall widgets --dry-run && revisor uninstall widgets`
    Then the output contains "hook: pre-delete Job operators/pre-delete"
    And the tasks that have run are "pre-install post-install pre-upgrade post-upgrade pre-rollback post-rollback pre-delete post-delete"
    And `kubectl get jobs,pods,serviceaccounts -n operators -o name` prints "serviceaccount/default"

  @slow
  Scenario: A failed hook stalls the upgrade, until a retry, the proxy or skipHooks cures it
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {values: {images: {pre-upgrade: online, post-upgrade: failing}}}}
      """
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then it fails with "the pre-upgrade hook has failed", "Error, exit code 1", "revisor retry widgets" and "skipHooks"
    And `revisor status widgets` shows "pre-upgrade hooks" and "✗ Job operators/pre-upgrade"
    When I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" has {.data.version} = "1.0.0"
    When I try `revisor retry widgets`
    And the controller restarts with "HTTP_PROXY=http://proxy.example.com:3128"
    Then "widgets" reports Stalled True/HookFailed with "the post-upgrade hook has failed"
    When I set the config of "widgets" to:
      """
      values: {images: {pre-upgrade: online, post-upgrade: failing}}
      skipHooks: [post-upgrade]
      """
    Then "widgets" runs version "2.0.0"
    And the tasks that have run are "pre-install post-install pre-upgrade pre-upgrade pre-upgrade post-upgrade"

  Scenario: skipHooks cures a rollback, though the pin hides the rest of the config
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --set images.pre-rollback=failing && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    When I try `revisor rollback widgets`
    Then it fails with "the pre-rollback hook has failed" and "skipHooks"
    When I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"config":{"inline":{"skipHooks":["pre-rollback"]}}}}'`
    Then "widgets" runs version "1.0.0"

  Scenario: A restore runs the hooks of an install only where nothing of the chart exists
    Given the chart "widgets:1.0.0" with a hook for each event
    And the controller is running
    And the file "restore.sh":
      """
      for kind in secrets revisions clusterextensions; do
        kubectl patch --local -f $kind.yaml -o json --type merge -p '{"metadata": {"ownerReferences": null, "uid": null, "resourceVersion": null}}' | kubectl create -f -
      done
      """
    And "widgets:1.0.0" is installed
    And I run `for kind in secrets revisions clusterextensions; do kubectl -n revisor-system get $kind -o yaml > $kind.yaml; done`
    When I run `revisor uninstall widgets --orphan && sh restore.sh`
    Then "widgets" runs version "1.0.0"
    When I run `revisor uninstall widgets --hooks Skip && sh restore.sh`
    Then "widgets" reports Progressing True with "has been restored"
    When I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"historyLimit":4}}}'`
    Then "widgets" runs version "1.0.0"
    And the tasks that have run are "pre-install post-install pre-install post-install"

  @exhaustive
  Scenario: A proxy change leaves a running hook alone, and an automatic rollback ends it and runs its own
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {onFailure: Rollback}
      config: {configType: Inline, inline: {values: {images: {post-upgrade: hanging}}}}
      """
    When I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/RollingOut with "the post-upgrade hook is running"
    And the controller restarts with "HTTP_PROXY=http://proxy.example.com:3128"
    Then the revision "widgets-3" reports Progressing True/RollingOut with "the post-upgrade hook is running"
    When the revision "widgets-3" has been rolling out for 11 minutes
    Then the revision "widgets-4" reports Succeeded True
    And the Job "post-upgrade" is gone
    And the tasks that have run are "pre-install post-install pre-upgrade post-upgrade pre-rollback post-rollback"

  Scenario: A hook takes nobody's object, and no stored value
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with these files:
      """
      -- templates/hooks.yaml --
      apiVersion: v1
      kind: Secret
      metadata: {name: keys, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
      stringData: {version: {{ .Chart.Version }}}
      ---
      apiVersion: example.com/v1
      kind: Widget
      metadata: {name: first, annotations: {helm.sh/hook: pre-install}}
      ---
      apiVersion: v1
      kind: Pod
      metadata: {name: check, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
      spec: {restartPolicy: Never, containers: [{name: task, image: "registry.invalid/task:1"}]}
      """
    And the controller is running
    And I run `kubectl -n operators create secret generic keys`
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True/ChecksFailed with "Secret operators/keys already exists" and "skipHooks"
    When I delete the Secret "keys"
    And "widgets" runs version "1.0.0"
    And I run `kubectl -n operators patch secret keys -p '{"data":{"mine":"c2FmZQ=="}}'`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor uninstall widgets`
    Then the Secret "keys" has {.data.version} = "Mi4wLjA="
    And the Secret "keys" has {.data.mine} = "c2FmZQ=="
    And the tasks that have run are "check check"
    And `kubectl get pods -n operators -o name` prints ""

  @slow
  Scenario: A delete hook that may delete kept data waits for a decision, and one that fails can be left out
    Given the chart "widgets:1.0.0" with a hook for each event, and these files:
      """
      -- templates/rights.yaml --
      apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: hooks, annotations: {helm.sh/hook: pre-delete}}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
      subjects: [{kind: ServiceAccount, name: hooks, namespace: operators}]
      """
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {values: {images: {pre-delete: failing, post-delete: hanging}}}}
      """
    And I run `echo '{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"mine"}}' | kubectl -n operators create -f -`
    When I try `revisor uninstall widgets`
    Then it fails with "nothing is deleted", "has the right to delete Widget operators/mine" and "--hooks Run"
    When I run `kubectl delete clusterextension widgets --cascade=foreground --wait=false`
    Then "widgets" reports Progressing True/Uninstalling with "has the right to delete Widget operators/mine"
    When I try `revisor uninstall widgets --hooks Run; revisor retry widgets`
    Then it fails with "the pre-delete hook has failed", "skipHooks" and "--hooks Skip"
    When I set the config of "widgets" to:
      """
      skipHooks: [pre-delete]
      """
    Then "widgets" reports Progressing True/Uninstalling with "the post-delete hook is running"
    When I run `revisor uninstall widgets --hooks Skip`
    Then the tasks that have run are "pre-install post-install pre-delete pre-delete post-delete"
    And `kubectl get jobs,pods,widgets -n operators -o name` prints "widget.example.com/mine"

  @slow
  Scenario: Killed at any write, each hook still runs exactly once
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller reaches the API server through a faulty proxy
    # A generated password would be stored anew after each crash, and no revision would ever be made at one write a time.
    When I install "widgets:1.0.0" with:
      """
      config: {configType: Inline, inline: {values: {password: fixed}}}
      """
    And the controller is killed again and again, until "widgets" runs version "1.0.0"
    And I upgrade "widgets" to "2.0.0"
    And the controller is killed again and again, until "widgets" runs version "2.0.0"
    And I run `revisor rollback widgets --wait=false`
    And the controller is killed again and again, until "widgets" runs version "1.0.0"
    And I run `kubectl delete clusterextension widgets --wait=false`
    And the controller is killed again and again, until "widgets" is gone
    Then there have been at least 3 faults
    And the tasks that have run are "pre-install post-install pre-upgrade post-upgrade pre-rollback post-rollback pre-delete post-delete"
    And `kubectl get jobs,pods,serviceaccounts -n operators -o name` prints "serviceaccount/default"

  @exhaustive
  Scenario: With every reply lost, each hook still runs exactly once
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller reaches the API server through a faulty proxy
    And "widgets:1.0.0" is installed
    When each write lands, but its reply is lost
    And I run `kubectl delete clusterextension widgets --wait=false`
    Then "widgets" is gone
    And the tasks that have run are "pre-install post-install pre-delete post-delete"

  @exhaustive
  Scenario: Hooks are written as the extension's account, and an orphaning uninstall and its reinstall run none
    Given the chart "widgets:1.0.0" with a hook for each event
    And the ServiceAccount "installer" may do everything
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account installer --set password=fixed`
    Then every write to "jobs" was made as the ServiceAccount "installer"
    When I run `revisor uninstall widgets --orphan && revisor install ${REGISTRY}/widgets:1.0.0 -n operators --set password=fixed`
    Then the tasks that have run are "pre-install post-install"

  @exhaustive
  Scenario: Hooks wait for the pods of a first install, but not for ever
    Given the chart "widgets:1.0.0" with a hook for each event
    And the controller is running with "HTTP_PROXY=http://proxy.example.com:3128"
    When I install "widgets:1.0.0" with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: CRASHES_BEHIND, value: "http://proxy.example.com:3128"}]}}}
      """
    Then "widgets" reports Stalled True with "CrashLoopBackOff"
    And the tasks that have run are "pre-install"
    When I run `kubectl -n operators patch $(kubectl -n operators get pods -l app=widgets-operator -o name) --subresource status -p '{"status":{"startTime":"2020-01-01T00:00:00Z"}}'`
    Then the tasks that have run are "pre-install post-install"

  @exhaustive
  Scenario: Hooks after an upgrade run for a pod whose init container waits, and not again when it is ready
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running with "HTTP_PROXY=http://proxy.example.com:3128"
    And "widgets:1.0.0" is installed
    When I set the config of "widgets" to:
      """
      values: {password: other}
      deploymentConfig: {env: [{name: CRASHES_BEHIND, value: "http://proxy.example.com:3128"}]}
      """
    Then "widgets" reports Stalled True with "CrashLoopBackOff"
    And the tasks that have run are "pre-install post-install pre-upgrade"
    When I run `kubectl -n operators patch $(kubectl -n operators get pods -l app=widgets-operator --field-selector status.phase=Pending -o name) --subresource status -p '{"status":{"startTime":"2020-01-01T00:00:00Z","conditions":[{"type":"Initialized","status":"False"}]}}'`
    Then the tasks that have run are "pre-install post-install pre-upgrade post-upgrade"
    When I set the config of "widgets" to:
      """
      values: {password: other}
      """
    Then the revision "widgets-3" reports Succeeded True
    And the tasks that have run are "pre-install post-install pre-upgrade post-upgrade"

  @exhaustive
  Scenario: A history that is lost behind a failed hook runs none, and the hook that Helm left is replaced
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with a hook for each event
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --set images.pre-upgrade=failing`
    And I run `kubectl -n operators create serviceaccount hooks && kubectl -n operators annotate serviceaccount hooks helm.sh/hook=pre-upgrade`
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Stalled True/HookFailed
    When the controller stops
    And I run `kubectl delete revisions --all`
    And the controller starts
    Then the revision "widgets-3" reports Succeeded True
    And the controller is idle
    And the tasks that have run are "pre-install post-install pre-upgrade"

  @exhaustive
  Scenario: The chart of the real node installs and upgrades here too
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with the real operator, a generated certificate, webhooks and hooks
    And the controller is running
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the tasks that have run are "widgets-prepare widgets-confirm widgets-prepare widgets-confirm"

  @exhaustive
  Scenario: The key that a pre-install hook made outlasts a second attempt, and stays with its claim
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/key.yaml --
      {apiVersion: v1, kind: Secret, metadata: {name: key, annotations: {helm.sh/hook: pre-install}}, stringData: {key: {{ randAlpha 12 }} } }
      ---
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: database}
      spec:
        replicas: 0
        selector: {matchLabels: {app: database}}
        template:
          metadata: {labels: {app: database}}
          spec: {containers: [{name: main, image: example.com/db:1, envFrom: [{secretRef: {name: key}}]}]}
        volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      """
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --set image=example.com/unpullable --wait=false`
    And "widgets" reports Stalled True with "ImagePullBackOff"
    And I note {.data.key} of the Secret "key" as KEY
    When I run `revisor upgrade widgets --set image=example.com/operator`
    Then the Secret "key" has {.data.key} = "${KEY}"
    When I run `revisor uninstall widgets && revisor install ${REGISTRY}/widgets:1.0.0 -n operators`
    Then the Secret "key" has {.data.key} = "${KEY}"
