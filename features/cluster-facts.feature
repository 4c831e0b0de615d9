@cluster-facts
Feature: What a proxy, a registry's CA and a catalog take from the cluster

  Scenario: An extension's own proxy spares the API server
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And the controller is running
    And I note {.spec.clusterIP} of the Service "default/kubernetes" as API_ADDRESS
    And I run `kubectl create secret generic proxy -n operators --from-literal HTTPS_PROXY=http://own.invalid`
    When I run `echo 'deploymentConfig: {env: [{name: HTTPS_PROXY, value: "http://own.invalid"}]}' | revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config -`
    And I run `echo 'deploymentConfig: {envFrom: [{secretRef: {name: proxy}}]}' | revisor install ${REGISTRY}/gadgets:1.0.0 -n operators --config -`
    Then every container of "widgets" has:
      | no_proxy | .cluster.local,.svc,${API_ADDRESS},127.0.0.1,localhost |
    And every container of "gadgets" has:
      | NO_PROXY | .cluster.local,.svc,${API_ADDRESS},127.0.0.1,localhost |

  Scenario: OpenShift's user-ca-bundle is trusted for pulls, and reaches no operator
    Given a registry at PRIVATE with a private CA in "cas" and the login "robot:secret"
    And the bundle "widgets:1.0.0"
    And the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config"
    And I run `kubectl create configmap user-ca-bundle -n openshift-config --from-file ca-bundle.crt=cas/ca.crt`
    And I run `kubectl create secret docker-registry pull -n operators --docker-server ${PRIVATE} --docker-username robot --docker-password secret`
    And the controller is running with "--global-pull-secret=operators/pull"
    When I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: widgets}
      spec: {namespace: operators, source: {sourceType: Image, image: {ref: "${PRIVATE}/widgets:1.0.0"}}}
      """
    Then "widgets" runs version "1.0.0"
    And every container of "widgets" has:
      | SSL_CERT_FILE | <unset> |

  Scenario: A wrong proxy password and an edit under a pin show in status and in metrics
    Given the bundle "widgets:1.0.0"
    And a serving certificate in the folder "tls"
    And I run `kubectl create serviceaccount -n operators prometheus && kubectl create clusterrolebinding prometheus --clusterrole=system:monitoring --serviceaccount=operators:prometheus`
    And the forward proxy CORP
    And the forward proxy CORP requires the login "ops:right"
    And the proxy login in the Secret "login" is "ops:wrong"
    And the controller is running with "--metrics-secure --metrics-cert-dir=${DIR}/tls"
    And "widgets:1.0.0" is installed
    When the ClusterProxy is:
      """
      httpProxy: ${CORP}
      credentialsSecretRef: {name: login}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      """
    And I run `kubectl patch clusterextension widgets --type merge -p '{"spec": {"rollout": {"pinnedRevision": 1}, "config": {"configType": "Inline", "inline": {"deploymentConfig": {"env": [{"name": "LEVEL", "value": "debug"}]}}}}}'`
    Then the ClusterProxy "cluster" has {.status.extensions} = "no extension has it, since it has never been valid"
    And `revisor status widgets` shows "the edit of the config has no effect while revision 1 is pinned"
    And a scrape as "operators/prometheus" shows:
      """
      revisor_extension_hold{extension="widgets",gate="Pin"} 1
      revisor_proxy_condition{proxy="cluster",reason="InvalidProxyConfig",status="True",type="Degraded"} 1
      """

  @slow
  Scenario: A catalog that was copied from OLMv0 follows its template, and says when it cannot
    Given OLMv0 is running
    And the controller is running
    And the bundle "widgets:1.0.0"
    And the catalog image "community":
      | bundle        |
      | widgets:1.0.0 |
    And the catalog image "for-1":
      | bundle        |
      | widgets:1.0.0 |
    And OLMv0 has installed "widgets:1.0.0"
    And I run `kubectl annotate catalogsource -n olm community olm.catalogImageTemplate='${REGISTRY}/for-{kube_major_version}:latest'`
    And `kubectl get catalogsource -n olm community -o jsonpath={.spec.image}` prints "${REGISTRY}/for-1:latest"
    When I run `revisor migrate widgets`
    Then the catalog "community" reports Progressing True/Succeeded with "/for-1:latest, which the annotation"
    When I run `kubectl annotate clustercatalog community --overwrite olm.catalogImageTemplate='${REGISTRY}/for-1:v{kube_major_version}'`
    Then the catalog "community" reports Progressing True/Retrying with "for-1:v1" and "the last good content stays in use"
    When I run `kubectl annotate clustercatalog community olm.catalogImageTemplate-`
    Then the catalog "community" reports Progressing True/Succeeded with "/for-1:latest"

  @slow
  Scenario: A copy of one of OpenShift's default catalogs follows OpenShift's version
    Given OLMv0 is running
    And the controller is running
    And the bundle "widgets:1.0.0"
    And the catalog image "community":
      | bundle        |
      | widgets:1.0.0 |
    And a stand-in CRD for the cluster-scoped kind "ClusterVersion" of "config.openshift.io/v1"
    And OpenShift's version is "4.18.3"
    And the catalog image "community" is OpenShift's default catalog, with the tags "v4.18" and "v4.19"
    And OLMv0 has installed "widgets:1.0.0"
    And I run `kubectl patch subscription widgets -n operators --type merge -p '{"spec": {"source": "community-operators", "sourceNamespace": "openshift-marketplace"}}'`
    When I run `revisor migrate widgets`
    Then the catalog "community-operators" reports Progressing True/Succeeded with "/community:v4.18"
    When OpenShift's version is "4.19.0-rc.1"
    And the controller restarts
    Then the catalog "community-operators" reports Progressing True/Succeeded with "/community:v4.19"
