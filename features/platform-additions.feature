@platform-additions
Feature: What a platform adds to an operator's objects starts no fight

  @exhaustive
  Scenario: OpenShift's pull secret stays beside the bundle's, through an upgrade
    Given the bundle "widgets:1.0.0" with a ServiceAccount with the pull secret "old"
    And the bundle "widgets:1.1.0" with a ServiceAccount with the pull secret "new"
    And OpenShift's pull-secret controller runs
    And the controller is running
    When "widgets:1.0.0" is installed
    Then the ServiceAccount "widgets-operator" has {.imagePullSecrets[*].name} = "old widgets-operator-dockercfg"
    When I upgrade "widgets" to "1.1.0"
    Then "widgets" runs version "1.1.0"
    And the ServiceAccount "widgets-operator" has {.imagePullSecrets[*].name} = "widgets-operator-dockercfg new"
    When I start counting requests
    And the controller restarts
    Then the controller has written no "serviceaccounts"
    And "widgets" reports Degraded False

  Scenario: AKS's expression stays in a webhook's namespaceSelector when the watched namespace changes
    Given the bundle "widgets:1.0.0" with admission webhooks that nobody calls and the install mode SingleNamespace
    And I run `kubectl create namespace first && kubectl create namespace second`
    And AKS's admissions enforcer runs
    And the controller is running
    When "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {watchNamespace: first}}
      """
    Then the ValidatingWebhookConfiguration "validate.widgets.example.com" has {..matchExpressions[*].values[0]} = "first aks"
    When I set the config of "widgets" to:
      """
      watchNamespace: second
      """
    Then the ValidatingWebhookConfiguration "validate.widgets.example.com" has {..matchExpressions[*].values[0]} = "aks second"
    And "widgets" runs version "1.0.0"
    When I start counting requests
    And the controller restarts
    Then the controller has written no "validatingwebhookconfigurations"
    And "widgets" reports Degraded False
