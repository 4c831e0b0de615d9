@catalogs @registries
Feature: Private, mirrored and failing registries

  Scenario: A registry with a password and a private CA
    Given a registry at PRIVATE with a private CA in "cas" and the login "robot:right-secret"
    And the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And the catalog image "main" with its bundles at "${PRIVATE}":
      | bundle        |
      | widgets:1.0.0 |
    And a registry at OTHER with a private CA in "mounted" and the login "robot:other-secret"
    And the controller is running with "--pull-cas-dir=${DIR}/mounted --global-pull-secret=operators/pull"
    When I add the catalog "main" from "${PRIVATE}/main:latest"
    Then the catalog "main" reports Progressing True/Retrying with "unknown authority" and "--pull-cas-dir"
    When I run `cp cas/ca.crt mounted/private.crt`
    Then the catalog "main" reports Progressing True/Retrying with "access denied" and "Secret operators/pull does not exist"
    When I run `kubectl create secret docker-registry pull -n operators --docker-server ${PRIVATE} --docker-username robot --docker-password wrong-secret`
    Then the catalog "main" reports Progressing True/Retrying with "rejected the credentials from Secret operators/pull" and "wrong user name or password"
    When I apply:
      """
      apiVersion: v1
      kind: Secret
      metadata: {name: pull, namespace: operators}
      type: kubernetes.io/dockerconfigjson
      stringData: {.dockerconfigjson: '{"auths": {"${PRIVATE}": {"username": "robot", "password": "right-secret"}}}'}
      """
    And I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
    And the controller's log lacks "wrong-secret" or "right-secret"

  Scenario: The controller's own imagePullSecrets count too
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And a registry at OTHER with a private CA in "mounted" and the login "robot:other-secret"
    And I run `kubectl create serviceaccount revisor -n revisor-system && kubectl create clusterrolebinding revisor --clusterrole cluster-admin --serviceaccount revisor-system:revisor`
    And the kubeconfig "account" of the ServiceAccount "revisor"
    And the controller is running with "--kubeconfig=${DIR}/account --pull-cas-dir=${DIR}/mounted --global-pull-secret=operators/pull"
    # The controller's own imagePullSecrets count too.
    When I install "${OTHER}/gadgets:1.0.0"
    Then "gadgets" reports Progressing True/Retrying with "access denied"
    When I run `kubectl create secret docker-registry own -n revisor-system --docker-server ${OTHER} --docker-username robot --docker-password other-secret`
    And I patch the ServiceAccount "revisor-system/revisor":
      """
      imagePullSecrets: [{name: own}]
      """
    Then "gadgets" runs version "1.0.0"
    And the controller's log lacks "other-secret"

  Scenario: A mirror serves catalog and bundle while their origin is unreachable
    Given a registry at ORIGIN that never answers
    And a registry at EMPTY that has no images
    And the bundle "widgets:1.0.0" with the variable "RELATED_IMAGE_AGENT=registry.invalid/agent:7"
    And the catalog image "main" with its bundles at "${ORIGIN}/team":
      | bundle        |
      | widgets:1.0.0 |
    And the file "registries.conf":
      """
      [[registry]]
      location = "${ORIGIN}/team"
      [[registry.mirror]]
      location = "${EMPTY}"
      [[registry.mirror]]
      location = "${REGISTRY}"
      """
    And the controller is running with "--registries-conf=${DIR}/registries.conf"
    When I add the catalog "main" from "${ORIGIN}/team/main:latest"
    And I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
    And `kubectl get clustercatalog main -o jsonpath={.status.resolvedSource.image.ref}` shows "${ORIGIN}/team/main@sha256:"
    And `revisor render --images --registries-conf registries.conf ${ORIGIN}/team/widgets:1.0.0` shows these lines:
      """
      ${ORIGIN}/team/widgets:1.0.0
      registry.invalid/agent:7
      registry.k8s.io/pause:3.10
      """

  Scenario: A catalog is pulled through the proxy
    Given the bundle "widgets:1.0.0"
    And the catalog image "main" with its bundles at "registry.corp.test":
      | bundle        |
      | widgets:1.0.0 |
    And the private CA "corp"
    And the forward proxy CORP
    And the forward proxy CORP intercepts TLS with the CA "corp"
    And the controller is running with "HTTPS_PROXY=${CORP} HTTP_PROXY=${CORP} --pull-cas-dir=${DIR}"
    When I add the catalog "main" from "registry.corp.test/main:latest"
    And I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
    And the forward proxy CORP has carried "registry.corp.test/v2/main/blobs/" and "registry.corp.test/v2/widgets/blobs/"

  Scenario: Registries that hang or fail hold up nobody else, and a corrected catalog does not wait for the pull that hangs
    Given a registry at SILENT that never answers
    And a registry at LIMITED that answers 429 to its first 3 requests for a manifest
    And a registry at FAILING that answers 503 to its first 3 requests for a manifest
    And the bundle "widgets:1.0.0"
    And the catalog image "main" with its bundles at "${FAILING}":
      | bundle        |
      | widgets:1.0.0 |
    And the controller is running
    When I add the catalog "slow" from "${SILENT}/main:latest" with priority -1
    And I install "${SILENT}/gadgets:1.0.0"
    And 2 requests hang
    And I add the catalog "main" from "${LIMITED}/main:latest"
    And I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
    When I add the catalog "slow" from "${REGISTRY}/main:latest" with priority -1
    Then the catalog "slow" reports Serving True/Available
    # Had anything waited for the silent registry, that would have been given up on by now.
    And the controller's log lacks "sent nothing for"

  Scenario: Settings that cannot work stop the controller
    Given the file "settings/registries.conf":
      """
      [[registry]]
      location = "origin.invalid"
      [[registry.mirrors]]
      location = "mirror.invalid"
      """
    When the controller refuses to start with "--registries-conf=${DIR}/settings/registries.conf"
    Then the output contains "unknown key registry.mirrors"
    When the controller refuses to start with "--pull-cas-dir=${DIR}/settings"
    Then the output contains "holds no PEM certificate"
    When the controller refuses to start with "--global-pull-secret=pull"
    Then the output contains "namespace/name"
