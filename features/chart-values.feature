@charts @chart-values
Feature: A chart's values from Secrets and ConfigMaps
  The sources are merged in their order, and then the extension's own values. What they hold is secret.

  Background:
    Given the charts "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running

  Scenario: A source is merged, followed and never shown, and one that breaks leaves what runs
    Given the viewer "viewer"
    And I run `kubectl -n operators create configmap base --from-literal values.yaml='{color: green, replicas: 3, password: first}'`
    When I install "widgets:1.0.0" with:
      """
      config:
        configType: Inline
        inline: {valuesFrom: [{configMapRef: {name: base}}, {secretRef: {name: own, key: mine}}], values: {replicas: 2}}
      """
    Then "widgets" reports Progressing True/Retrying with "valuesFrom[1]: there is no Secret operators/own"
    When I run `kubectl -n operators create secret generic own --from-literal mine='color: vermilion'`
    Then "widgets" runs version "1.0.0"
    And the ConfigMap "widgets-settings" has {.data.color} = "vermilion"
    And the Deployment "widgets-operator" has {.spec.replicas} = "2"
    When I run `kubectl -n operators patch secret own -p '{"stringData":{"mine":"color: turquoise"}}'`
    Then the revision "widgets-2" reports Succeeded True
    And the ConfigMap "widgets-settings" has {.data.color} = "turquoise"
    When I try `revisor diff widgets 1 2 --full; revisor history widgets; kubectl get clusterextensions,revisions,events -A -o yaml`
    Then the output contains "data.color", "hidden part changes" and "valuesFrom"
    And the output lacks "vermilion" or "turquoise"
    When I run `kubectl get clusterextension widgets -o yaml > widgets.yaml && KUBECONFIG=viewer revisor plan -f widgets.yaml`
    Then the output contains "its objects cannot be shown"
    When I try `kubectl -n operators create secret generic own --from-literal mine='color: lavender' --dry-run=client -o yaml | revisor plan -f widgets.yaml -f -`
    Then it exits with 1
    And the output contains "data.color"
    And the output lacks "lavender" or "turquoise"
    When I try `revisor export widgets --pin && revisor pause widgets && kubectl -n operators patch secret own -p '{"stringData":{"mine":"color: lavender"}}' && revisor export widgets --pin`
    Then it fails with "needs the Secret operators/own" and "its valuesFrom no longer holds the values that run"
    When I run `kubectl -n operators patch secret own -p '{"stringData":{"mine":"color: *lavender"}}' && revisor resume widgets`
    Then "widgets" reports Stalled True/InvalidConfiguration with "mine of Secret operators/own is not a YAML mapping"
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then the revision "widgets-3" reports Succeeded True
    And the ConfigMap "widgets-settings" has {.data.color} = "turquoise"
    And `kubectl get clusterextensions,events -A -o yaml` does not show "lavender"
    When I run `revisor rollback widgets`
    Then the output contains "Pinned widgets to revision 3"
    When I run `revisor rollback widgets --to 1`
    Then the ConfigMap "widgets-settings" has {.data.color} = "vermilion"

  Scenario: A source is read with the rights of the extension's ServiceAccount, which rbac prints
    Given I run `kubectl -n operators create secret generic own --from-literal values.yaml='color: vermilion'`
    And the file "config.yaml":
      """
      valuesFrom: [{secretRef: {name: own}}]
      """
    And I run `revisor rbac widgets-1.0.0 -n operators | kubectl apply -f -`
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --service-account widgets-installer --config config.yaml --wait=false`
    Then "widgets" reports Progressing True/Retrying with "widgets-installer" and "grant the verb get on Secret operators/own"
    When I run `revisor rbac widgets-1.0.0 -n operators --config config.yaml --set color=any | kubectl apply -f -`
    Then the ConfigMap "widgets-settings" has {.data.color} = "vermilion"

  @exhaustive
  Scenario: An upgrade keeps its revision while a source is gone, and a value that moves generates nothing anew
    Given I run `kubectl -n operators create secret generic own --from-literal values.yaml='color: vermilion'`
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: Manual}
      config: {configType: Inline, inline: {values: {color: vermilion}}}
      """
    And I note {.data.password} of the Secret "widgets-password" as FIRST
    When I set the config of "widgets" to:
      """
      valuesFrom: [{secretRef: {name: own}}]
      """
    Then the revision "widgets-2" reports Succeeded True
    And the Secret "widgets-password" has {.data.password} = "${FIRST}"
    When I upgrade "widgets" to "2.0.0"
    And "widgets" reports Progressing False/AwaitingApproval with "revision 3"
    And I delete the Secret "own"
    And "widgets" reports Progressing True/Retrying with "there is no Secret"
    And I run `kubectl -n operators create secret generic own --from-literal values.yaml='color: vermilion'`
    Then "widgets" reports Progressing False/AwaitingApproval with "revision 3"
