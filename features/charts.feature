@charts
Feature: Charts
  A chart's templates run once for each version and values. Every later revision is made from what they gave.

  Background:
    Given the charts "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running

  Scenario: What a chart generates outlasts a rollback with no registry, an edit, a lost history and a proxy change
    Given "widgets:1.0.0" is installed
    And I note {.data.password} of the Secret "widgets-password" as FIRST
    And I upgrade "widgets" to "2.0.0"
    And "widgets" runs version "2.0.0"
    And the registry is down
    When I run `revisor rollback widgets`
    Then the Secret "widgets-password" has {.data.password} = "${FIRST}"
    When I run `kubectl patch clusterextension widgets --type merge -p '{"spec":{"rollout":{"pinnedRevision":null},"source":{"image":{"ref":"${REGISTRY}/widgets:1.0.0"}},"config":{"configType":"Inline","inline":{"deploymentConfig":{"env":[{"name":"MODE","value":"safe"}]}}}}}'`
    And "widgets" runs version "1.0.0"
    And the registry is up
    And I run `kubectl delete revisions --all`
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | MODE        | safe                          |
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And the Secret "widgets-password" has {.data.password} = "${FIRST}"

  Scenario: With the store lost too, what a chart has generated is taken from its objects
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/once.yaml --
      {{ $key := lookup "v1" "Secret" .Release.Namespace "found" | dig "data" "key" (randAlphaNum 9 | b64enc) }}
      {apiVersion: v1, kind: Secret, metadata: {name: found}, data: {key: {{ $key }} } }
      {{ if .Release.IsInstall }}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: once}, stringData: {key: {{ randAlpha 9 }} } }
      {{ end }}
      """
    And "widgets:1.0.0" is installed
    And I note {.data.password} of the Secret "widgets-password" as FIRST
    And I note the pods of "widgets"
    When I run `revisor uninstall widgets --orphan`
    And "widgets:1.0.0" is installed
    Then the noted pods of "widgets" still run
    And the Secret "once" exists
    When I delete the Secret "widgets-password"
    Then the Secret "widgets-password" has {.data.password} = "${FIRST}"
    When I run `kubectl -n revisor-system delete secrets -l olm.operatorframework.io/store-format`
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    When I delete the Secret "widgets-password"
    Then the Secret "widgets-password" has {.data.password} = "${FIRST}"

  Scenario: Values shape the objects, and a template that fails leaves what runs
    Given the chart "widgets:3.0.0" with these files:
      """
      -- templates/guard.yaml --
      # The second line fails.
      {{ required "set a size" .Values.size }}
      """
    And "widgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {values: {color: red, replicas: 2}}}
      """
    Then the ConfigMap "widgets-settings" has {.data.color} = "red"
    When I upgrade "widgets" to "3.0.0"
    Then "widgets" reports Stalled True with "templates/guard.yaml:2" and "set a size"
    And "widgets" still runs version "1.0.0"
    When I run `kubectl -n operators delete configmap widgets-settings`
    Then the ConfigMap "widgets-settings" has {.data.color} = "red"
