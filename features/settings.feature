@guarantees @settings
Feature: Commands know the controller's settings, and whether it runs

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And I run `for v in 1 2; do revisor install ${REGISTRY}/widgets:$v.0.0 -n operators --dry-run > $v.yaml; done`

  Scenario: A plan has the controller's proxy, whatever the extensions override, and shows no login
    Given the controller is running with "HTTPS_PROXY=http://me:hunter1@proxy.invalid:3128"
    And the viewer "ci"
    And I run `echo 'deploymentConfig: {env: [{name: HTTPS_PROXY, value: "http://own.invalid"}]}' | revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config -`
    When I try `revisor plan -f 1.yaml; KUBECONFIG=ci revisor plan -f 1.yaml; kubectl -n revisor-system get configmap revisor-settings -o yaml`
    Then the output contains "env[HTTPS_PROXY].value: http://own.invalid → http://***:***@proxy.invalid:3128"
    And the output lacks "hunter1", "//me" or "error"
    When I run `kubectl apply -f 1.yaml && revisor upgrade widgets --config /dev/null`
    And I run `revisor plan -f 1.yaml && KUBECONFIG=ci revisor plan -f 1.yaml`
    And I try `revisor plan -f 2.yaml; KUBECONFIG=ci revisor plan -f 2.yaml`
    Then the output contains "env[VERSION].value: 1.0.0 → 2.0.0"
    And the output lacks "PROXY" or "not shown"

  Scenario: Another extension's certificate provider does not count, and the controller's applier does
    Given the bundle "gadgets:1.0.0" with webhooks that nobody calls
    And the controller is running
    And I run `kubectl annotate --local -f 1.yaml olm.operatorframework.io/cert-provider=cert-manager -o yaml | kubectl apply -f -`
    And "widgets" runs version "1.0.0"
    And I run `revisor install ${REGISTRY}/gadgets:1.0.0 -n operators --approval Manual --dry-run > gadgets.yaml`
    When I try `revisor plan -f gadgets.yaml`
    Then it exits with 1
    And the output lacks "Issuer" or "Certificate"
    When the controller restarts with "--applier=helm"
    And I try `revisor plan -f gadgets.yaml`
    Then it exits with 3
    And the output contains "--applier=helm cannot run this"

  Scenario: A plan shows a proxy that the extension does not have yet, from the cluster or from the same files
    Given the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators && revisor pause widgets`
    And the file "proxy.yaml":
      """
      {apiVersion: olm.operatorframework.io/v1, kind: ClusterProxy, metadata: {name: cluster}, spec: {httpsProxy: "http://next.invalid"}}
      """
    Then `revisor plan -f 2.yaml -f proxy.yaml || true` shows "env[HTTPS_PROXY]" and "cluster's own addresses"
    When the controller restarts with "HTTPS_PROXY=http://first.invalid"
    And I try `revisor plan -f 1.yaml`
    Then it exits with 1
    And the output contains "http://first.invalid"

  Scenario: Without published settings, a plan says so, and guesses at no proxy
    Given `revisor plan -f 1.yaml || true` shows "no controller has published its settings"
    And the controller is running with "HTTPS_PROXY=http://proxy.invalid"
    And "widgets:1.0.0" is installed
    When I run `kubectl -n revisor-system delete configmap revisor-settings`
    Then the ConfigMap "revisor-system/revisor-settings" exists
    When I start counting requests
    Then the controller has made no request but watches
    When the controller stops
    And I run `kubectl -n revisor-system delete configmap revisor-settings`
    And I try `revisor plan -f 2.yaml`
    Then it exits with 2
    And the output contains "none has run yet, or it is an older release; a preview of widgets needs them"

  Scenario: A plan says that a new ServiceAccount lacks rights
    Given the controller is running
    And "widgets:1.0.0" is installed
    When I try `(cat 1.yaml; echo '  serviceAccount: {name: weak}') | revisor plan -f -`
    Then it exits with 1
    And the output contains "warning: repairs and the next change will fail" and "lacks these permissions"
    When I try `(cat 2.yaml; echo '  serviceAccount: {name: weak}') | tee weak.yaml | revisor plan -f -`
    Then it exits with 3
    When I run `kubectl apply -f weak.yaml`
    Then "widgets" reports Progressing True/Retrying with "lacks these permissions"

  Scenario: A Secret that holds others' data counts as kept, and plan and diff exit 3 for a change that is blocked
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: token}}
      """
    And the bundle "widgets:2.0.0" with the ConfigMap "extra"
    And the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && kubectl -n operators create configmap extra`
    And I run `kubectl -n operators patch secret token -p '{"stringData":{"mine":"x"}}'`
    When I try `revisor plan -f 2.yaml`
    Then the output contains "0 removed, 1 kept" and "= Secret operators/token (kept)"
    When I try `revisor plan -f 2.yaml -o json`
    Then it exits with 3
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0; revisor diff widgets`
    Then it exits with 3
    And the output contains "blocked: ConfigMap operators/extra already exists"

  Scenario Outline: With no controller running <election>, status and list say so
    Given the controller is running with "<flag>"
    And the viewer "ci"
    And "widgets:1.0.0" is installed
    And `export KUBECONFIG=ci; revisor status widgets; revisor list` does not show "controller"
    When <end>
    And I run `<then>`
    And I run `export KUBECONFIG=ci; revisor status widgets; revisor list`
    Then the output has these lines:
      """
      Controller: no controller is running...
      └─ ? Deployment operators/widgets-operator
      widgets operators 1.0.0 Unknown Unknown ... no controller is running
      """
    And the output lacks "✓"

    Examples:
      | election                | flag                 | end                      | then                                                                                                            |
      | after a stop            | --leader-elect=false | the controller stops     | true                                                                                                            |

    @exhaustive
    Examples:
      | election                | flag                 | end                      | then                                                                                                            |
      | after its leader's death | --leader-elect       | the controller is killed | kubectl -n revisor-system patch lease revisor --type=merge -p '{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}' |

  Scenario: --with-dependencies changes nothing else about a command
    Given the bundles "stores:1.0.0" and "stores:2.0.0"
    And the controller is running
    And the catalog "main":
      | bundle        | replaces | requires       |
      | widgets:1.0.0 |          | stores >=1.0.0 |
      | widgets:2.0.0 | 1.0.0    | stores 2.0.0   |
      | stores:1.0.0  |          |                |
      | stores:2.0.0  | 1.0.0    |                |
    And I run `revisor install widgets --version 1.0.0 --with-dependencies && revisor upgrade widgets --version 2.0.0`
    When I run `revisor upgrade widgets --version 1.0.0 --with-dependencies`
    Then "widgets" runs version "1.0.0"
    When I try `revisor install widgets --with-dependencies --watch-namespace operators`
    Then it fails with "exists already, with another spec"
