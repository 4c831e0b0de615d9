@metrics
Feature: Metrics

  @any-applier @any-group
  Scenario: Metrics tell what happened, but only to those who may read them
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the namespace "monitoring"
    And I run `kubectl create serviceaccount -n monitoring prometheus-k8s && kubectl create serviceaccount -n monitoring stranger`
    And I run `sed '/^apiVersion: monitoring/,$d' ${CHECKOUT}/config/monitoring/scrape.yaml | kubectl apply -f -`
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
    Then a scrape without a token gets the status 401
    And a scrape as "monitoring/stranger" gets the status 403
    And a scrape as "monitoring/prometheus-k8s" shows:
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
    And the scrape has every metric of Revisor that "config/monitoring/alerts.yaml" names
    And the scrape has every metric of Revisor that "docs/metrics.md" names

  Scenario: A folder without a certificate stops the start
    When the controller refuses to start with "--metrics-secure --metrics-cert-dir=${DIR}"
    Then the output contains "--metrics-cert-dir" and "must hold tls.crt and tls.key"
