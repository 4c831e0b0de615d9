@metrics
Feature: Metrics

  Scenario: Metrics tell what happened
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And I run `kubectl create namespace monitoring && kubectl create serviceaccount -n monitoring prometheus-k8s && sed '/^apiVersion: monitoring/,$d' ${CHECKOUT}/config/monitoring/scrape.yaml | kubectl apply -f -`
    And a serving certificate in the folder "tls"
    And the controller is running with "--metrics-secure --metrics-cert-dir=${DIR}/tls HTTPS_PROXY=http://me:hunter2@proxy.example.com"
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    And "widgets" runs version "2.0.0"
    And I delete the ConfigMap "widgets-settings"
    And I install "missing:1.0.0"
    And I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: absent}
      spec: {source: {type: Image, image: {ref: "${REGISTRY}/absent:1"}}}
      """
    Then a scrape as "monitoring/prometheus-k8s" shows:
      """
      revisor_catalog_condition{catalog="absent",reason="Retrying",status="True",type="Progressing"} 1
      revisor_drift_repairs_total{extension="widgets",kind="ConfigMap"} 1
      revisor_extension_condition{extension="missing",reason="Retrying",status="True",type="Degraded"} 1
      revisor_extension_condition{extension="widgets",reason="ProbesSucceeded",status="True",type="Available"} 1
      revisor_extension_info{bundle="widgets.v2.0.0",extension="widgets",install_namespace="operators",version="2.0.0"} 1
      revisor_extension_latest_revision{extension="widgets"} 2
      revisor_pull_duration_seconds_count{content="bundle"} 2
      revisor_pulls_total{content="bundle",result="success"} 2
      revisor_revisions_created_total{cause="install"} 1
      revisor_revisions_created_total{cause="proxy"} 0
      revisor_revisions_created_total{cause="upgrade"} 1
      revisor_rollout_duration_seconds_count{cause="install"} 1
      revisor_rollout_duration_seconds_count{cause="upgrade"} 1
      """
    And the scrape lacks "hunter2" or 'revisor_pulls_total{content="tag",result="failure"} 0'
    # The others have a series only in some states, which other scenarios reach.
    And the scrape has every metric of Revisor that "config/monitoring/alerts.yaml" names, other than "revisor_proxy_condition", "revisor_extension_hold", "revisor_extension_change_since_seconds", "revisor_policy_condition" and "revisor_policy_halted"
    And the scrape has every metric of Revisor that "docs/metrics.md" names, other than "revisor_policy_frozen", "revisor_extension_max_openshift_version", "revisor_proxy_condition", "revisor_extension_hold", "revisor_extension_available", "revisor_extension_change_since_seconds", "revisor_policy_condition" and "revisor_policy_halted"

  Scenario: Metrics tell of a halted wave, and of what waits
    Given the cluster is the local one
    And a serving certificate in the folder "tls"
    And I run `kubectl create serviceaccount -n operators prometheus && kubectl create clusterrolebinding prometheus --clusterrole=system:monitoring --serviceaccount=operators:prometheus`
    And the controller is running
    And 2 extensions in three waves, of which "app0s" crashes behind "http://proxy.invalid:3128"
    And the rollout policy is `{}`
    And the bundle "app1s:1.1.0"
    And I run `revisor upgrade app1s ${REGISTRY}/app1s:1.1.0 --approval Manual`
    When the controller restarts with "--metrics-secure --metrics-cert-dir=${DIR}/tls HTTP_PROXY=http://proxy.invalid:3128"
    Then a scrape as "operators/prometheus" shows:
      """
      revisor_extension_available{extension="app1s",latest="1.1.0",next="1.1.0",other_channel="",other_version=""} 1
      revisor_extension_change_since_seconds{extension="app0s",kind="Proxy",state="Failed"} 1...
      revisor_extension_change_since_seconds{extension="app1s",kind="Proxy",state="AwaitingTurn"} 1...
      revisor_extension_change_since_seconds{extension="app1s",kind="Upgrade",state="Held"} 1...
      revisor_policy_condition{policy="pace",reason="Halted",status="True",type="Stalled"} 1
      revisor_policy_frozen{policy="pace"} 0
      revisor_policy_halted{extension="app0s",kind="Proxy",policy="pace",wave="0"} 1
      """
    When I run `kubectl patch clusterrolloutpolicy pace --type merge -p 'spec: {freezes: [{reason: year end}]}'`
    Then a scrape as "operators/prometheus" shows:
      """
      revisor_extension_hold{extension="app1s",gate="Freeze"} 1
      revisor_policy_frozen{policy="pace"} 1
      """

  Scenario: A folder without a certificate stops the start
    When the controller refuses to start with "--metrics-secure --metrics-cert-dir=${DIR}"
    Then the output contains "--metrics-cert-dir" and "must hold tls.crt and tls.key"
