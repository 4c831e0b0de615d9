@hub @beyond-apply
Feature: What a server-side apply cannot reach is written in another way
  Bundles are written for OLMv0, which updates whole objects.

  Background:
    Given the controller is running

  Scenario Outline: <what>
    Given the bundle "widgets:1.0.0" with <before>
    And the bundle "widgets:2.0.0" with <after>
    And "widgets:1.0.0" is installed
    And I note {.metadata.uid} of the <kind> "<name>" as UID
    And I run `kubectl -n operators annotate <kind> <name> theirs=kept`
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the <kind> "<name>" has <field> {.metadata.annotations.theirs} {.metadata.uid} = "<second> kept ${UID}"
    When I start counting requests
    And the controller restarts
    Then the controller has written nothing
    When I run `revisor rollback widgets`
    Then the <kind> "<name>" has <field> {.metadata.annotations.theirs} {.metadata.uid} = "<first> kept ${UID}"

    Examples: A Deployment
      | what                           | kind       | name             | before                                               | after                                                                                            | field                        | first            | second    |
      | The strategy becomes Recreate  | Deployment | widgets-operator | a sidecar                                            | the Recreate strategy                                                                            | {.spec.strategy.type}        | RollingUpdate    | Recreate  |

    Examples: A Service
      | what                              | kind    | name | before                                                                                                                        | after                                                                                                                                  | field                           | first    | second       |
      | A NodePort becomes a ClusterIP    | Service | api  | the manifest '{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {type: NodePort, ports: [{port: 1}]}}'             | the manifest '{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{port: 1}]}}'                                      | {.spec.type}                    | NodePort | ClusterIP    |

    @exhaustive
    Examples: A Deployment
      | what                           | kind       | name             | before                                               | after                                                                                            | field                        | first            | second    |
      | A pull secret is listed twice  | Deployment | widgets-operator | 'imagePullSecrets: [{name: a}]' in its pod           | 'imagePullSecrets: [{name: a}, {name: a}]' in its pod                                            | {..imagePullSecrets[*].name} | a                | a a       |
      | A port gets a second name      | Deployment | widgets-operator | 'ports: [{name: a, containerPort: 1}]' in its container | 'ports: [{name: a, containerPort: 1}, {name: b, containerPort: 1}]' in its container          | {..ports[*].name}            | a                | a b       |
      | The pod's account is dropped   | Deployment | widgets-operator | a sidecar                                            | 'serviceAccountName: ""' in its pod                                                              | {..serviceAccountName}       | widgets-operator |           |

    @exhaustive
    Examples: A Service
      | what                              | kind    | name | before                                                                                                                        | after                                                                                                                                  | field                           | first    | second       |
      | A Service's port changes protocol | Service | api  | the manifest '{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{name: a, port: 1}]}}'                    | the manifest '{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{name: a, port: 1, protocol: UDP}]}}'              | {.spec.ports[*].protocol}       | TCP      | UDP          |

  Scenario: A container that lists one port under two names installs, and its drift is repaired
    Given the bundle "widgets:1.0.0" with 'ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 8080}]' in its container
    When "widgets:1.0.0" is installed
    Then the Deployment "widgets-operator" has {..ports[*].name} = "http metrics"
    When I run `kubectl -n operators set env deployment/widgets-operator VERSION=tampered`
    Then the Deployment "widgets-operator" has {..env[0].value} {..ports[*].name} = "1.0.0 http metrics"

  Scenario: An operator that is down does not block its own cure
    Given the bundle "widgets:1.0.0" with a validating webhook "guard.example.com" on configmaps
    And the bundle "widgets:2.0.0" with a validating webhook "guard.example.com" on configmaps
    And "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the ConfigMap "widgets-settings" has {.data.version} = "2.0.0"
    And the ValidatingWebhookConfiguration "guard.example.com" has {.webhooks[0].failurePolicy}{.webhooks[0].matchConditions} = "Fail"
    When I try `kubectl -n operators annotate configmap widgets-settings by=hand`
    Then it fails with "failed calling webhook"
    When I uninstall "widgets"
    Then "widgets" is gone
