# Example alerts. Without the Prometheus Operator, the content of spec is a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: revisor
  namespace: revisor-system
spec:
  groups:
    - name: revisor
      rules:
        - alert: RevisorHasNoLeader
          expr: absent(leader_election_master_status{name="revisor"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of Revisor is working. Operators keep running, but nothing is changed or repaired.
        - alert: RevisorExtensionUnavailable
          expr: |
            max by (extension) (revisor_extension_condition{type="Available", status="False"})
            and on (extension) revisor_extension_condition{type="Installed", status="True"}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.extension }} is installed, but has no available replica. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorExtensionDegraded
          expr: max by (extension) (revisor_extension_condition{type="Degraded", status="True"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.extension }} needs attention. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorVerificationFailed
          expr: max by (extension) (revisor_extension_condition{type="Verified", status="False"})
          labels: {severity: critical}
          annotations:
            summary: "A rollout of {{ $labels.extension }} has failed its verification. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorVerificationHasNoVerdict
          expr: max by (extension) (revisor_extension_condition{type="Verified", reason="Retrying"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The custom resources of {{ $labels.extension }} cannot be judged. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorRolloutStuck
          expr: max by (extension) (revisor_extension_condition{type="Progressing", reason=~"RollingOut|Uninstalling"})
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "A change to {{ $labels.extension }} does not finish. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorExtensionIncompatibleWithNextOpenShift
          expr: max by (extension) (revisor_extension_condition{type="IncompatibleWithNextOpenShift", status="True"})
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Upgrade {{ $labels.extension }} before OpenShift's next minor version. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorUpgradeAwaitsApproval
          expr: max by (extension) (revisor_extension_condition{type="UpgradeAvailable", reason="AwaitingApproval"})
          for: 24h
          labels: {severity: info}
          annotations:
            summary: "An upgrade waits. Run `revisor diff {{ $labels.extension }}`, then `revisor approve {{ $labels.extension }}`."
        - alert: RevisorChangeWaitsLong
          expr: time() - min by (extension, kind) (revisor_extension_change_since_seconds{state=~"AwaitingAge|AwaitingWindow|AwaitingTurn"}) > 8 * 86400
          labels: {severity: warning}
          annotations:
            summary: "A change ({{ $labels.kind }}) to {{ $labels.extension }} has waited over 8 days. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorWaveHalted
          expr: max by (policy, kind, extension) (revisor_policy_halted)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A change ({{ $labels.kind }}) made {{ $labels.extension }} fail, and the policy {{ $labels.policy }} holds the rest."
        - alert: RevisorPolicyInvalid
          expr: max by (policy) (revisor_policy_condition{type="Stalled", reason="InvalidConfiguration"})
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The policy {{ $labels.policy }} is invalid, and holds what it selects. Run `kubectl get rolloutpolicies`."
        - alert: RevisorFreezeHoldsChange
          expr: max by (extension) (revisor_extension_hold{gate="Freeze"})
          for: 15m
          labels: {severity: info}
          annotations:
            summary: "A freeze holds a change to {{ $labels.extension }}. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorPinHidesEdit
          expr: max by (extension) (revisor_extension_hold{gate="Pin"})
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "An edit of {{ $labels.extension }} has no effect, since it is pinned. Run `revisor status {{ $labels.extension }}`."
        - alert: RevisorProxyDegraded
          expr: max by (reason) (revisor_proxy_condition{type="Degraded", status="True"})
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The ClusterProxy needs attention ({{ $labels.reason }}). Run `kubectl get clusterproxy -o wide`."
        - alert: RevisorProxyRefusesLogin
          expr: sum(increase(revisor_proxy_login_failures_total[10m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The proxy refuses the user name or password that Revisor and the operators have.
        - alert: RevisorDriftKeepsComing
          expr: sum by (extension, kind) (increase(revisor_drift_repairs_total[30m])) > 5
          labels: {severity: warning}
          annotations:
            summary: "Something keeps changing a {{ $labels.kind }} of {{ $labels.extension }}. Its DriftRepaired events name the object."
        - alert: RevisorPullsFail
          expr: sum by (content) (increase(revisor_pulls_total{result="failure"}[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "Revisor keeps failing to fetch a {{ $labels.content }}. Check the registry, the pull secret and the proxy."
        - alert: RevisorCatalogNotServing
          expr: max by (catalog) (revisor_catalog_condition{type="Serving", status="False", reason!="UserSpecifiedUnavailable"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The catalog {{ $labels.catalog }} cannot be read, so its extensions get no upgrades."
