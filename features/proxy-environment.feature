@proxy-environment
Feature: The proxy in the controller's environment

  Scenario: The proxy is set, stays and is removed across restarts, with the registry down
    Given the bundle "widgets:1.0.0" with an init container, a sidecar and the variable "HTTP_PROXY=http://bundle.example.com"
    And the controller is running
    And "widgets:1.0.0" is installed
    And I note {.spec.clusterIP} of the Service "default/kubernetes" as API_ADDRESS
    And the registry is down
    When the controller restarts with "HTTP_PROXY=http://a.example.com:3128 https_proxy=http://b.example.com:3128 NO_PROXY=.corp"
    Then every container of "widgets" has:
      | HTTP_PROXY  | http://a.example.com:3128                                    |
      | http_proxy  | http://a.example.com:3128                                    |
      | HTTPS_PROXY | http://b.example.com:3128                                    |
      | https_proxy | http://b.example.com:3128                                    |
      | NO_PROXY    | .cluster.local,.corp,.svc,${API_ADDRESS},127.0.0.1,localhost |
      | no_proxy    | .cluster.local,.corp,.svc,${API_ADDRESS},127.0.0.1,localhost |
    When I start counting requests
    And the controller restarts with "HTTP_PROXY=http://a.example.com:3128 https_proxy=http://b.example.com:3128 NO_PROXY=.corp"
    Then the controller has written nothing
    When the controller restarts
    Then every container of "widgets" has:
      | http_proxy  | <unset> |
      | HTTPS_PROXY | <unset> |
      | NO_PROXY    | <unset> |
    And "widgets" has these revisions:
      | revision | state    | cause                                            |
      | 1        | Archived | install 1.0.0                                    |
      | 2        | Archived | proxy changed: HTTPS_PROXY, HTTP_PROXY, NO_PROXY |
      | 3        | Active   | proxy changed: HTTPS_PROXY, HTTP_PROXY, NO_PROXY |
    And the controller has written "deployments" 1 time
    And the controller has written only "deployments", "clusterextensionrevisions", "clusterextensions", "secrets" and "events"

  Scenario: Only an affected extension gets a revision, and the password is kept out of sight
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And the controller is running with "HTTPS_PROXY=http://user:first-secret@proxy.example.com:3128"
    And "widgets:1.0.0" is installed
    And "gadgets:1.0.0" is installed with:
      """
      config:
        configType: Inline
        inline: {deploymentConfig: {env: [{name: HTTPS_PROXY, value: ""}]}}
      """
    When the controller restarts with "HTTPS_PROXY=http://user:second-secret@proxy.example.com:3128"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://user:second-secret@proxy.example.com:3128 |
    And "widgets" still has 2 revisions
    And "gadgets" still has 1 revision
    And `kubectl get clusterextensions,revisions,events -A -o yaml` does not show "first-secret" or "second-secret"
    And the controller's log lacks "first-secret" or "second-secret"

  Scenario: An unusable proxy stops the start
    When the controller refuses to start with "HTTPS_PROXY=ftp://user:top-secret@proxy.example.com"
    Then the output contains "HTTPS_PROXY" and "proxy.example.com"
    And the output lacks "top-secret"
