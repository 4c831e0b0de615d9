@verification
Feature: A rollout is judged by what follows it

  Background:
    Given the bundles "widgets:1.0.0", "widgets:1.1.0" and "widgets:1.2.0" with a status for Widgets

  Rule: Upgrades from a catalog

    Background:
      Given the controller is running with "--leader-elect"
      And the bundles "gadgets:1.0.0" and "gadgets:1.1.0"
      And the catalog "main":
        | bundle        |
        | widgets:1.0.0 |
        | gadgets:1.0.0 |
      And I run `revisor install widgets -n operators`

    Scenario: One of 40 stays unhealthy, so the upgrade is rolled back by the next leader, and no later wave starts
      Given 40 healthy Widgets
      And I run `revisor upgrade widgets --verify-for 1h --on-failure Rollback && revisor install gadgets -n operators && kubectl label clusterextension gadgets olm.operatorframework.io/wave=1`
      And the rollout policy is `{}`
      And the catalog "main" comes to offer:
        | bundle        | replaces |
        | widgets:1.0.0 |          |
        | widgets:1.1.0 | 1.0.0    |
        | widgets:1.2.0 | 1.1.0    |
        | gadgets:1.0.0 |          |
        | gadgets:1.1.0 | 1.0.0    |
      And "widgets" reports Ready False/Verifying with "40 of 40 healthy"
      When the operator reports "db-7" as broken with "no quorum"
      And the controller starts with "--leader-elect"
      And the leader is killed
      Then `revisor status widgets` shows "39 of 40 healthy, 60 minutes left" and "the upgrade to 1.2.0 waits for the verdict"
      When the watch over "widgets" is cut to 1s
      Then "widgets" reports Progressing False/RolledBack with "1.1.0 failed its verification" and "went back to 1.0.0"
      And `revisor status widgets` shows "Widget operators/db-7: Ready is False: no quorum" and "revisor approve widgets"
      And `revisor history widgets | grep 'Archived *Failed'` shows "1.1.0" and "db-7: Ready is False: no quorum"
      And the rollout policy reports Stalled True/Halted with "widgets"
      And "gadgets" still has 1 revision

    Scenario: Without Rollback a failure halts the path, and a retry judges by the same baseline
      Given 3 healthy Widgets
      And I run `revisor upgrade widgets --version 1.0.0 --verify-for 1h`
      And the catalog "main" comes to offer:
        | bundle        | replaces |
        | widgets:1.0.0 |          |
        | widgets:1.1.0 | 1.0.0    |
        | widgets:1.2.0 | 1.1.0    |
      And the ClusterExtension "widgets" has {.status.available.latest} = "1.2.0"
      When I run `revisor upgrade widgets --version '<=1.2.0' --wait=false`
      And "widgets" reports Verified Unknown/Verifying with "verifying 1.1.0"
      And the operator reports "db-1" as broken with "no quorum"
      And I try `revisor upgrade widgets --verify-for 1s`
      Then it fails with "failed its verification", "db-1" and "revisor retry widgets"
      When I try `revisor retry widgets`
      Then it fails with "Revision 3: verify 1.1.0 again", "1.1.0 failed its verification as revision 3" and "1 of 3"
      When the operator reports "db-1" as healthy
      And I run `revisor retry widgets`
      Then the output contains "1.2.0 passed: 3 of 3 healthy" and "widgets runs revision 5 (1.2.0)"
      And `kubectl get clusterextension widgets -o yaml` does not show "failedBundles" and "operatorframework.io/failures"

  Rule: Upgrades of an image

    Scenario: What was broken before, is edited, is deleted or recovers fails nothing, and a new proxy leaves the watch as it is
      Given the controller is running
      And "widgets:1.0.0" is installed
      And 5 healthy Widgets
      And the operator reports "db-1" as broken with "old trouble"
      When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0 --verify-for 1h --on-failure Rollback --wait=false`
      And "widgets" reports Verified Unknown/Verifying with "4 of 4 healthy"
      And I run `kubectl -n operators patch widget db-2 --type merge -p '{"spec":{"size":9}}' && kubectl -n operators delete widget db-3`
      And the operator reports "db-2" and "db-4" as broken with "restarting"
      And I note {.status.verification.until} of the ClusterExtensionRevision "widgets-2" as UNTIL
      And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
      Then the ClusterExtensionRevision "widgets-3" has {.status.verification.until} {.status.verification.regressed} = "${UNTIL} 1"
      When the operator reports "db-4" as healthy
      And the watch over "widgets" is cut to 1s
      Then "widgets" reports Verified True with "1.1.0 passed: 2 of 4 healthy, 2 edited or deleted"
      And "widgets" reports Ready True

    Scenario: Without verify, a pod that goes down after the rollout and stays down fails it
      Given the cluster is the local one
      And a serving certificate in the folder "tls"
      And I run `kubectl create serviceaccount -n operators prometheus && kubectl create clusterrolebinding prometheus --clusterrole=system:monitoring --serviceaccount=operators:prometheus`
      And the controller is running with "--metrics-secure --metrics-cert-dir=${DIR}/tls"
      And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && revisor upgrade widgets ${REGISTRY}/widgets:1.1.0 --on-failure Rollback`
      When the pods of "widgets" crash
      And a workload of the revision "widgets-2" has been down for 2 minutes
      Then "widgets" reports Progressing False/RolledBack with "1.1.0 failed its verification", "down for 2 minutes" and "CrashLoopBackOff"
      And the ClusterExtension "widgets" has {.status.install.bundle.version} {.status.failedBundles[*].version} = "1.0.0 1.1.0"
      And a scrape as "operators/prometheus" shows:
        """
        revisor_extension_condition{extension="widgets",reason="VerificationFailed",status="False",type="Verified"} 1
        revisor_verifications_total{result="failure"} 1
        """
      When I run `revisor retry widgets`
      Then "widgets" runs version "1.1.0"

    Scenario: A check that cannot be followed holds the upgrade, and so does a list that fails, at the start and at the end
      Given the controller reaches the API server through a faulty proxy
      And "widgets:1.0.0" is installed
      And 2 healthy Widgets
      When I change the spec of "widgets":
        """
        source: {image: {ref: "${REGISTRY}/widgets:1.1.0"}}
        rollout: {verify: {checks: [{kind: Widget, healthy: "self.status.phase = 'Running'"}]}}
        """
      Then "widgets" reports Stalled True/InvalidConfiguration with "checks[0].healthy, for Widget: at 1:19: Syntax error"
      And `kubectl get clusterextension widgets -o yaml | revisor plan -f - 2>&1 || true` shows "at 1:19: Syntax error"
      When I change the spec of "widgets":
        """
        rollout: {verify: {checks: [{kind: Widget, healthy: "self.status.pahse == 'Running'"}]}}
        """
      Then "widgets" reports Progressing True with "it can judge no object" and "no such key: pahse"
      And `revisor diff widgets || true` shows "blocked: " and "it can judge no object"
      When the controller's lists of "widgets" get the status 500
      And I change the spec of "widgets":
        """
        rollout: {verify: {checks: [{kind: Widget, healthy: "self.status.phase == 'Running'"}, {kind: Wigdet, healthy: "true"}]}}
        """
      Then the revision "widgets-2" reports Validated Unknown with "noting which custom resources are healthy" and "listing widgets"
      And "widgets" warns of "the check for Wigdet judges nothing" and "Widget.example.com"
      When the faults end
      And "widgets" reports Verified Unknown/Verifying with "2 of 2 healthy"
      And the controller's lists of "widgets" get the status 500
      And the watch over "widgets" is cut to 1s
      Then "widgets" reports Verified Unknown/Retrying with "no verdict while this lasts"

  Rule: Charts

    @exhaustive
    Scenario: An install follows its watch, and a chart that breaks its own custom resource is rolled back
      Given the charts "sprockets:1.0.0" and "sprockets:1.1.0" with these files:
        """
        -- crds/sprockets.yaml --
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: widgets.example.com}
        spec:
          group: example.com
          scope: Namespaced
          names: {plural: widgets, kind: Widget}
          versions:
            - name: v1
              served: true
              storage: true
              subresources: {status: {}}
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
        -- templates/own.yaml --
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: own}
        spec: {color: {{ .Chart.Version | quote }}}
        """
      And the controller is running
      When I run `revisor install oci://${REGISTRY}/sprockets -n operators --version 1.0.0 --verify-for 2s --on-failure Rollback`
      Then the output contains "verification: 1.0.0 passed with the workloads only"
      Given 2 healthy Widgets
      And the operator reports "own" as healthy
      When I run `revisor upgrade sprockets --version 1.1.0 --verify-for 1h --wait=false`
      And "sprockets" reports Verified Unknown/Verifying with "verifying 1.1.0" and "3 of 3 healthy"
      And the operator reports "own" as broken with "no quorum"
      And I try `revisor upgrade sprockets --verify-for 1s`
      Then it fails with "1.1.0 failed its verification" and "Widget operators/own: Ready is False: no quorum"
      When the operator reports "own" as healthy
      Then "sprockets" reports Progressing False/RolledBack with "went back to 1.0.0"
      And `kubectl -n operators get widget own -o jsonpath={.spec.color}` prints "1.0.0"
