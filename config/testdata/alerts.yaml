rule_files: [rules.json]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'revisor_policy_halted{policy="pace",kind="Proxy",wave="0",extension="widgets"}', values: 1 1 1 stale}
      - {series: 'revisor_policy_condition{policy="pace",type="Stalled",status="True",reason="Halted"}', values: 1 1 1}
      - {series: 'revisor_policy_condition{policy="night",type="Stalled",status="True",reason="InvalidConfiguration"}', values: 1 1 1}
    alert_rule_test:
      - {alertname: RevisorWaveHalted, eval_time: 0m}
      - alertname: RevisorWaveHalted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, policy: pace, kind: Proxy, extension: widgets}
            exp_annotations: {summary: "A change (Proxy) made widgets fail, and the policy pace holds the rest."}
      - {alertname: RevisorWaveHalted, eval_time: 15m}
      - alertname: RevisorPolicyInvalid
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, policy: night}
            exp_annotations: {summary: "The policy night is invalid, and holds what it selects. Run `kubectl get rolloutpolicies`."}

  - interval: 1m
    input_series:
      - {series: 'revisor_extension_condition{extension="widgets",type="IncompatibleWithNextOpenShift",status="True"}', values: 1+0x10}
      - {series: 'revisor_extension_condition{extension="gadgets",type="IncompatibleWithNextOpenShift",status="False"}', values: 1+0x10}
    alert_rule_test:
      - alertname: RevisorExtensionIncompatibleWithNextOpenShift
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, extension: widgets}
            exp_annotations: {summary: "Upgrade widgets before OpenShift's next minor version. Run `revisor status widgets`."}

  - interval: 5m
    input_series:
      - {series: 'revisor_extension_condition{extension="widgets",type="Verified",status="False",reason="VerificationFailed"}', values: 1+0x5}
      - {series: 'revisor_extension_condition{extension="gadgets",type="Verified",status="Unknown",reason="Retrying"}', values: 1+0x5}
      - {series: 'revisor_extension_condition{extension="stores",type="Verified",status="Unknown",reason="Verifying"}', values: 1+0x5}
    alert_rule_test:
      - alertname: RevisorVerificationFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, extension: widgets}
            exp_annotations: {summary: "A rollout of widgets has failed its verification. Run `revisor status widgets`."}
      - {alertname: RevisorVerificationHasNoVerdict, eval_time: 10m}
      - alertname: RevisorVerificationHasNoVerdict
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, extension: gadgets}
            exp_annotations: {summary: "The custom resources of gadgets cannot be judged. Run `revisor status gadgets`."}

  # Each series is the time since which a change has waited. The clock starts at 0, so a week ago is negative.
  - interval: 5m
    input_series:
      - {series: 'revisor_extension_change_since_seconds{extension="widgets",kind="Upgrade",state="AwaitingWindow"}', values: -604800+0x310}
      - {series: 'revisor_extension_change_since_seconds{extension="gadgets",kind="Upgrade",state="Held"}', values: -604800+0x310}
      - {series: 'revisor_extension_condition{extension="gadgets",type="UpgradeAvailable",status="True",reason="AwaitingApproval"}', values: 1+0x310}
    alert_rule_test:
      - {alertname: RevisorChangeWaitsLong, eval_time: 23h}
      - alertname: RevisorChangeWaitsLong
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, extension: widgets, kind: Upgrade}
            exp_annotations: {summary: "A change (Upgrade) to widgets has waited over 8 days. Run `revisor status widgets`."}
      - {alertname: RevisorUpgradeAwaitsApproval, eval_time: 23h}
      - alertname: RevisorUpgradeAwaitsApproval
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, extension: gadgets}
            exp_annotations: {summary: "An upgrade waits. Run `revisor diff gadgets`, then `revisor approve gadgets`."}

  - interval: 5m
    input_series:
      - {series: 'revisor_extension_hold{extension="widgets",gate="Pin"}', values: 1+0x15}
      - {series: 'revisor_extension_hold{extension="gadgets",gate="Window"}', values: 1+0x15}
      - {series: 'revisor_extension_hold{extension="stores",gate="Freeze"}', values: 1+0x15}
      - {series: 'revisor_proxy_condition{proxy="cluster",type="Degraded",status="True",reason="InvalidProxyConfig"}', values: 1 1 1 stale}
      - {series: revisor_proxy_login_failures_total, values: 0 4 8 12 12 12 12 12}
    alert_rule_test:
      - {alertname: RevisorFreezeHoldsChange, eval_time: 10m}
      - alertname: RevisorFreezeHoldsChange
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, extension: stores}
            exp_annotations: {summary: "A freeze holds a change to stores. Run `revisor status stores`."}
      - {alertname: RevisorPinHidesEdit, eval_time: 55m}
      - alertname: RevisorPinHidesEdit
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, extension: widgets}
            exp_annotations: {summary: "An edit of widgets has no effect, since it is pinned. Run `revisor status widgets`."}
      - alertname: RevisorProxyDegraded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, reason: InvalidProxyConfig}
            exp_annotations: {summary: "The ClusterProxy needs attention (InvalidProxyConfig). Run `kubectl get clusterproxy -o wide`."}
      - {alertname: RevisorProxyDegraded, eval_time: 15m}
      - alertname: RevisorProxyRefusesLogin
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The proxy refuses the user name or password that Revisor and the operators have.}
      - {alertname: RevisorProxyRefusesLogin, eval_time: 35m}
