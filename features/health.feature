@health
Feature: An extension's conditions follow its pods

  Background:
    Given the controller is running

  Scenario: Losing pods degrades an extension, and is no rollout
    Given the bundle "widgets:1.0.0" with 2 replicas
    And "widgets:1.0.0" is installed
    And "widgets" reports Degraded False

    When new pods cannot be scheduled
    And I run `kubectl -n operators delete --wait=false $(kubectl -n operators get pods -o name | sed -n 1p)`
    Then "widgets" reports Degraded True with "Deployment operators/widgets-operator: 1 of 2 replicas available" and "unschedulable"
    And "widgets" reports Available True
    And "widgets" reports Progressing True/Succeeded

    When I run `kubectl -n operators delete --wait=false pods --all`
    Then "widgets" reports Available False with "0 of 2 replicas available"
    And "widgets" reports Progressing True/Succeeded

    When new pods can be scheduled again
    Then "widgets" reports Degraded False
    And "widgets" reports Available True
    And "widgets" still has 1 revision

  Scenario: A rollout that hangs gives the pod's own reason, and a stale condition of ours is removed
    Given the bundle "widgets:1.0.0" with an unpullable image
    And the bundle "widgets:1.1.0"
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/RollingOut with "0 of 1 replicas available", 'container "manager"' and "ImagePullBackOff"
    And "widgets" reports Available False

    # Only an extension from a catalog has the condition Deprecated.
    When I run `kubectl patch clusterextension widgets --subresource=status --type=json --patch-file=/dev/stdin` with:
      """
      - {op: add, path: /status/conditions/-, value: {type: Deprecated, status: "True", reason: Deprecated, message: old, lastTransitionTime: "2026-01-01T00:00:00Z"}}
      - {op: add, path: /status/conditions/-, value: {type: Audited, status: "True", reason: Audited, message: theirs, lastTransitionTime: "2026-01-01T00:00:00Z"}}
      """
    And I upgrade "widgets" to "1.1.0"
    Then "widgets" runs version "1.1.0"
    And "widgets" reports Available True
    And the ClusterExtension "widgets" has {.status.conditions[?(@.type=="Deprecated")].message} = ""
    And the ClusterExtension "widgets" has {.status.conditions[?(@.type=="Audited")].message} = "theirs"
