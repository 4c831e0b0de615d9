@fleet @plan-files
Feature: A plan for a folder of manifests

  Background:
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And the controller is running
    And I run `mkdir -p all/deep; revisor install ${REGISTRY}/widgets:1.0.0 -n operators --dry-run > all/a.yaml; revisor install ${REGISTRY}/gadgets:1.0.0 -n operators --dry-run > all/deep/b.yaml`

  Scenario: Files are read as kubectl reads them, and a bad one costs no other its plan
    Then `revisor plan -f all/a.yaml -f all/deep/b.yaml || true` shows "widgets: nothing → 1.0.0" and "gadgets: nothing → 1.0.0"
    And `revisor plan -f all || true` does not show "gadgets"
    And `echo 'resources: [deep/b.yaml]' > all/Kustomization; revisor plan -k all || true` shows "gadgets: nothing → 1.0.0"
    And `sed 's/$/\r/' all/a.yaml | iconv -t UTF-16 | revisor plan -f - || true` shows "widgets: nothing → 1.0.0"
    When I run `echo 'a: [' > all/0.yaml; sed 's/widgets/absent/' all/a.yaml > all/1.yaml; sed 's/ClusterExtension/ClusterExtention/' all/a.yaml > all/2.yaml`
    And I try `revisor plan -R -f nowhere.yaml -f all --summary`
    Then it exits with 2
    And the output has these lines:
      """
      error: the path "nowhere.yaml" does not exist
      ClusterExtension absent, in all/1.yaml
      ClusterExtention widgets, in all/2.yaml
      widgets: nothing → 1.0.0
      gadgets: nothing → 1.0.0
      error: error parsing all/0.yaml: ...
      Plan: 2 to change, 0 blocked, 4 with errors, 0 unchanged
      """
    And `revisor plan -R -f all -o json || true` shows '"file": "all/1.yaml"', '"error": ' and '"extension": "gadgets"'

  Scenario: The API server judges a manifest, and a change to the spec alone is a change
    Given I run `kubectl apply -f all/a.yaml`
    And "widgets" runs version "1.0.0"
    And I start counting requests
    When I try `(cat all/a.yaml; echo '  rollout: {approval: manual}') | revisor plan -f -`
    Then it exits with 2
    And the output contains 'spec.rollout.approval: Unsupported value: "manual"'
    When I try `(cat all/a.yaml; echo '  uninstall: {crds: Delete}') | revisor plan -f -`
    Then it exits with 1
    And the output contains "No object changes." and '+ spec.uninstall: {"crds":"Delete"}'
    And I run `revisor plan -f all/a.yaml`
    And my commands have written nothing
    When I run `kubectl label --local -f all/a.yaml env=prod -o yaml | kubectl apply -f - && revisor upgrade widgets --approval Manual`
    And I try `revisor plan -f all/a.yaml`
    Then the output contains "- metadata.labels" and "an apply leaves spec.rollout.approval, which revisor-cli has set"

  Scenario: A ClusterProxy says who would restart, and they do
    Given I run `kubectl apply -R -f all && echo 'deploymentConfig: {env: [{name: HTTPS_PROXY, value: ""}]}' | revisor upgrade gadgets --config -`
    And "widgets" runs version "1.0.0"
    And the forward proxy CORP
    And the file "proxy.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterProxy
      metadata: {name: cluster}
      spec: {httpsProxy: "${CORP}"}
      """
    Then `revisor plan -f proxy.yaml || true` shows "ClusterProxy cluster: new", "widgets: restarts for HTTPS_PROXY, NO_PROXY" and "gadgets: restarts for NO_PROXY"
    When I run `kubectl apply -f proxy.yaml`
    Then `revisor history | grep Succeeded` shows "proxy changed: HTTPS_PROXY, NO_PROXY" and "proxy changed: NO_PROXY"
    And I run `revisor plan -f proxy.yaml`
    When I try `sed 's#${CORP}#http://other.invalid#' proxy.yaml | revisor plan -f -`
    Then the output contains "spec.httpsProxy: ${CORP} → http://other.invalid" and "widgets: restarts for HTTPS_PROXY"
    And the output lacks "gadgets" or "NO_PROXY"
    When I try `sed s/http:/ftp:/ proxy.yaml | revisor plan -f -`
    Then it fails with "error: spec.httpsProxy"

  Scenario: A catalog and a policy count for the extensions, in the cluster and in the same files
    Given the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And the catalog image "next":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
      | widgets:1.2.0 | 1.1.0    |
      | gadgets:1.0.0 |          |
    And I run `revisor install widgets -n operators`
    And the file "change.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: gadgets, labels: {olm.operatorframework.io/wave: "2"}}
      spec: {namespace: operators, source: {sourceType: Catalog, catalog: {packageName: gadgets}}}
      ---
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: main}
      spec: {source: {type: Image, image: {ref: "${REGISTRY}/next:latest"}}}
      ---
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterRolloutPolicy
      metadata: {name: leap-day}
      spec: {windows: [{schedule: "0 3 29 2 *", duration: 1m}]}
      """
    When I try `revisor plan -f change.yaml --summary`
    Then the output has these lines:
      """
      gadgets: nothing → 1.0.0
      ClusterCatalog main: changed
      widgets: goes from 1.0.0 to 1.2.0
      ClusterRolloutPolicy leap-day: new
      note: the next window opens at ...-02-29T03:00:00Z
      widgets: is selected, in wave 0
      gadgets: is selected, in wave 2
      """
    When I try `sed 's/1m}/soon}/' change.yaml | revisor plan -f -`
    Then it fails with "error: spec.windows[0].duration"

  Scenario: A plan warns where the order of an apply matters, and of another package
    Given the charts "gadgets:1.0.0" and "gizmos:2.0.0"
    And the file "commit.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: gadgets}
      spec:
        namespace: operators
        source: {sourceType: Image, image: {ref: "${REGISTRY}/gizmos:2.0.0"}}
        config: {configType: Inline, inline: {valuesFrom: [{configMapRef: {name: values}}]}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: operators}, data: {values.yaml: "color: red"}}
      ---
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterRolloutPolicy
      metadata: {name: all}
      spec: {freezes: [{reason: year end}]}
      """
    And "gadgets:1.0.0" is installed
    When I try `revisor plan -f commit.yaml`
    Then the output contains "apply ClusterRolloutPolicy all first", "ConfigMap operators/values changes too" and "another package, gizmos"
    When I try `revisor upgrade gadgets ${REGISTRY}/gizmos:2.0.0`
    Then "gadgets" reports Progressing False/AwaitingApproval with "replace gadgets 1.0.0 with gizmos 2.0.0"
