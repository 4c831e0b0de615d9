@guarantees @writer
Feature: There is one writer
  Objects, certificates and injected CAs are all written in the same way: not while paused, as the extension's
  ServiceAccount, slowly in a fight, and with no secret in what the API server answers.

  Background:
    Given the bundle "widgets:1.0.0" with webhooks that nobody calls and a ConfigMap that asks for the trusted CA

  Scenario Outline: A fight over <prize> is slowed down, and the rival is named
    Given the controller is running
    And "widgets:1.0.0" is installed
    When a rival keeps patching the <kind> "<name>" with [<patch>]
    Then "widgets" reports Degraded True with "<name>" and '"rival" keeps changing it'
    And the controller has answered it a few times, and then once in 10 seconds

    Examples:
      | prize                  | kind      | name                          | patch                                                                                                           |
      | our labels and a field | ConfigMap | widgets-settings              | {"op": "add", "path": "/metadata/labels", "value": {}}, {"op": "add", "path": "/data/version", "value": "mine"} |

    @exhaustive
    Examples:
      | prize                  | kind      | name                          | patch                                                                                                           |
      | an injected CA         | ConfigMap | wants-ca                      | {"op": "add", "path": "/data", "value": {"ca-bundle.crt": "mine"}}                                              |
      | a certificate          | Secret    | widgets-operator-service-cert | {"op": "add", "path": "/data/tls.crt", "value": "bWluZQ=="}                                                     |

  @exhaustive
  Scenario: A rival that only strips our labels leaves no name, and status says so
    Given the controller is running
    And "widgets:1.0.0" is installed
    When a rival keeps patching the ConfigMap "widgets-settings" with [{"op": "add", "path": "/metadata/labels", "value": {}}]
    Then "widgets" reports Degraded True with "ConfigMap operators/widgets-settings" and "leaves no name"
    And the controller has answered it a few times, and then once in 10 seconds

  @slow
  Scenario: A fight over a caBundle is slowed down, and still won
    Given the controller is running
    And "widgets:1.0.0" is installed
    And I note {.data.ca\.crt} of the Secret "widgets-operator-service-cert" as CA
    And a rival keeps patching the MutatingWebhookConfiguration "mutate.widgets.example.com" with [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "bWluZQ=="}]
    And "widgets" reports Degraded True with "mutate.widgets.example.com" and '"rival" keeps changing it'
    And "widgets" has a Warning event Degraded with '"rival" keeps changing it'
    And the controller has answered it a few times, and then once in 10 seconds
    When the rival gives up
    Then the MutatingWebhookConfiguration "mutate.widgets.example.com" has {.webhooks[0].clientConfig.caBundle} = "${CA}"
    And "widgets" reports Degraded False

  Scenario: Neither a new trusted CA nor a certificate is written while the extension is paused
    Given the private CA "corp"
    And the CA bundle in the ConfigMap "revisor-system/corp-ca" is "corp"
    And the controller is running
    And "widgets:1.0.0" is installed
    And the ConfigMap "operators/wants-ca" holds the system's roots and no private CA
    When I pause "widgets"
    And I patch the Secret "widgets-operator-service-cert":
      """
      data: null
      """
    And the ClusterProxy is:
      """
      trustedCA: {name: corp-ca}
      """
    Then the ConfigMap "revisor-system/revisor-trusted-ca-bundle" holds the system's roots and only the CA "corp"
    And the controller is idle
    And the Secret "widgets-operator-service-cert" has {.data} = ""
    And the ConfigMap "operators/wants-ca" holds the system's roots and no private CA
    When I resume "widgets"
    Then the ConfigMap "operators/wants-ca" holds the system's roots and only the CA "corp"
    And I note {.data.tls\.crt} of the Secret "widgets-operator-service-cert" as CERTIFICATE

  Scenario: Certificates, caBundles and injected CAs are written as the extension's ServiceAccount
    Given the ServiceAccount "installer" may do everything
    And the controller is running
    When "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: installer}
      """
    And the ConfigMap "operators/wants-ca" holds the system's roots and no private CA
    Then every write to "configmaps", "secrets", "validatingwebhookconfigurations" and "customresourcedefinitions" was made as the ServiceAccount "installer"

  Scenario Outline: A proxy password that an admission policy quotes in <mode> mode is redacted
    Given I apply:
      """
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: quote}
      spec:
        matchConstraints:
          resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
        variables:
          - {name: proxies, expression: "object.spec.template.spec.containers[0].?env.orValue([]).filter(v, v.name == 'HTTPS_PROXY')"}
        validations:
          - {expression: "false", messageExpression: "'audited: ' + variables.proxies.map(v, string(v.value)).join(' ')", message: audited}
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: quote}
      spec: {policyName: quote, validationActions: [<mode>]}
      """
    And `kubectl -n operators create deployment probe --image=probe --dry-run=server || true` shows "audited"
    And the controller is running with "HTTPS_PROXY=http://ops:hunter2@proxy.example.com:3128"
    When I install "widgets:1.0.0"
    Then `(cat controller-*/log; kubectl get clusterextensions -o yaml) | grep audited` shows "proxy.example.com"
    And the controller is idle
    And the controller's log lacks "hunter2"
    And `kubectl get clusterextensions,revisions,events -A -o yaml` does not show "hunter2"

    Examples:
      | mode |
      | Warn |
      | Deny |
