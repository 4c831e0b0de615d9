@airgap
Feature: Crossing an air gap

  Background:
    Given cosign is installed
    And a second registry at MIRROR
    And the image "operator:1"
    And the bundles "widgets:1.0.0" and "widgets:2.0.0" with the operator image "${REGISTRY}/operator:1" and a dependency on "gadgets >=1.0.0"
    And the bundles "gadgets:1.0.0" and "sprockets:1.0.0" with the operator image "${REGISTRY}/operator:1"
    And the catalog image "main":
      | bundle          | replaces |
      | widgets:1.0.0   |          |
      | widgets:2.0.0   | 1.0.0    |
      | gadgets:1.0.0   |          |
      | sprockets:1.0.0 |          |
    And "vendor" signs "main:latest", "widgets:1.0.0" and "gadgets:1.0.0"
    And "vendor" signs "widgets:2.0.0" in the legacy format
    And the policy "policy.json" trusts "vendor" and "owner"

  @slow
  Scenario: A signed package and its dependency are installed, upgraded and rolled back with their origin gone
    When I run `revisor mirror ${REGISTRY}/main:latest -p 'widgets@>=1' --to ./airgap --signature-policy policy.json`
    And the registry is down
    And I run `revisor mirror ./airgap --to ${MIRROR} --output-dir settings`
    And "owner" signs "${MIRROR_ORIGIN}/main:latest"
    And the controller starts with "--registries-conf=${DIR}/settings/registries.conf --signature-policy=${DIR}/policy.json --rewrite-images"
    And I run `kubectl apply -f settings/clustercatalog.yaml && kubectl wait clustercatalog main --for condition=Serving`
    And I run `revisor install widgets --version 1.0.0 -n operators --with-dependencies --registries-conf settings/registries.conf`
    Then "gadgets" runs version "1.0.0"
    When I run `revisor upgrade widgets --version 2.0.0`
    Then "widgets" runs version "2.0.0"
    When I run `revisor rollback widgets`
    Then "widgets" runs version "1.0.0"
    And the revisions "gadgets-1", "widgets-1", "widgets-2" and "widgets-3" were signed by "vendor"
    And `kubectl get deployments -n operators -o jsonpath={..image}` prints "${MIRROR_ORIGIN}/operator:1 ${MIRROR_ORIGIN}/operator:1"
