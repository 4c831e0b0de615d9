@cluster-proxy
Feature: A validated cluster proxy
  The name registry.corp.test is known only to the forward proxies, which lead it to the test registry.

  Background:
    Given the forward proxy CORP
    And the bundle "widgets:1.0.0" with an init container and a sidecar

  Scenario: Every container gets the proxy, and a noProxy that is merged
    Given the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: " *.Corp.example , DB:5432,FD00::1"
      """
    And the ClusterProxy reports Available True with "the credentials are unverified"
    And I install "widgets:1.0.0"
    And "widgets" runs version "1.0.0"
    And I note {.status.noProxy} of the ClusterProxy "cluster" as MERGED
    And `echo ${MERGED}` shows ".cluster.local,.corp.example,.svc,", ",127.0.0.1," and ",db:5432,fd00::1,"
    And every container of "widgets" has:
      | HTTP_PROXY  | ${CORP}   |
      | HTTPS_PROXY | <unset>   |
      | NO_PROXY    | ${MERGED} |
      | no_proxy    | ${MERGED} |

  Scenario: An edit reaches every extension
    Given the bundles "gadgets:1.0.0", "gizmos:1.0.0" and "loners:1.0.0"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: " *.Corp.example , DB:5432,FD00::1"
      """
    And the ClusterProxy reports Available True with "the credentials are unverified"
    And I install "widgets:1.0.0"
    And I install "gadgets:1.0.0"
    And "widgets" runs version "1.0.0"
    And "gadgets" runs version "1.0.0"
    When the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY  | <unset>                                    |
      | HTTPS_PROXY | http://ops:hunter2%2Ffirst@${NEXT_ADDRESS} |
      | https_proxy | http://ops:hunter2%2Ffirst@${NEXT_ADDRESS} |
    And every container of "gadgets" has:
      | HTTPS_PROXY | http://ops:hunter2%2Ffirst@${NEXT_ADDRESS} |
    And the ClusterProxy "cluster" has {.status.httpProxy}|{.status.httpsProxy} = "|${NEXT}"

  Scenario: A new password reaches every extension, in one revision
    Given the bundles "gadgets:1.0.0", "gizmos:1.0.0" and "loners:1.0.0"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the controller is running
    And the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    And the ClusterProxy reports Available True
    And I install "gadgets:1.0.0"
    And I install "gizmos:1.0.0"
    And "gadgets" runs version "1.0.0"
    And "gizmos" runs version "1.0.0"
    When the forward proxy NEXT requires the login "ops:hunter2-second"
    And the proxy login in the Secret "login" is "ops:hunter2-second"
    Then every container of "gizmos" has:
      | HTTPS_PROXY | http://ops:hunter2-second@${NEXT_ADDRESS} |
    And "gadgets" has these revisions:
      | state    | cause                      |
      | Archived |                            |
      | Active   | proxy changed: HTTPS_PROXY |

  Scenario: An extension with its own proxy is left alone
    Given the bundles "gadgets:1.0.0", "gizmos:1.0.0" and "loners:1.0.0"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      noProxy: " *.Corp.example , DB:5432,FD00::1"
      """
    And the ClusterProxy reports Available True with "the credentials are unverified"
    And I install "widgets:1.0.0"
    And "loners:1.0.0" is installed with:
      """
      config:
        configType: Inline
        inline: {deploymentConfig: {env: [{name: HTTP_PROXY, value: ""}, {name: HTTPS_PROXY, value: "${CORP}"}, {name: NO_PROXY, value: mine}]}}
      """
    And I note the pods of "loners"
    When the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY  | <unset>                                    |
      | HTTPS_PROXY | http://ops:hunter2%2Ffirst@${NEXT_ADDRESS} |
      | https_proxy | http://ops:hunter2%2Ffirst@${NEXT_ADDRESS} |
    And "loners" still has 1 revision
    And the noted pods of "loners" still run

  Scenario: A readiness endpoint is asked through the proxy
    Given the private CA "corp"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the forward proxy NEXT tunnels to a registry certified by the CA "corp"
    And the controller is running
    And the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    Then the ClusterProxy reports Available True with "every readiness endpoint answered"
    And the forward proxy NEXT has carried "CONNECT registry.corp.test"

  Scenario: The password is shown nowhere
    Given the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the controller is running
    And the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    And I install "widgets:1.0.0"
    And "widgets" runs version "1.0.0"
    When the forward proxy NEXT requires the login "ops:hunter2-second"
    And the proxy login in the Secret "login" is "ops:hunter2-second"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://ops:hunter2-second@${NEXT_ADDRESS} |
    When I run `kubectl get clusterextensionrevisions,clusterextensions,clusterproxies,events -A -o json`
    Then the output contains "proxy changed: HTTPS_PROXY"
    And the output lacks "hunter2"
    And the controller's log contains "Proxy settings in effect"
    And the controller's log lacks "hunter2"

  Scenario: A wrong password is shown nowhere
    Given the private CA "corp"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the forward proxy NEXT tunnels to a registry certified by the CA "corp"
    And the controller is running
    And the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    And the ClusterProxy reports Available True with "every readiness endpoint answered"
    When the proxy login in the Secret "login" is "ops:hunter2-wrong"
    And the ClusterProxy reports Degraded True with "407"
    And I run `kubectl get clusterextensionrevisions,clusterextensions,clusterproxies,events -A -o json`
    Then the output lacks "hunter2"
    And no metric holds "hunter2"

  Scenario: A wrong password is named, and not logged
    Given the private CA "corp"
    And the forward proxy NEXT
    And the forward proxy NEXT requires the login "ops:hunter2/first"
    And the forward proxy NEXT tunnels to a registry certified by the CA "corp"
    And the controller is running
    And the proxy login in the Secret "login" is "ops:hunter2/first"
    And the ClusterProxy is:
      """
      httpsProxy: ${NEXT}
      credentialsSecretRef: {name: login}
      """
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    And the ClusterProxy reports Available True with "every readiness endpoint answered"
    When the proxy login in the Secret "login" is "ops:hunter2-wrong"
    And the ClusterProxy reports Degraded True with "407"
    And I run `kubectl get clusterextensionrevisions,clusterextensions,clusterproxies,events -A -o json`
    Then the output contains "407 Proxy Authentication Required"
    And the controller's log lacks "hunter2"

  Scenario: A wrong password changes nothing that runs
    Given the private CA "corp"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      trustedCA: {name: corp-ca}
      """
    And I install "widgets:1.0.0"
    And the controller is running
    And "widgets" runs version "1.0.0"
    And I note the pods of "widgets"
    When the proxy login in the Secret "login" is "ops:wrong"
    Then the ClusterProxy reports Degraded True/InvalidProxyConfig with "spec.readinessEndpoints[0]" and "407"
    And the ClusterProxy reports Progressing True/Retrying
    And "widgets" still has 1 revision
    And the noted pods of "widgets" still run
    And every container of "widgets" has:
      | HTTP_PROXY | http://ops:hunter2@${CORP_ADDRESS} |

  Scenario: A bad edit is named field by field, and the last good settings stay
    Given the private CA "corp"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      trustedCA: {name: corp-ca}
      """
    And I install "widgets:1.0.0"
    And the controller is running
    And "widgets" runs version "1.0.0"
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp" and "-----BEGIN CERTIFICATE----- MIIB"
    And I patch the ClusterProxy "cluster":
      """
      spec: {httpProxy: "ftp://${CORP_ADDRESS}"}
      """
    Then the ClusterProxy reports Degraded True/InvalidProxyConfig with 'spec.httpProxy: "ftp://${CORP_ADDRESS}"', "must begin with http://", "spec.trustedCA: ConfigMap revisor-system/corp-ca" and "damaged"
    And the ClusterProxy reports Progressing False/Blocked
    And the ClusterProxy reports Available True
    And every container of "widgets" trusts the system's roots and only the CA "corp"
    And the ConfigMap "revisor-system/revisor-trusted-ca-bundle" holds the system's roots and only the CA "corp"

  Scenario: A bad edit changes nothing across a restart
    Given the private CA "corp"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the forward proxy NEXT
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      trustedCA: {name: corp-ca}
      """
    And I install "widgets:1.0.0"
    And the controller is running
    And "widgets" runs version "1.0.0"
    And I patch the ClusterProxy "cluster":
      """
      spec: {httpProxy: "ftp://${CORP_ADDRESS}"}
      """
    And the ClusterProxy reports Progressing False/Blocked
    When I start counting requests
    And the controller restarts with "HTTP_PROXY=${NEXT}"
    Then the controller's log contains "Proxy settings in effect"
    And the controller has written nothing

  Scenario: A proxy that is down does not come into effect
    Given the private CA "corp"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the forward proxy NEXT
    And the forward proxy NEXT is down
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      trustedCA: {name: corp-ca}
      """
    And I install "widgets:1.0.0"
    And the controller is running
    And "widgets" runs version "1.0.0"
    When I patch the ClusterProxy "cluster":
      """
      spec: {httpProxy: "${NEXT}", trustedCA: null}
      """
    Then the ClusterProxy reports Degraded True/InvalidProxyConfig with "through ${NEXT}" and "connection refused"
    And the ClusterProxy "cluster" has {.status.httpProxy} = "${CORP}"
    And "widgets" still has 1 revision

  Scenario: A failed probe is retried
    Given the private CA "corp"
    And the forward proxy CORP requires the login "ops:hunter2"
    And the forward proxy NEXT
    And the forward proxy NEXT is down
    And the proxy login in the Secret "login" is "ops:hunter2"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      readinessEndpoints: ["http://registry.corp.test/v2/"]
      credentialsSecretRef: {name: login}
      trustedCA: {name: corp-ca}
      """
    And I install "widgets:1.0.0"
    And the controller is running
    And "widgets" runs version "1.0.0"
    And I patch the ClusterProxy "cluster":
      """
      spec: {httpProxy: "${NEXT}", trustedCA: null}
      """
    And the ClusterProxy reports Degraded True/InvalidProxyConfig with "through ${NEXT}" and "connection refused"
    When the forward proxy NEXT is up
    Then the ClusterProxy reports Degraded False
    And every container of "widgets" has:
      | HTTP_PROXY    | http://ops:hunter2@${NEXT_ADDRESS} |
      | SSL_CERT_FILE | <unset>                          |

  Scenario: OpenShift's proxy wins over the environment
    Given the forward proxy SHIFT
    And the forward proxy ENV
    And the private CA "shift"
    And the controller is running with "HTTPS_PROXY=${ENV}"
    And "widgets:1.0.0" is installed
    When the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${SHIFT}", trustedCA: {name: user-ca}}
      status: {httpsProxy: "${SHIFT}"}
      """
    Then every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    And every container of "widgets" trusts the system's roots and only the CA "shift"

  Scenario: Only the status of OpenShift's proxy counts
    Given the forward proxy SHIFT
    And the private CA "shift"
    And the controller is running
    And "widgets:1.0.0" is installed
    And the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${SHIFT}", trustedCA: {name: user-ca}}
      status: {httpsProxy: "${SHIFT}"}
      """
    And every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    # OpenShift has not validated a spec until it shows in status. It also fills labelled ConfigMaps itself.
    When I patch the Proxy "cluster":
      """
      spec: {httpProxy: "${SHIFT}"}
      """
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: wants-ca, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}
      """
    Then "widgets" still has 2 revisions
    And the ConfigMap "wants-ca" has {.data} = ""
    When I patch the Proxy "cluster":
      """
      status: {httpProxy: "${SHIFT}"}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY | ${SHIFT} |

  Scenario: A ClusterProxy wins over OpenShift's proxy, also across a restart
    Given the forward proxy SHIFT
    And the forward proxy ENV
    And the private CA "shift"
    And the controller is running with "HTTPS_PROXY=${ENV}"
    And "widgets:1.0.0" is installed
    And the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${SHIFT}", trustedCA: {name: user-ca}}
      status: {httpsProxy: "${SHIFT}"}
      """
    And every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    When the ClusterProxy is:
      """
      httpsProxy: ${CORP}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY    | <unset> |
      | HTTPS_PROXY   | ${CORP} |
      | SSL_CERT_FILE | <unset> |
    When I start counting requests
    And the controller restarts with "HTTPS_PROXY=${ENV}"
    Then the controller has written nothing

  Scenario: Deleting the ClusterProxy goes back to OpenShift's proxy
    Given the forward proxy SHIFT
    And the forward proxy ENV
    And the private CA "shift"
    And the controller is running with "HTTPS_PROXY=${ENV}"
    And "widgets:1.0.0" is installed
    And the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${SHIFT}", trustedCA: {name: user-ca}}
      status: {httpsProxy: "${SHIFT}"}
      """
    And every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    And the ClusterProxy is:
      """
      httpsProxy: ${CORP}
      """
    And every container of "widgets" has:
      | HTTP_PROXY    | <unset> |
      | HTTPS_PROXY   | ${CORP} |
      | SSL_CERT_FILE | <unset> |
    When I delete the ClusterProxy "cluster"
    Then every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    And the Secret "revisor-system/revisor-validated-proxy" is gone

  Scenario: While a ClusterProxy has never been valid, the sources beneath it change nothing
    Given the forward proxy SHIFT
    And the forward proxy ENV
    And the private CA "shift"
    And the controller is running with "HTTPS_PROXY=${ENV}"
    And "widgets:1.0.0" is installed
    And the cluster serves OpenShift's configuration kinds
    And the namespace "openshift-config-managed"
    And the CA bundle in the ConfigMap "openshift-config-managed/trusted-ca-bundle" is "shift"
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${SHIFT}", trustedCA: {name: user-ca}}
      status: {httpsProxy: "${SHIFT}"}
      """
    And every container of "widgets" has:
      | HTTPS_PROXY | ${SHIFT} |
    # While a ClusterProxy has never been valid, the sources beneath it change nothing either.
    When the ClusterProxy is:
      """
      noProxy: alone.example
      """
    And the ClusterProxy reports Available False/NeverValid
    And I delete the Proxy "cluster"
    Then "widgets" reports Progressing True with "ClusterProxy cluster has never been valid"
    And "widgets" still has 2 revisions

  Scenario: Each switch of source makes one revision
    Given the forward proxy ENV
    And the controller is running with "HTTPS_PROXY=${ENV}"
    And "widgets:1.0.0" is installed
    When the ClusterProxy is:
      """
      httpsProxy: ${CORP}
      """
    Then every container of "widgets" has:
      | HTTP_PROXY    | <unset> |
      | HTTPS_PROXY   | ${CORP} |
      | SSL_CERT_FILE | <unset> |
    And "widgets" runs version "1.0.0"
    When I delete the ClusterProxy "cluster"
    Then every container of "widgets" has:
      | HTTPS_PROXY | ${ENV} |
    When the ClusterProxy is:
      """
      {}
      """
    Then every container of "widgets" has:
      | HTTPS_PROXY | <unset> |
      | NO_PROXY    | <unset> |
    And "widgets" still has 4 revisions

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

  Scenario: A second CA restarts the pods with both
    Given the private CAs "old" and "new"
    And the forward proxy CORP intercepts TLS with the CA "old"
    And the controller is running
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      httpsProxy: ${CORP}
      """
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old"
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    And the ClusterProxy reports Available True with "every readiness endpoint answered"
    And I install "registry.corp.test/widgets:1.0.0"
    And "widgets" runs version "1.0.0"
    And I run `kubectl -n operators get pods -o name`
    And I note the output as FIRST
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old" and "new"
    Then every container of "widgets" trusts the system's roots and only the CAs "old" and "new"
    And `kubectl -n operators get pods -o name` does not show "${FIRST}"

  Scenario: A CA is dropped only once the proxy has left it
    Given the private CAs "old" and "new"
    And the forward proxy CORP intercepts TLS with the CA "old"
    And the controller is running
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old" and "new"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      httpsProxy: ${CORP}
      """
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    And I install "registry.corp.test/widgets:1.0.0"
    And "widgets" runs version "1.0.0"
    When the CA bundle in the ConfigMap "revisor-system/corp-ca" is "new"
    Then the ClusterProxy reports Degraded True with "unknown authority"
    And "widgets" still has 1 revision
    When the forward proxy CORP intercepts TLS with the CA "new"
    Then every container of "widgets" trusts the system's roots and only the CA "new"

  Scenario: An upgrade is pulled under the proxy's new CA
    Given the bundle "widgets:1.1.0" with an init container and a sidecar
    And the private CAs "old" and "new"
    And the forward proxy CORP intercepts TLS with the CA "old"
    And the controller is running
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "old"
    And the ClusterProxy is:
      """
      httpProxy: ${CORP}
      httpsProxy: ${CORP}
      """
    And I patch the ClusterProxy "cluster":
      """
      spec: {trustedCA: {name: corp-ca}, readinessEndpoints: ["https://registry.corp.test/v2/"]}
      """
    And I install "registry.corp.test/widgets:1.0.0"
    And "widgets" runs version "1.0.0"
    When the forward proxy CORP intercepts TLS with the CA "new"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "new"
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
