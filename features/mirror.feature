@airgap
Feature: Listing and mirroring images

  Background:
    Given the images "operator:1" and "agent:7"
    And the bundles "widgets:1.0.0", "widgets:2.0.0" and "widgets:3.0.0" with the operator image "${REGISTRY}/operator:1" and a dependency on "gadgets >=1.0.0"
    And the bundles "gadgets:1.0.0" and "sprockets:1.0.0" with the operator image "${REGISTRY}/operator:1" and the variable "RELATED_IMAGE_AGENT=${REGISTRY}/agent:7"
    And the catalog image "main":
      | bundle          | replaces |
      | widgets:1.0.0   |          |
      | widgets:2.0.0   | 1.0.0    |
      | widgets:3.0.0   | 2.0.0    |
      | gadgets:1.0.0   |          |
      | sprockets:1.0.0 |          |

  Scenario: The images of a bundle, and of a part of a catalog
    Then `revisor images ./gadgets-1.0.0 | xargs` prints "${REGISTRY}/agent:7 ${REGISTRY}/operator:1"
    And `revisor images ${REGISTRY}/widgets:1.0.0 | xargs` prints "${REGISTRY}/operator:1 ${REGISTRY}/widgets:1.0.0"
    # The dependency is stated only in the bundle, and 2.0.0 is the way from 1.0.0 to 3.0.0.
    And `revisor images ${REGISTRY}/main:latest -p widgets -p widgets@1.0.0 | cut -d/ -f2 | xargs` prints "agent:7 gadgets:1.0.0 operator:1 widgets:1.0.0 widgets:2.0.0 widgets:3.0.0"
    And `revisor images ${REGISTRY}/main:latest` shows "main:latest" and "sprockets:1.0.0"
    When I try `revisor images ${REGISTRY}/main:latest -p widgest`
    Then it fails with "widgest" and "widgets"
    When I try `revisor images ${REGISTRY}/widgets:1.0.0 -p widgets`
    Then it fails with "is not a catalog"
    When I try `revisor mirror ${REGISTRY}/main:latest -p gadgets --to ./widgets-1.0.0`
    Then it fails with "holds other files"

  Scenario: The images of an installed extension
    Given the controller is running
    And "gadgets:1.0.0" is installed with:
      """
      config: {configType: Inline, inline: {deploymentConfig: {env: [{name: RELATED_IMAGE_OWN, value: "${REGISTRY}/own:1"}]}}}
      """
    Then `revisor images gadgets | cut -d/ -f2 | xargs` prints "agent:7 gadgets:1.0.0 operator:1 own:1"
    When I try `revisor images gizmos`
    Then it fails with "no folder and no image" and "there is no extension"

  Scenario: A mirror that fails is finished by a second run
    Given a second registry at MIRROR
    And the bundle "gadgets:1.0.0" with the operator image "${REGISTRY}/late:1"
    When I try `revisor mirror ${REGISTRY}/main:latest -p widgets --to ${MIRROR}`
    Then it fails with "late:1 failed", "not found" and "1 of 5 images failed"
    When I try `revisor search --from ${MIRROR_ORIGIN}/main:latest`
    Then it fails with "not found"
    Given the image "late:1"
    When I run `revisor mirror ${REGISTRY}/main:latest -p widgets --to ${MIRROR}`
    Then the output contains "kind: ClusterCatalog", "ref: ${MIRROR_ORIGIN}/main:latest", "kind: ImageDigestMirrorSet" and "# [[registry]]"
    And `revisor mirror ${REGISTRY}/main:latest -p widgets --to ${MIRROR}` shows "Mirrored 5 images: 0 B copied"
    And `revisor search --from ${MIRROR_ORIGIN}/main:latest` does not show "sprockets"
