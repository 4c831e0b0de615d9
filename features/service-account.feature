@changes @service-account
Feature: Installing as a service account
  With spec.serviceAccount, an extension can do no more than that account may.

  Background:
    Given the controller is running

  Scenario: The printed RBAC is enough to install, upgrade and uninstall
    Given the bundle "widgets:1.0.0" with the CRD "gadgets" and the ConfigMap "legacy"
    And the bundle "widgets:2.0.0" with permission to list secrets and the ClusterRole "widgets-viewer"
    When I run `revisor render widgets-1.0.0 -n operators --installer-rbac | tee rbac.yaml | kubectl apply -f - && cat rbac.yaml`
    Then the output lacks "*", "escalate", "- bind" or "secrets"
    When I start counting requests
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer`
    And I try `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    Then it fails with "list on secrets (cluster-wide)" and "widgets-viewer"
    When I run `revisor render widgets-2.0.0 -n operators --installer-rbac | kubectl apply -f -`
    Then "widgets" runs version "2.0.0"
    And the ConfigMap "legacy" is gone
    When I run `revisor uninstall widgets`
    Then the CRD "widgets.example.com" and "gadgets.example.com" are gone
    And the Deployment "widgets-operator" is gone
    And every write to "deployments", "configmaps", "clusterroles" and "customresourcedefinitions" was made as the ServiceAccount "widgets-installer"

  Scenario: An account that lacks rules writes nothing, and hears of them all at once
    Given the bundle "widgets:1.0.0" with permission to list secrets
    And I run `revisor render widgets-1.0.0 -n operators --installer-rbac | sed 's/- deployments/- daemonsets/; s/- secrets/- pods/' | kubectl apply -f -`
    And I start counting requests
    When I try `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer`
    Then it exits with 1
    And the output has these lines:
      """
      ...ServiceAccount operators/widgets-installer lacks these permissions...
      list on secrets (cluster-wide)
      create, delete, patch on deployments.apps named widgets-operator (in namespace operators)
      """
    And the controller has written no "serviceaccounts", "configmaps", "customresourcedefinitions", "clusterroles" or "deployments"

  @exhaustive
  Scenario: The printed RBAC covers a real operator's webhooks, certificates and bindings
    Given the real bundle "netobserv-operator:1.11.0-community"
    And I run `revisor render ${REGISTRY}/netobserv-operator:1.11.0-community -n operators --installer-rbac --allow-cluster-admin --service-account installer | kubectl apply -f -`
    When I run `revisor install ${REGISTRY}/netobserv-operator:1.11.0-community -n operators --service-account installer`
    And I run `revisor uninstall netobserv-operator`
    Then `kubectl get crds,clusterroles,validatingwebhookconfigurations,secrets -A -l olm.operatorframework.io/owner-name -o name` prints ""

  Scenario: The printed RBAC covers webhooks and their certificate
    Given the bundle "widgets:1.0.0" with webhooks that nobody calls
    And I run `revisor render widgets-1.0.0 -n operators --installer-rbac --allow-cluster-admin | kubectl apply -f -`
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer`
    And I run `revisor uninstall widgets`
    Then `kubectl get crds,clusterroles,validatingwebhookconfigurations,secrets -A -l olm.operatorframework.io/owner-name -o name` prints ""
