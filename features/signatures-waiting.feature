@airgap @signatures @trust
Feature: The signature policy holds until the first write
  A bundle that was accepted when it was pulled is judged again. Only what has run is exempt.

  Background:
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the file "open.json":
      """
      {"default": [{"type": "insecureAcceptAnything"}]}
      """
    And I run `cp open.json policy.json; sed s/insecureAcceptAnything/reject/ open.json > closed.json`

  Scenario: An approval does not get an upgrade past a policy that was turned on while it waited
    Given the controller is running
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual`
    And I run `revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And the registry is down
    When the controller restarts with "--signature-policy=${DIR}/closed.json"
    And I run `revisor approve widgets`
    Then "widgets" reports Progressing True/Retrying with "widgets@sha256:" and "rejects the image"
    When the controller restarts with "--signature-policy=${DIR}/closed.json HTTPS_PROXY=http://proxy.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    When I run `cp open.json closed.json`
    Then "widgets" runs version "2.0.0"

  Scenario: A removed key stops an upgrade that waits, and no rollback
    Given cosign is installed
    And the policy "policy.json" trusts "vendor"
    And "vendor" signs "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running with "--signature-policy=${DIR}/policy.json"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    When the policy "policy.json" trusts "successor"
    And I run `revisor approve widgets`
    Then "widgets" reports Progressing True/Retrying with "it was made with another key"
    When "successor" signs "widgets:2.0.0"
    Then "widgets" runs version "2.0.0"
    When the registry is down
    And I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"

  @any-applier
  Scenario: An upgrade that was stalled on its checks meets the policy of the moment when their cause goes
    Given the bundle "widgets:3.0.0" with the ConfigMap "extra"
    And the controller is running with "--signature-policy=${DIR}/policy.json"
    And "widgets:1.0.0" is installed
    And I run `kubectl -n operators create configmap extra`
    And I upgrade "widgets" to "3.0.0"
    And "widgets" reports Progressing True/Retrying with "extra already exists"
    When I run `cp closed.json policy.json`
    And "widgets" reports Progressing True/Retrying with "rejects the image"
    And I run `kubectl -n operators delete configmap extra && kubectl -n operators delete deployments --all`
    Then `kubectl get clusterextension widgets -o jsonpath='{.status.conditions[?(@.type=="Progressing")].message}'` does not show "already exists"
    And "widgets" reports Progressing True/Retrying with "rejects the image"
    And every container of "widgets" has:
      | VERSION | 1.0.0 |

  @exhaustive
  Scenario: An upgrade that waited for a window meets the policy of the moment when that opens
    Given the controller is running with "--signature-policy=${DIR}/policy.json"
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `revisor install widgets -n operators`
    And the rollout policy is `{windows: [{schedule: "0 0 29 2 *", duration: 1s}]}`
    And the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And "widgets" reports Progressing False/AwaitingWindow
    When I run `cp closed.json policy.json`
    And the rollout policy is `{windows: [{schedule: "0 * * * *", duration: 2h}]}`
    Then "widgets" reports Progressing True/Retrying with "rejects the image"
    And every container of "widgets" has:
      | VERSION | 1.0.0 |

  Scenario: A bundle that waits cannot borrow the name of a laxer scope
    Given the controller is running with "--signature-policy=${DIR}/policy.json"
    And I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And the file "policy.json":
      """
      {"default": [{"type": "reject"}], "transports": {"docker": {"${REGISTRY}/sandbox": [{"type": "insecureAcceptAnything"}]}}}
      """
    When I run `revisor upgrade widgets ${REGISTRY}/sandbox@$(kubectl get revision widgets-2 -o jsonpath={.spec.key.bundleDigest}) --approval Automatic --wait=false`
    Then "widgets" reports Progressing True/Retrying with "sandbox@sha256:" and "not found"
    And every container of "widgets" has:
      | VERSION | 1.0.0 |
