@cluster-proxy
Feature: A validated cluster proxy
  The name registry.corp.test is known only to the forward proxies, which lead it to the test registry.

  Background:
    Given the forward proxy CORP
    And the bundle "widgets:1.0.0" with an init container and a sidecar

  Scenario: Every container gets the proxy and a merged noProxy, and an edit reaches every extension
    Given the bundle "gadgets:1.0.0"
    And the forward proxy NEXT
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: " *.Corp.example , DB:5432,FD00::1"
      """
    And I install "widgets:1.0.0"
    And I install "gadgets:1.0.0"
    When the controller starts
    Then the ClusterProxy reports Available True with "the credentials are unverified"
    And I note {.status.noProxy} of the ClusterProxy "cluster" as MERGED
    And `echo ${MERGED}` shows ".cluster.local,.corp.example,.svc,", ",127.0.0.1," and ",db:5432,fd00::1,"
    And every container of "widgets" has:
      | HTTP_PROXY  | ${CORP}   |
      | HTTPS_PROXY | <unset>   |
      | NO_PROXY    | ${MERGED} |
      | no_proxy    | ${MERGED} |
    When the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY  | <unset> |
      | HTTPS_PROXY | ${NEXT} |
    And every container of "gadgets" has:
      | HTTPS_PROXY | ${NEXT} |
    And the ClusterProxy "cluster" has {.status.httpProxy}|{.status.httpsProxy} = "|${NEXT}"

  Scenario: A wrong password changes nothing, the right one makes one revision, and neither is shown
    Given the proxy login in the Secret "login" is "ops:hunter2/first"
    And the forward proxy CORP requires the login "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      """
    And the controller is running
    And "widgets:1.0.0" is installed
    When the proxy login in the Secret "login" is "ops:hunter2-second"
    Then the ClusterProxy reports Degraded True/InvalidProxyConfig with "spec.readinessEndpoints[0]" and "407"
    And every container of "widgets" has:
      | HTTP_PROXY | http://ops:hunter2%2Ffirst@${CORP_ADDRESS} |
    And `kubectl get revisions,clusterextensions,clusterproxies,events -A -o json` does not show "hunter2"
    # The probe that failed is retried.
    When the forward proxy CORP requires the login "ops:hunter2-second"
    Then every container of "widgets" has:
      | HTTP_PROXY | http://ops:hunter2-second@${CORP_ADDRESS} |
    And "widgets" still has 2 revisions
    And `kubectl get revisions,clusterextensions,clusterproxies,events -A -o json` does not show "hunter2"
    And no metric holds "hunter2"
    And the controller's log lacks "hunter2"

  Scenario: A bad edit is named field by field, and the last good settings stay, also across a restart
    Given the private CA "corp"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      trustedCA: {name: corp-ca}
      """
    And the controller is running
    And "widgets:1.0.0" is installed
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp" and "-----BEGIN CERTIFICATE----- MIIB"
    And I patch the ClusterProxy "cluster":
      """
      spec: {httpProxy: "ftp://${CORP_ADDRESS}"}
      """
    Then the ClusterProxy reports Degraded True/InvalidProxyConfig with 'spec.httpProxy: "ftp://${CORP_ADDRESS}"', "spec.trustedCA: ConfigMap revisor-system/corp-ca" and "damaged"
    And every container of "widgets" trusts the system's roots and only the CA "corp"
    And the ConfigMap "revisor-system/revisor-trusted-ca-bundle" holds the system's roots and only the CA "corp"
    When I start counting requests
    And the controller restarts with "HTTP_PROXY=http://other.invalid:3128"
    Then the controller's log contains "Proxy settings in effect"
    And the controller has written nothing

  Scenario: A ClusterProxy wins over the status of OpenShift's proxy, and that over the environment
    Given the private CA "shift"
    And the controller is running with "HTTPS_PROXY=http://environment.invalid:3128"
    And "widgets:1.0.0" is installed
    When the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    # OpenShift has not validated a spec until it shows in status. It also fills labelled ConfigMaps itself.
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpProxy: "http://shift.invalid:3128", httpsProxy: "http://shift.invalid:3128", trustedCA: {name: user-ca}}
      status: {httpsProxy: "http://shift.invalid:3128"}
      """
    Then every container of "widgets" trusts the system's roots and only the CA "shift"
    When I run `kubectl -n operators create configmap wants-ca -o yaml --dry-run=client | kubectl label --local -f - -o yaml config.openshift.io/inject-trusted-cabundle=true | kubectl create -f -`
    And the ClusterProxy is:
      """
      httpsProxy: ${CORP}
      """
    Then every container of "widgets" has:
      | HTTPS_PROXY   | ${CORP} |
      | SSL_CERT_FILE | <unset> |
    When I delete the ClusterProxy "cluster"
    Then every container of "widgets" has:
      | HTTP_PROXY  | <unset>                   |
      | HTTPS_PROXY | http://shift.invalid:3128 |
    And the Secret "revisor-system/revisor-validated-proxy" is gone
    And the ConfigMap "wants-ca" has {.data} = ""

  Scenario: While a ClusterProxy has never been valid the environment changes nothing, and an empty one means no proxy
    Given the controller is running with "HTTPS_PROXY=http://first.invalid:3128"
    And "widgets:1.0.0" is installed
    When the ClusterProxy is:
      """
      noProxy: alone.example
      """
    And the ClusterProxy reports Available False/NeverValid
    And the controller restarts with "HTTPS_PROXY=http://second.invalid:3128"
    Then "widgets" reports Progressing True with "ClusterProxy cluster has never been valid"
    And "widgets" still has 1 revision
    When I patch the ClusterProxy "cluster":
      """
      spec: {noProxy: null}
      """
    Then every container of "widgets" has:
      | HTTPS_PROXY | <unset> |
      | NO_PROXY    | <unset> |
    And "widgets" still has 2 revisions

  Scenario: noProxy follows the cluster's networks, and outlasts an input that cannot be read
    Given the cluster is the local one
    And the scenario ends by running `kubectl -n kube-system delete --ignore-not-found configmap kubeadm-config cluster-config-v1`
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: localhost,b
      """
    And the ClusterProxy "cluster" has {.status.noProxy} = ".cluster.local,.svc,10.96.0.0/16,10.96.0.1,127.0.0.1,b,localhost"
    When I apply:
      """
      apiVersion: networking.k8s.io/v1
      kind: ServiceCIDR
      metadata: {name: more}
      spec: {cidrs: [10.97.0.0/24]}
      ---
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: kubeadm-config, namespace: kube-system}
      data: {ClusterConfiguration: "networking: {podSubnet: 10.244.0.0/16}"}
      """
    And the scenario ends by running `kubectl delete servicecidr more --wait=false && { kubectl patch servicecidr more --type=merge -p '{"metadata":{"finalizers":null}}' || ! kubectl get servicecidr more; }`
    Then the ClusterProxy "cluster" has {.status.noProxy} = ".cluster.local,.svc,10.244.0.0/16,10.96.0.0/16,10.96.0.1,10.97.0.0/24,127.0.0.1,b,localhost"
    When I patch the ConfigMap "kube-system/kubeadm-config":
      """
      data: {ClusterConfiguration: "networking: ["}
      """
    Then the ClusterProxy reports Degraded True/ClusterFactsUnreadable with "kube-system/kubeadm-config"
    When the controller stops
    And I delete the ConfigMap "kube-system/kubeadm-config"
    And the controller starts
    Then the ClusterProxy reports Degraded False
    And the ClusterProxy "cluster" has {.status.noProxy} = ".cluster.local,.svc,10.244.0.0/16,10.96.0.0/16,10.96.0.1,10.97.0.0/24,127.0.0.1,b,localhost"

  Scenario: noProxy follows OpenShift's networks
    Given the cluster is the local one
    And the scenario ends by running `kubectl -n kube-system delete --ignore-not-found configmap kubeadm-config cluster-config-v1`
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: localhost,b
      """
    When the cluster serves OpenShift's configuration kinds
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Network
      metadata: {name: cluster}
      status: {clusterNetwork: [{cidr: 10.0.0.0/14}], serviceNetwork: [172.30.0.0/16]}
      ---
      apiVersion: config.openshift.io/v1
      kind: Infrastructure
      metadata: {name: cluster}
      status: {apiServerInternalURL: "https://api:6443", platformStatus: {type: AWS, aws: {region: us-east-1}}}
      ---
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: cluster-config-v1, namespace: kube-system}
      data: {install-config: "networking: {machineNetwork: [{cidr: 192.168.0.0/24}]}"}
      """
    Then the ClusterProxy "cluster" has {.status.noProxy} = ".cluster.local,.ec2.internal,.svc,10.0.0.0/14,10.96.0.0/16,10.96.0.1,127.0.0.1,169.254.169.254,172.30.0.0/16,192.168.0.0/24,api,b,localhost"
    When I patch the ClusterProxy "cluster":
      """
      spec: {noProxy: "*"}
      """
    Then the ClusterProxy "cluster" has {.status.noProxy} = "*"

  Scenario: Pulls go through an intercepting proxy, once its CA is trusted
    Given the private CAs "old" and "new"
    And the forward proxy CORP intercepts TLS with the CA "old"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      httpsProxy: ${CORP}
      credentialsSecretRef: {name: login}
      """
    And the ClusterProxy reports Available True
    When I install "registry.corp.test/widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "unknown authority"
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old"
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    Then "widgets" runs version "1.0.0"
    And every container of "widgets" trusts the system's roots and only the CA "old"
    And the forward proxy CORP has carried "registry.corp.test/v2/widgets/manifests/" and "GET registry.corp.test/v2/widgets/blobs/"
    And every request to the registry was intercepted by the forward proxy CORP

  @exhaustive
  Scenario: A CA is dropped only once the proxy has left it, and an upgrade is pulled under the new one
    Given the bundle "widgets:1.1.0"
    And the private CAs "old" and "new"
    And the forward proxy CORP intercepts TLS with the CA "old"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old" and "new"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      httpsProxy: ${CORP}
      trustedCA: {name: corp-ca}
      readinessEndpoints: ["https://registry.corp.test/v2/"]
      """
    And the controller is running
    And I install "registry.corp.test/widgets:1.0.0"
    And every container of "widgets" trusts the system's roots and only the CAs "old" and "new"
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "new"
    Then the ClusterProxy reports Degraded True with "unknown authority"
    When the forward proxy CORP intercepts TLS with the CA "new"
    Then every container of "widgets" trusts the system's roots and only the CA "new"
    When I upgrade "widgets" to "1.1.0"
    Then "widgets" runs version "1.1.0"
    And "widgets" has these revisions:
      | cause                    |
      |                          |
      | proxy changed: trustedCA |
      | upgrade 1.0.0 → 1.1.0    |

  @any-group
  Scenario: A ConfigMap that asks for the trusted CA gets it, and keeps the rest
    Given the private CAs "old" and "new"
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: wants-ca, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}
      data: {mine: kept}
      ---
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: declines-ca, labels: {config.openshift.io/inject-trusted-cabundle: "false"}}
      """
    And the controller is running
    And the ConfigMap "operators/wants-ca" holds the system's roots and no private CA
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old" and "new"
    And the ClusterProxy is:
      """
      trustedCA: {name: corp-ca}
      """
    Then the ConfigMap "operators/wants-ca" holds the system's roots and only the CAs "old" and "new"
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "new"
    And I patch the ConfigMap "wants-ca":
      """
      data: {ca-bundle.crt: edited}
      """
    Then the ConfigMap "operators/wants-ca" holds the system's roots and only the CA "new"
    And the ConfigMap "wants-ca" has {.data.mine} = "kept"
    And the ConfigMap "declines-ca" has {.data} = ""

  Scenario: render injects what its flags give, and nothing from its environment
    Given the private CA "corp"
    When I run `HTTP_PROXY=${CORP} revisor render widgets-1.0.0`
    Then the output lacks "_PROXY" and "SSL_CERT_FILE"
    When I run `revisor render widgets-1.0.0 --https-proxy ${CORP} --no-proxy B --trusted-ca corp.pem`
    Then the output contains "name: https_proxy", "value: ${CORP}", ".cluster.local,.svc,127.0.0.1,b,localhost" and "name: widgets-operator-revisor-ca"
    And the output lacks "HTTP_PROXY"
    When I try `revisor render widgets-1.0.0 --http-proxy ftp://ops:hunter2@${CORP_ADDRESS}`
    Then it fails with "--http-proxy" and "must begin with http://"
    And the output lacks "hunter2"

  Scenario: A dead proxy does not cut Revisor off from the API server, and inject-proxy narrows injection
    # Go exempts only the lower-case name from proxies. kubectl's failure shows that this one is not exempt.
    Given the cluster is the local one
    And the forward proxy CORP is down
    And I run `kubectl config view --raw | sed 's|https://127.0.0.1|https://LOCALHOST|' > by-name`
    And I try `HTTPS_PROXY=${CORP} kubectl --kubeconfig by-name get --raw /version`
    And it exits with 1
    When the controller starts with "HTTPS_PROXY=${CORP} --kubeconfig=${DIR}/by-name"
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {annotations: {config.openshift.io/inject-proxy: "setup,manager"}}}}
      """
    Then the container "setup" of "widgets" has:
      | HTTPS_PROXY | ${CORP} |
    And the container "manager" of "widgets" has:
      | HTTPS_PROXY | ${CORP}                                           |
      | NO_PROXY    | .cluster.local,.svc,10.96.0.1,127.0.0.1,localhost |
    And the container "sidecar" of "widgets" has:
      | HTTPS_PROXY | <unset> |

    When I set the config of "widgets" to:
      """
      deploymentConfig: {annotations: {config.openshift.io/inject-proxy: "manger"}}
      """
    Then "widgets" reports Degraded True/InvalidConfiguration with "proxy: ", 'no container "manger"' and "setup, manager, sidecar"
    And "widgets" still has 1 revision
    And "widgets" still runs version "1.0.0"
