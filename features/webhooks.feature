@webhooks
Feature: Webhooks need no other software

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0" have validating, mutating and conversion webhooks

  Scenario: The API server calls the webhooks before, during and after a rotation
    Given the controller is running
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And I note the pods of "widgets"
    When the certificate is close to its expiry
    Then the webhooks are called with a new certificate
    And "widgets" has a Normal event CertificateRotated
    When I delete the Secret "widgets-operator-service-cert"
    Then the webhooks are called with a new certificate
    And the noted pods of "widgets" still run
    And "widgets" still has 1 revision
    And no webhook call has failed

  @exhaustive
  Scenario: A pod that reads its certificate late goes on answering
    Given the controller is running
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And I note the pods of "widgets"
    # A pod gets a changed Secret late, and some servers never read it again.
    When the webhook server stops reloading its certificate
    And I delete the Secret "widgets-operator-service-cert"
    And I note {.data.tls\.crt} of the Secret "widgets-operator-service-cert" as CERTIFICATE
    And the webhook server stops reloading its certificate
    Then the webhooks are called with the same certificate
    When the webhook server resumes reloading its certificate
    Then the webhooks are called with a new certificate
    And the noted pods of "widgets" still run
    And no webhook call has failed

  Scenario: An upgrade keeps the certificate, no revision holds it, and the manual shows when it expires
    Given the controller is running
    And "widgets:1.0.0" is installed
    And a webhook server runs with the issued certificate
    And the API server keeps calling the webhooks
    And I note {.data.tls\.crt} of the Secret "widgets-operator-service-cert" as CERTIFICATE
    When I upgrade "widgets" to "1.1.0"
    Then "widgets" runs version "1.1.0"
    And the Secret "widgets-operator-service-cert" has {.data.tls\.crt} = "${CERTIFICATE}"
    And no webhook call has failed
    And `kubectl get revisions -o yaml` does not show "caBundle" or "PRIVATE KEY"
    When I run `date -u -d "730 days" +%Y-`
    And I note the output as YEAR
    And `kubectl get secrets -A -l olm.operatorframework.io/owner-name -o 'custom-columns=NAME:.metadata.name,EXPIRES:.metadata.annotations.olm\.operatorframework\.io/certificate-expires'` shows these lines:
      """
      widgets-operator-service-cert  ${YEAR}...
      """

  @any-group
  Scenario: caBundle is repaired, but not while paused, and a restart writes nothing
    Given the controller is running
    And "widgets:1.0.0" is installed
    And I note {.data.ca\.crt} of the Secret "widgets-operator-service-cert" as CA
    And I start counting requests
    When the controller restarts
    Then the controller has written nothing

    When I change the spec of "widgets":
      """
      rollout: {paused: true}
      """
    And the controller is idle
    And I run `kubectl patch validatingwebhookconfiguration validate.widgets.example.com --type=json -p '[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]'`
    And I patch the CRD "widgets.example.com":
      """
      spec: {conversion: {webhook: {clientConfig: {caBundle: null}}}}
      """
    And the controller is idle
    Then the CRD "widgets.example.com" has {.spec.conversion.webhook.clientConfig.caBundle} = ""

    When I change the spec of "widgets":
      """
      rollout: {paused: false}
      """
    Then the CRD "widgets.example.com" has {.spec.conversion.webhook.clientConfig.caBundle} = "${CA}"
    And the ValidatingWebhookConfiguration "validate.widgets.example.com" has {.webhooks[0].clientConfig.caBundle} = "${CA}"

  Scenario: An upgrade adds webhooks, a later one drops them, and nothing of them is left
    Given the bundles "widgets:0.9.0" and "widgets:2.0.0"
    And the controller is running
    And "widgets:0.9.0" is installed
    When I upgrade "widgets" to "1.0.0"
    Then "widgets" runs version "1.0.0"
    And a webhook server runs with the issued certificate
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the CRD "widgets.example.com" has {.spec.conversion.strategy} = "None"
    And the Secret "widgets-operator-service-cert" is gone
    And the MutatingWebhookConfiguration "mutate.widgets.example.com" is gone

  Scenario: A provider that is not installed is named, and another can take its place
    Given the controller is running with "--cert-provider=cert-manager"
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True with "cert-manager.io/v1"
    When the controller restarts
    Then "widgets" runs version "1.0.0"
    And a webhook server runs with the issued certificate

  @certificate-writer @exhaustive
  Scenario: Certificates are written as the extension's service account
    Given I run `kubectl create serviceaccount installer -n operators`
    And I run `kubectl create clusterrolebinding installer --clusterrole=cluster-admin --serviceaccount=operators:installer`
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: installer}
      """
    When I delete the ClusterRoleBinding "installer"
    And `kubectl auth can-i patch secrets -n operators --as=system:serviceaccount:operators:installer || true` prints "no"
    And I patch the Secret "widgets-operator-service-cert":
      """
      data: null
      """
    Then "widgets" has a Warning event CertificateFailed with "Secret operators/widgets-operator-service-cert" and "system:serviceaccount:operators:installer"
    When I run `kubectl create clusterrolebinding installer --clusterrole=cluster-admin --serviceaccount=operators:installer`
    Then a webhook server runs with the issued certificate
