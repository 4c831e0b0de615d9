@airgap @signatures
Feature: Verifying bundles and catalogs

  Background:
    Given cosign is installed
    And the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the policy "policy.json" trusts "vendor"
    And "vendor" signs "widgets:1.0.0"

  Scenario: An unsigned or wrongly signed upgrade is refused, and what runs is still repaired
    Given the controller is running with "--signature-policy=${DIR}/policy.json"
    And "widgets:1.0.0" is installed
    And I run `kubectl get clusterextensionrevisions,secrets -n revisor-system -o name | xargs`
    And I note the output as STORED
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "widgets@sha256:" and "the image is not signed"
    When "stranger" signs "widgets:2.0.0"
    Then "widgets" reports Progressing True/Retrying with "it was made with another key"
    When I run `kubectl delete deployments -n operators --all`
    Then every container of "widgets" has:
      | VERSION | 1.0.0 |
    And `kubectl get clusterextensionrevisions,secrets -n revisor-system -o name | xargs` prints "${STORED}"
    When "vendor" signs "widgets:2.0.0" in the legacy format
    Then "widgets" runs version "2.0.0"

  Scenario: A policy that cannot be read stops pulls, and nothing else
    Given the controller is running with "--signature-policy=${DIR}/policy.json"
    And "widgets:1.0.0" is installed
    When I run `sed -i s/sigstoreSigned/singedBy/ policy.json`
    And I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "--signature-policy" and "singedBy"
    When the controller restarts with "--signature-policy=${DIR}/policy.json HTTPS_PROXY=http://proxy.invalid:3128"
    Then every container of "widgets" has:
      | VERSION     | 1.0.0                     |
      | HTTPS_PROXY | http://proxy.invalid:3128 |
    And the controller's log contains "Nothing will be pulled"
    And the revision "widgets-2" was signed by "vendor"

    When the policy "policy.json" trusts "successor"
    And "successor" signs "widgets:2.0.0"
    Then "widgets" runs version "2.0.0"
    And the revision "widgets-3" was signed by "successor"

  Scenario: A catalog goes on serving what was signed
    Given the catalog image "main":
      | bundle        |
      | widgets:1.0.0 |
    And "vendor" signs "main:latest"
    And the controller is running with "--signature-policy=${DIR}/policy.json"
    And I add the catalog "main" from "${REGISTRY}/main:latest"
    And the catalog "main" reports Serving True/Available
    When the catalog image "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    And I refresh the catalog "main"
    Then the catalog "main" reports Progressing True/Retrying with "the image is not signed"
    When I ask for the package "widgets"
    Then "widgets" runs version "1.0.0"
    And `revisor search widgets` does not show "2.0.0"

  Scenario: A ClusterImagePolicy counts at once, in the controller and in a plan
    Given the controller is running
    And "widgets:1.0.0" is installed
    And I run `revisor install ${REGISTRY}/widgets:2.0.0 --name widgets -n operators --dry-run > widgets.yaml`
    When the cluster serves OpenShift's image kinds
    And the ClusterImagePolicy "vendors" trusts "vendor" for "${REGISTRY}/widgets"
    And I try `revisor plan -f widgets.yaml`
    Then it fails with "ClusterImagePolicy vendors asks for a signature" and "the image is not signed"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True/Retrying with "ClusterImagePolicy vendors asks for a signature"
    When "vendor" signs "widgets:2.0.0" in the legacy format
    Then "widgets" runs version "2.0.0"
    And the revision "widgets-2" was signed by "vendor"

  Scenario: Commands hold what they pull to a policy
    Given the controller is running
    And I run `revisor install ${REGISTRY}/widgets:2.0.0 -n operators --dry-run > widgets.yaml`
    Then `revisor render ${REGISTRY}/widgets:1.0.0 --signature-policy policy.json` shows "kind: Deployment"
    And `revisor render ./widgets-2.0.0 --signature-policy policy.json` shows "a folder has no signature"
    When I try `revisor render ${REGISTRY}/widgets:2.0.0 --signature-policy policy.json`
    Then it fails with "the image is not signed"
    When I try `revisor plan -f widgets.yaml --signature-policy policy.json`
    Then it fails with "the image is not signed"
    When I try `revisor mirror ${REGISTRY}/widgets:2.0.0 --to ./airgap --signature-policy policy.json`
    Then it fails with "the image is not signed"
