@guarantees @settings
Feature: Commands trust only the controller's own settings

  Scenario: Settings that a tenant has made count for nothing, wherever the controller runs
    Given the bundle "widgets:1.0.0"
    And the viewer "ci"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --dry-run > widgets.yaml`
    And I run `kubectl -n operators create configmap revisor-settings --from-literal=settings.json='{"renderer":"forged"}'`
    Then `revisor plan -f widgets.yaml 2>&1 || true` shows "no controller has published its settings"
    When I run `kubectl -n revisor-system create configmap revisor-settings --from-literal=settings.json='{"renderer":"forged"}'`
    And I run `kubectl create namespace elsewhere`
    And the controller is running with "--system-namespace=elsewhere" and "HTTPS_PROXY=http://proxy.invalid"
    And I try `KUBECONFIG=ci revisor plan -f widgets.yaml; KUBECONFIG=ci revisor list`
    Then the output contains "widgets: nothing → 1.0.0"
    And the output lacks "forged" or "no controller"
    When the controller restarts with "--system-namespace=revisor-system"
    And I try `revisor list`
    Then the output lacks "no controller"
