@fleet @readers
Feature: Users who may read no Secret

  Background:
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: hunter2}}
      """
    And the bundle "widgets:2.0.0" with no field "color" and the ConfigMap "extra"
    And the controller is running with "HTTPS_PROXY=http://me:hunter1@proxy.invalid:3128"

  Scenario: A role that names one extension is enough to upgrade it, and the viewer's previews name what they cannot show
    Given I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And the user "alice" who may "get,patch" on "clusterextensions" named "widgets"
    When I run `export KUBECONFIG=alice; revisor upgrade widgets ${REGISTRY}/widgets:2.0.0 && revisor status widgets && revisor history widgets && revisor list`
    Then the output contains "widgets runs 1.0.0", "AwaitingApproval" and "no revision of widgets can be read"
    And the output lacks "has no revision yet"
    Given the viewer "ci"
    When I try `KUBECONFIG=ci revisor diff widgets`
    Then it exits with 1
    And the output has these lines:
      """
      warning: these are in Revisor's Secrets, which you may not read, ...: Deployment operators/widgets-operator, Secret operators/token
      ~ Deployment operators/widgets-operator (not shown)
      - Secret operators/token (not shown)
      ~ data.version: 1.0.0 → 2.0.0
      """
    And `KUBECONFIG=ci revisor diff widgets -o json || true` shows '"hidden": true'
    And "ci" is refused each of these:
      | command                                              | because   |
      | kubectl -n operators get deployment widgets-operator | Forbidden |
      | kubectl -n operators get secret token                | Forbidden |
      | revisor pause widgets                                | forbidden |
    When I run `KUBECONFIG=ci revisor uninstall widgets --dry-run`
    Then the output has these lines:
      """
      - Deployment operators/widgets-operator
      - CustomResourceDefinition widgets.example.com: unless it has objects, which you may not list, or another of these CRDs has
      - Secret operators/token: unless others have stored values in it, which you may not read
      """

  Scenario: The viewer's plan has the changes that an administrator's has
    Given the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And I run `for v in 1 2; do revisor install widgets --version $v.0.0 -n operators --dry-run > $v.yaml; done; kubectl apply -f 1.yaml`
    And "widgets" runs version "1.0.0"
    And the viewer "ci"
    When I run `KUBECONFIG=ci revisor plan -f 1.yaml`
    Then the output contains "No object changes."
    When I try `KUBECONFIG=ci revisor plan -f 2.yaml | tee viewer.txt`
    Then it exits with 1
    And the output contains "env[VERSION].value: 1.0.0 → 2.0.0", "you may not read them: ConfigMap operators/extra" and "its stored objects were not checked"
    And the output lacks "hunter", "PROXY" or "not shown"
    And I run `diff <(revisor plan -f 2.yaml | grep -v ^warning) <(grep -v ^warning viewer.txt)`

  Scenario: Under a policy, the viewer sees an edit of a config, its images, and a rollback of it
    Given I apply:
      """
      {apiVersion: olm.operatorframework.io/v1, kind: ClusterRolloutPolicy, metadata: {name: all}, spec: {}}
      """
    And I run `for v in old new; do echo "{deploymentConfig: {env: [{name: LEVEL, value: $v}]}, patches: [{target: {kind: Deployment}, patch: '[{op: add, path: /spec/template/spec/containers/0/image, value: example.com/$v}]'}]}" | revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config - --dry-run > $v.yaml; done; kubectl apply -f old.yaml`
    And "widgets" runs version "1.0.0"
    And the viewer "ci"
    When I try `KUBECONFIG=ci revisor plan -f new.yaml`
    Then the output contains "env[LEVEL].value: old → new"
    And the output lacks "proxy change"
    And `KUBECONFIG=ci revisor images --all` shows "example.com/old"
    When I run `kubectl apply -f new.yaml`
    Then the revision "widgets-2" reports Succeeded True
    When I run `revisor rollback widgets`
    Then I run `KUBECONFIG=ci revisor plan -f new.yaml`
    When I try `KUBECONFIG=ci revisor images --all`
    Then it fails with "the images of widgets are missing"

  Scenario: The viewer's plan refuses what the API server would, and says what it could not check
    Given "widgets:1.0.0" is installed
    And the bundle "gadgets:1.0.0"
    And the viewer "ci"
    And the file "all.yaml":
      """
      apiVersion: v1
      kind: List
      items:
        - {apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: widgets},
           spec: {namespace: moved, rollout: {pause: true}, source: &source {sourceType: Image, image: {ref: "${REGISTRY}/gadgets:1.0.0"}}}}
        - {apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: Upper}, spec: {namespace: operators, rollout: {approval: manual}, source: *source}}
        - {apiVersion: olm.operatorframework.io/v1, kind: ClusterProxy, metadata: {name: mine}, spec: {}}
        - {apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: gadgets}, spec: {namespace: operators, source: *source}}
      """
    When I try `KUBECONFIG=ci revisor plan -f all.yaml`
    Then it exits with 2
    And the output contains 'unknown field "spec.rollout.pause"', "namespace is immutable", "RFC 1123", 'Unsupported value: "manual"' and "must be named cluster"
    And the output contains "gadgets: nothing → 1.0.0" and "not checked for collisions, since you may not read them: ConfigMap operators/gadgets-settings, Deployment operators/gadgets-operator"
    And the output contains "this program has checked their schemas"

  @exhaustive
  Scenario: A role that names one extension is enough to let its upgrade past a window
    Given the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `revisor install widgets -n operators`
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And "widgets" reports UpgradeAvailable True/AwaitingWindow
    And the user "alice" who may "get,patch" on "clusterextensions" named "widgets"
    And the user "alice" who may "get" on "clusterextensionrevisions" named "widgets-1,widgets-2"
    When I run `KUBECONFIG=alice revisor approve widgets --wait`
    Then the output contains "its objects cannot be shown", "Approved 2.0.0 of widgets" and "widgets runs revision 2 (2.0.0)"
    And the output lacks "No object changes"
