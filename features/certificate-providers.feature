@webhooks @certificate-providers
Feature: Webhooks answer whoever issues their certificate
  The stand-ins for the service CA and cert-manager act as those do. The pods' stand-in answers in turn with the
  certificate that the Secret has now, and with the one that it had when a running pod started.

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0" have validating, mutating and conversion webhooks
    And OpenShift's service CA runs

  @slow
  Scenario: From builtin to the service CA, to cert-manager, and back
    Given cert-manager runs
    And the controller is running
    And "widgets:1.0.0" is installed
    And the operator's pods answer its webhooks
    And a client keeps writing Widgets
    When the certificate provider of "widgets" is switched to openshift-service-ca
    And the certificate provider of "widgets" is switched to cert-manager
    And the certificate provider of "widgets" is switched to builtin
    Then no call has failed

  @exhaustive
  Scenario: From cert-manager to the service CA, to builtin, and back
    Given cert-manager runs
    And the controller is running with "--cert-provider=cert-manager"
    And "widgets:1.0.0" is installed
    And the operator's pods answer its webhooks
    And a client keeps writing Widgets
    When the certificate provider of "widgets" is switched to openshift-service-ca
    And the certificate provider of "widgets" is switched to builtin
    And the certificate provider of "widgets" is switched to cert-manager
    Then no call has failed

  @exhaustive
  Scenario: A switch that is stuck outlasts a restart, and can be called off
    Given the controller is running
    And "widgets:1.0.0" is installed
    And the operator's pods answer its webhooks
    And a client keeps writing Widgets
    And new pods cannot be scheduled
    When the controller restarts with "--cert-provider=openshift-service-ca"
    Then "widgets" reports Progressing True/RollingOut with "unschedulable"
    When the controller restarts with "--cert-provider=openshift-service-ca"
    And the controller is idle
    Then the Secret "widgets-operator-service-cert" has {.type} = "kubernetes.io/tls"
    When new pods can be scheduled again
    And the certificate provider of "widgets" is switched to builtin
    Then no call has failed

  @slow
  Scenario: OLMv0's certificate is adopted as it is, and can be handed on
    Given OLMv0 has issued the certificate of the webhooks
    And I note {.data.tls\.crt} of the Secret "widgets-operator-service-cert" as CERTIFICATE
    And I note {.data.olmCAKey} of the Secret "widgets-operator-service-cert" as CA
    And the controller is running
    When "widgets:1.0.0" is installed with:
      """
      install: {collisionProtection: IfNoController}
      """
    And the operator's pods answer its webhooks
    And a client keeps writing Widgets
    Then the Secret "widgets-operator-service-cert" has {.type} {.data.tls\.crt} {.data.olmCAKey} = "kubernetes.io/tls ${CERTIFICATE} ${CA}"
    And the CRD "widgets.example.com" has {.spec.conversion.webhook.clientConfig.caBundle} = "${CA}"
    When the certificate provider of "widgets" is switched to openshift-service-ca
    Then no call has failed

  Scenario: Status says that the service CA has given up, and how to go on
    Given I run `kubectl -n operators create secret generic widgets-operator-service-cert`
    And the controller is running with "--cert-provider=openshift-service-ca"
    When I install "widgets:1.0.0"
    Then "widgets" reports Ready False with "the service CA has given up", "does not have corresponding service UID" and "serving-cert-generation-error-num"
    When I delete the Secret "widgets-operator-service-cert"
    And I run `kubectl -n operators annotate service widgets-operator-service service.beta.openshift.io/serving-cert-generation-error-num-`
    Then "widgets" reports Ready True
    And the operator's pods answer its webhooks

  Scenario: An uninstall leaves no key behind, and any provider can follow
    Given cert-manager runs
    And the controller is running with "--cert-provider=cert-manager"
    And "widgets:1.0.0" is installed
    When I run `kubectl delete clusterextension widgets`
    Then the Secret "widgets-operator-service-cert" is gone
    When the controller restarts with "--cert-provider=openshift-service-ca"
    And "widgets:1.0.0" is installed
    And I run `kubectl delete clusterextension widgets`
    And the controller restarts
    And "widgets:1.0.0" is installed
    Then the certificate provider of "widgets" is switched to builtin

  Scenario Outline: <provider> takes the Secret of a Certificate that is gone
    Given cert-manager runs
    And I apply:
      """
      apiVersion: cert-manager.io/v1
      kind: Certificate
      metadata: {name: widgets-operator-service-cert}
      spec: {secretName: widgets-operator-service-cert, dnsNames: [widgets-operator-service.operators.svc]}
      """
    And the Secret "widgets-operator-service-cert" exists
    And I run `kubectl -n operators delete certificate widgets-operator-service-cert`
    And the controller is running with "--cert-provider=<provider>"
    When "widgets:1.0.0" is installed
    Then the certificate provider of "widgets" is switched to <provider>

    Examples:
      | provider             |
      | builtin              |

    @exhaustive
    Examples:
      | provider             |
      | openshift-service-ca |

  Scenario: The Secret of somebody else's Certificate is not taken
    Given cert-manager runs
    And I apply:
      """
      apiVersion: cert-manager.io/v1
      kind: Certificate
      metadata: {name: theirs}
      spec: {secretName: widgets-operator-service-cert, dnsNames: [example.com]}
      """
    And the Secret "widgets-operator-service-cert" exists
    And the controller is running
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "Secret operators/widgets-operator-service-cert already exists"
