@manifests
Feature: Plain manifests
  revisor push turns a release YAML into an image, in which nothing is a template.

  Scenario: A release is pushed, installed, upgraded and rolled back
    Given the controller is running with "HTTPS_PROXY=http://proxy.example.com:3128"
    And the file "release.yaml":
      """
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: widgets}
      spec:
        selector: {matchLabels: {app: widgets}}
        template:
          metadata: {labels: {app: widgets}}
          spec:
            containers: [{name: manager, image: "example.com/widgets:1.0.0"}]
      ---
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: alerts}
      data: {summary: "{{ .Release.Name }} is down in 1.0.0"}
      """
    When I run `revisor push release.yaml ${REGISTRY}/widgets:1.0.0 --name widgets --version 1.0.0`
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 --namespace operators`
    Then the ConfigMap "alerts" has {.data.summary} = "{{ .Release.Name }} is down in 1.0.0"
    And every container of "widgets" has:
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    When I run `sed s/1.0.0/1.1.0/ release.yaml | revisor push - ${REGISTRY}/widgets:1.1.0 --name widgets --version v1.1.0`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:1.1.0`
    Then "widgets" runs version "1.1.0"
    And `revisor images widgets` shows "example.com/widgets:1.1.0"
    When I run `revisor rollback widgets`
    Then the ConfigMap "alerts" has {.data.summary} = "{{ .Release.Name }} is down in 1.0.0"

  Scenario: The same objects give the same digest, and bad input pushes nothing
    Given the file "release.yaml":
      """
      {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
      """
    When I run `revisor push release.yaml ${REGISTRY}/widgets:a --name widgets --version 1.0.0`
    And I note the output as PINNED
    And I run `mkdir -p folder/manifests && sed 's/$/\r/' release.yaml > folder/manifests/a.yml && revisor push folder ${REGISTRY}/widgets:b --name widgets --version 1.0.0`
    Then the output contains "${PINNED}"
    When I try `revisor push folder ${REGISTRY}/widgets:c`
    Then it fails with "--name widgets --version 1.2.0"
    When I try `echo 'kind: Secret' > folder/b.yaml && revisor push folder ${REGISTRY}/widgets:c --name widgets --version 1.0.0`
    Then it fails with "folder/b.yaml:1: not a Kubernetes object" and "nothing was pushed"
    When I run `revisor render ${REGISTRY}/widgets:b && ! revisor render ${REGISTRY}/widgets:c`
    Then the output contains "kind: ConfigMap"
