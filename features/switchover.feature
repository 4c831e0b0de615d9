@webhooks @switchover
Feature: An upgrade leads webhook calls to the new pods only once those are ready
  The scenarios tagged @node show that no call fails meanwhile. These store no Widget, since the API server would then
  dial a Service's address, which leads nowhere without a node.

  Background:
    Given the controller is running

  @slow
  Scenario: A new webhook is created with its CA, and a renamed Deployment's callers get its Service and its CA in one write
    Given the bundle "widgets:1.0.0" with its webhooks
    And the bundle "widgets:2.0.0" with its webhooks and the Deployment renamed to "manager"
    And "widgets:1.0.0" is installed
    And I note {.data.ca\.crt} of the Secret "widgets-operator-service-cert" as FIRST
    And the MutatingWebhookConfiguration "mutate.widgets.example.com" has {.metadata.generation} {..caBundle} = "1 ${FIRST}"
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "unschedulable"
    And the CRD "widgets.example.com" has {..service.name} = "widgets-operator-service"
    When new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And I note {.data.ca\.crt} of the Secret "manager-service-cert" as CA
    And the CRD "widgets.example.com" has {..service.name} {..caBundle} = "manager-service ${CA}"
    And the ValidatingWebhookConfiguration "validate.widgets.example.com" has {.metadata.generation} {..caBundle} = "2 ${CA}"

  Scenario: A CRD gets its conversion webhook and its storage version once the pod is ready
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with its webhooks and the storage version v2
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "unschedulable"
    And "widgets" reports Available True
    And the CRD "widgets.example.com" has {.spec.conversion.strategy} {.status.storedVersions[*]} = "None v1"
    When new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And the CRD "widgets.example.com" has {.spec.conversion.strategy} {.status.storedVersions[*]} = "Webhook v1 v2"

  Scenario: While the new pod crashes, the storage version stays, status says which is down, and a rollback ends that
    Given the bundle "widgets:1.0.0"
    And the bundle "widgets:2.0.0" with its webhooks and the storage version v2
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing True/RollingOut with "unschedulable"
    And I run `kubectl patch -n operators $(kubectl get pods -n operators --field-selector status.phase=Pending -o name) --subresource=status --patch-file=/dev/stdin` with:
      """
      status: {containerStatuses: [{name: manager, image: pause, imageID: pause, ready: false, restartCount: 1}]}
      """
    Then "widgets" reports Available False with "CustomResourceDefinition widgets.example.com" and "its API is down at v2"
    And the CRD "widgets.example.com" has {.spec.versions[?(@.served==true)].name}, {.status.storedVersions[*]} = "v1 v2, v1"
    When I upgrade "widgets" to "1.0.0"
    Then "widgets" runs version "1.0.0"
    And "widgets" reports Available True
    And the CRD "widgets.example.com" has {.spec.conversion.strategy} {.spec.versions[*].name} = "None v1"

  @exhaustive
  Scenario: A port that only the new pods have is used once they are ready, and diff warns of the gap
    Given the bundle "widgets:1.0.0" with its webhooks
    And the bundle "widgets:2.0.0" with its webhooks and the target port 8443
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I try `kubectl get clusterextension widgets -o yaml | sed s/widgets:1.0.0/widgets:2.0.0/ | revisor plan -f -`
    Then the output contains "the target of port 443 changes" and "webhook calls fail"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/RollingOut with "unschedulable"
    And "widgets" warns of "webhook calls fail"
    And the Service "widgets-operator-service" has {.spec.ports[*].targetPort} = "9443"
    When new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And the Service "widgets-operator-service" has {.spec.ports[*].targetPort} = "8443"
