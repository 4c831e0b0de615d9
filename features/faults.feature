@faults
Feature: A fault is named, harms nothing, and clears by itself

  Background:
    Given the bundle "widgets:1.0.0"
    And the controller is running

  @slow
  Scenario: A missing image, then a broken bundle, hold up neither a repair nor a new proxy
    Given "widgets:1.0.0" is installed
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "${REGISTRY}/widgets:2.0.0" and "not found"
    And "widgets" has a Warning event with "widgets:2.0.0"
    And "widgets" still runs version "1.0.0"
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    And I delete the ConfigMap "widgets-settings"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                         |
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And the ConfigMap "widgets-settings" has {.data.version} = "1.0.0"
    When the bundle "widgets:2.0.0" with the missing CRD "lost.example.com"
    Then "widgets" reports Progressing True/Retrying with "lost.example.com"
    When the bundle "widgets:2.0.0"
    Then "widgets" runs version "2.0.0"

  Scenario: A missing namespace
    When I install "widgets:1.0.0" with:
      """
      namespace: later
      """
    Then "widgets" reports Progressing True/Retrying with "later" and "createNamespace"
    And "widgets" reports Installed False/Failed
    And the CRD "widgets.example.com" is absent
    When the namespace "later"
    Then "widgets" runs version "1.0.0"

  @exhaustive
  Scenario: While an upgrade collides, drift is repaired and a new proxy reaches the running version
    Given the bundle "widgets:2.0.0" with the ConfigMap "theirs" and the ClusterRole "theirs"
    And "widgets:1.0.0" is installed
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: theirs}
      data: {version: their own}
      ---
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: theirs}
      """
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "ConfigMap operators/theirs", "ClusterRole theirs" and "collisionProtection"
    When I delete the ConfigMap "widgets-settings"
    Then the ConfigMap "widgets-settings" has {.data.version} = "1.0.0"
    When the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                         |
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And "widgets" reports Progressing True/Retrying with "ConfigMap operators/theirs"
    And the ConfigMap "theirs" has {.data.version} = "their own"
    When I delete the ConfigMap "theirs"
    And I delete the ClusterRole "theirs"
    Then "widgets" runs version "2.0.0"
    And every container of "widgets" has:
      | VERSION     | 2.0.0                         |
      | HTTPS_PROXY | http://proxy.example.com:3128 |

  @any-group
  Scenario: IfNoController adopts only what nobody has, and None takes an object from another extension for good
    Given the bundles "gadgets:1.0.0" and "widgets:1.0.0" with the ClusterRole "shared"
    And "gadgets:1.0.0" is installed
    And I apply:
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: widgets-settings}
      data: {version: by hand}
      """
    When I install "widgets:1.0.0"
    Then "widgets" reports Progressing True/Retrying with "ConfigMap operators/widgets-settings" and 'ClusterRole shared belongs to extension "gadgets"'
    When I change the spec of "widgets":
      """
      install: {collisionProtection: IfNoController}
      """
    Then the revision "widgets-2" reports Validated False with 'ClusterRole shared belongs to extension "gadgets"'
    And `kubectl get revision widgets-2 -o jsonpath={.status.conditions}` does not show "widgets-settings"
    When I change the spec of "widgets":
      """
      install: {collisionProtection: None}
      """
    Then "widgets" runs version "1.0.0"
    And the ConfigMap "widgets-settings" has {.data.version} = "by hand"
    And the ClusterRole "shared" has {.rules[0].resources[0]} = "widgets"
    When I uninstall "gadgets"
    Then "gadgets" is gone
    And the ClusterRole "shared" has {.metadata.labels.olm\.operatorframework\.io/owner-name} = "widgets"

  @exhaustive
  Scenario: limitador-operator waits for its namespace and for a name to be free, and keeps running through a bad config
    Given the real bundles "limitador-operator:0.16.0" and "limitador-operator:0.17.0"
    And I apply:
      """
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: limitador-operator-metrics-reader}
      """
    When I install "limitador-operator:0.16.0" as "limitador" with:
      """
      namespace: limits
      """
    Then "limitador" reports Progressing True/Retrying with "limits", "createNamespace" and "ClusterRole limitador-operator-metrics-reader"
    When the namespace "limits"
    And I delete the ClusterRole "limitador-operator-metrics-reader"
    Then "limitador" runs version "0.16.0"
    And I note the pods of "limitador"
    When I change the spec of "limitador":
      """
      source: {image: {ref: "${REGISTRY}/limitador-operator:0.17.0"}}
      config: {configType: Inline, inline: {watchNamespace: limits}}
      """
    Then "limitador" reports Progressing False/InvalidConfiguration with "watchNamespace"
    And the noted pods of "limitador" still run
    When I remove the config of "limitador"
    Then "limitador" runs version "0.17.0"
