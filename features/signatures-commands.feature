@airgap @signatures @trust
Feature: Every command that takes a signature policy obeys it

  Background:
    Given the bundles "widgets:1.0.0", "widgets:2.0.0" and "widgets:3.0.0"
    And the controller is running
    And the file "closed.json":
      """
      {"default": [{"type": "reject"}]}
      """

  Scenario: No command asks for, approves or shows a bundle that its policy rejects
    Given I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --approval Manual && revisor upgrade widgets ${REGISTRY}/widgets:2.0.0`
    And I run `kubectl get clusterextension widgets -o yaml > widgets.yaml`
    And the file "commands":
      """
      install ${REGISTRY}/widgets:3.0.0 --name other
      install ${REGISTRY}/widgets:3.0.0 --name other --dry-run
      install ${REGISTRY}/widgets:3.0.0 --name other --with-dependencies
      upgrade widgets ${REGISTRY}/widgets:3.0.0
      upgrade widgets --approval Automatic
      approve widgets
      approve widgets --revision 2
      diff widgets
      plan -f widgets.yaml
      images widgets
      mirror widgets --to ./airgap --exclude registry.k8s.io
      rbac ${REGISTRY}/widgets:3.0.0
      """
    When I run `while read -r command; do if revisor $command --signature-policy closed.json > out 2>&1 < /dev/null || ! grep -q "rejects the image" out; then echo "$command:"; cat out; exit 1; fi; done < commands`
    Then `kubectl get clusterextensions -o jsonpath='{.items[*].metadata.generation}'` prints "2"
    And `revisor history widgets` shows "AwaitingApproval"
    When I try `revisor diff widgets 1 1 --signature-policy missing.json`
    Then it fails with "missing.json"
    When I run `revisor upgrade widgets ${REGISTRY}/widgets:1.0.0 --signature-policy closed.json`
    Then "widgets" runs version "1.0.0"

  Scenario: A package is verified with its catalog, and with each hop on its way
    Given the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
      | widgets:3.0.0 | 2.0.0    |
    And I run `revisor install ${REGISTRY}/widgets:3.0.0 --dry-run | (revisor plan -f - -o json || true) | grep -om1 'widgets@sha256:[0-9a-f]*'`
    And I note the output as THIRD
    And the file "but-third.json":
      """
      {"default": [{"type": "insecureAcceptAnything"}], "transports": {"docker": {"${REGISTRY}/${THIRD}": [{"type": "reject"}]}}}
      """
    And the file "only-bundles.json":
      """
      {"default": [{"type": "reject"}], "transports": {"docker": {"${REGISTRY}/widgets": [{"type": "insecureAcceptAnything"}]}}}
      """
    Then `revisor search widgets --signature-policy only-bundles.json || true` shows "is left out" and "rejects the image"
    And `revisor install widgets --signature-policy only-bundles.json || true` shows "nothing was installed" and "/main@sha256:"
    And `revisor install widgets --signature-policy but-third.json || true` shows "nothing was installed" and "rejects the image"
    When I run `revisor install widgets -n operators --version 1.0.0 --signature-policy but-third.json`
    Then `revisor upgrade widgets --version '>=1.0.0' --signature-policy but-third.json || true` shows "nothing was changed" and "rejects the image"
    When I run `revisor upgrade widgets --version 2.0.0 --signature-policy but-third.json`
    Then "widgets" runs version "2.0.0"
