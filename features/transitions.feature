@transitions
Feature: Each object goes from one revision to the next without harm, also while the rollout is stuck

  Background:
    Given the controller is running

  Scenario: A dropped webhook goes with its server, and comes back with it
    Given the bundle "widgets:1.0.0" with a validating webhook "guard.example.com" on widgets
    And the bundle "widgets:2.0.0" with 1 more Deployment that cannot start
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    Then the ValidatingWebhookConfiguration "guard.example.com" is gone
    When I delete the Service "widgets-operator-service"
    Then the Service "widgets-operator-service" is back within 15 seconds
    And the ValidatingWebhookConfiguration "guard.example.com" is absent
    When I upgrade "widgets" to "1.0.0"
    Then the ValidatingWebhookConfiguration "guard.example.com" exists

  @exhaustive
  Scenario: A webhook that changes waits only for its own server, and so do the pods that are replaced
    Given the bundle "widgets:1.0.0" with a validating webhook "guard.example.com" on widgets
    And the bundle "widgets:2.0.0" with a validating webhook "guard.example.com" on gadgets, another selector and 1 more Deployment that cannot start
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    Then the ValidatingWebhookConfiguration "guard.example.com" has {..rules[0].resources[0]} = "gadgets"
    And the Service "widgets-operator-service" has {.spec.selector.component} = "manager"
    And `kubectl -n operators get pods -l app=widgets-operator -o jsonpath={.items[*].spec..env[0].value}` prints "2.0.0"

  Scenario: The old pods of a stuck replacement are put back
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with another selector and an unpullable image
    And "widgets:1.0.0" is installed
    And I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/RollingOut with "ImagePullBackOff"
    When I run `kubectl -n operators delete replicasets -l '!component' --cascade=foreground`
    Then `kubectl -n operators get pods -l '!component' -o jsonpath={.items[*].spec..env[0].value}` prints "1.0.0"
    And "widgets" reports Available True
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"
    And `kubectl -n operators get pods -o jsonpath={.items[*].spec..env[0].value}` prints "1.0.0"

  Scenario Outline: The old pod ends first, <case>
    Given the bundle "widgets:1.0.0" with <strategy>
    And the bundle "widgets:2.0.0" with <change> and <strategy>
    And "widgets:1.0.0" is installed
    And I watch the pods
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And there have never been two pods at once
    When I upgrade "widgets" to "1.0.0"
    Then "widgets" runs version "1.0.0"

    Examples:
      | case                           | change                              | strategy                                                                        |
      | under Recreate with a new name | the Deployment renamed to "manager" | the Recreate strategy                                                           |

    @exhaustive
    Examples:
      | case                           | change                              | strategy                                                                        |
      | with no surge                  | another selector                    | 'strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}' in its Deployment |

  Scenario: A replacement keeps to maxSurge and maxUnavailable
    Given the bundle "widgets:1.0.0" with 'replicas: 3' in its Deployment
    And the bundle "widgets:2.0.0" with another selector and '{replicas: 3, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}' in its Deployment
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "unschedulable"
    And `kubectl -n operators get replicasets --sort-by=.spec.replicas -o jsonpath={..spec.replicas}` prints "1 2"
    And "widgets" reports Available True
    When new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And the Deployment "widgets-operator" has {.status.availableReplicas} = "3"

  Scenario: An edit to the number of a named port is repaired
    Given the bundle "widgets:1.0.0" with 'ports: [{name: web, containerPort: 80}]' in its container and the manifest '{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{name: web, port: 80}]}}'
    And "widgets:1.0.0" is installed
    When I run `kubectl -n operators patch service api --type=json -p '[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}, {"op": "add", "path": "/spec/ports/-", "value": {"name": "theirs", "port": 90}}]'`
    And I run `kubectl -n operators patch deployment widgets-operator --type=json -p '[{"op": "replace", "path": "/spec/template/spec/containers/0/ports/0/containerPort", "value": 81}]'`
    Then the Service "api" has {.spec.ports[*].port} = "80 90"
    And the Deployment "widgets-operator" has {..ports[*].containerPort} = "80"

  Scenario: A shared ClusterRole changes once both extensions ask for the same rules
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{nonResourceURLs: [/old], verbs: [get]}]}'
    And the bundles "widgets:2.0.0" and "gadgets:2.0.0" with the manifest '{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{nonResourceURLs: [/new], verbs: [get]}]}'
    And "widgets:1.0.0" is installed
    And "gadgets:1.0.0" is installed
    When I try `kubectl get clusterextensions -o yaml | sed 's/:1.0.0$/:2.0.0/' | revisor plan -f -`
    Then it exits with 1
    And the output lacks "blocked:"
    When I upgrade "gadgets" to "2.0.0"
    Then "gadgets" reports Progressing True/Retrying with "ClusterRole reader" and 'extension "widgets"'
    And the ClusterRole "reader" has {..nonResourceURLs[0]} = "/old"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And "gadgets" runs version "2.0.0"
    And the ClusterRole "reader" has {..nonResourceURLs[0]} = "/new"

  Scenario: A rollout is stalled while Pod Security refuses its pods
    Given the bundle "widgets:1.0.0" with 'hostNetwork: true' in its pod
    And I run `kubectl label namespace operators pod-security.kubernetes.io/enforce=baseline`
    And the scenario ends by running `kubectl label namespace operators pod-security.kubernetes.io/enforce-`
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True with "violates PodSecurity"

  Scenario: An upgrade that drops CRDs keeps the one in use until it has lost its last object, and warns meanwhile
    Given the bundle "gadgets:1.0.0" with the CRD "widgets" and the CRD "gizmos"
    And the bundle "gadgets:2.0.0"
    And "gadgets:1.0.0" is installed
    And a user stores the Widget "precious" with color: red
    And I upgrade "gadgets" to "2.0.0"
    And "gadgets" warns of "widgets.example.com is kept"
    And the CRD "gizmos.example.com" is gone
    And the Widget "precious" exists
    When I delete the Widget "precious"
    Then "gadgets" warns of nothing
    And the CRD "widgets.example.com" is gone
