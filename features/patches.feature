@fleet @patches
Feature: Patches
  A hotfix needs neither a pause nor a new bundle, and no upgrade drops it in silence.

  Background:
    Given the bundle "widgets:1.0.0"
    And the controller is running
    And the file "hotfix.yaml":
      """
      patches:
        - target: {kind: Deployment, name: widgets-operator}
          patch: |
            spec:
              replicas: 2
              template: {spec: {containers: [{name: manager, image: "registry.k8s.io/pause:3.10.1", args: [--safe]}]}}
      """

  Scenario: A misspelt patch is refused, and a good one rolls out, is repaired, and can be taken away
    Given "widgets:1.0.0" is installed
    When I try `sed s/replicas/replikas/ hotfix.yaml | revisor upgrade widgets --config -`
    Then it fails with "fails its checks" and "spec.replikas"
    And the Deployment "widgets-operator" has {..image} = "registry.k8s.io/pause:3.10"
    When I run `revisor upgrade widgets --config hotfix.yaml`
    Then the Deployment "widgets-operator" has {.status.availableReplicas} {..image} {..args[0]} = "2 registry.k8s.io/pause:3.10.1 --safe"
    When I run `kubectl -n operators set image deployment/widgets-operator manager=registry.k8s.io/pause:3.10`
    Then the Deployment "widgets-operator" has {..image} = "registry.k8s.io/pause:3.10.1"
    When I run `revisor upgrade widgets --config /dev/null`
    Then the Deployment "widgets-operator" has {.spec.replicas} {..image} = "1 registry.k8s.io/pause:3.10"

  Scenario: An upgrade in which a patch matches nothing does not go ahead
    Given the bundle "widgets:2.0.0" with the Deployment named "controller"
    And the bundle "widgets:1.1.0" with the container named "operator"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config hotfix.yaml`
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    Then it fails with "containers[manager]: this version has no such container"
    When I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then it fails with "spec.config.inline.patches[0]: matches nothing: widgets.v2.0.0 has no Deployment widgets-operator (it has controller)"
    And "widgets" reports Stalled True/InvalidConfiguration
    When the controller restarts with "HTTPS_PROXY=http://proxy.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    When I run `sed s/widgets-operator/controller/ hotfix.yaml | revisor upgrade widgets --config -`
    Then the Deployment "controller" has {..image} = "registry.k8s.io/pause:3.10.1"

  Scenario: diff warns when a patch hides an upgrade's change, before and after it
    Given the bundle "widgets:2.0.0" with an unpullable image
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --config hotfix.yaml --approval Manual`
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then `revisor diff widgets || true` shows "containers[manager].image: a patch hides this version's change"
    When I run `revisor approve widgets --wait && revisor rollback widgets`
    Then `revisor diff widgets 1 2 || true` shows "containers[manager].image: a patch hides this version's change"
