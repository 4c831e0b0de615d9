@catalogs
Feature: Installing from catalogs

  @any-group
  Scenario: OLMv1's manifests install, and show what is deprecated
    Given the bundles "widgets:1.0.0", "widgets:1.1.0" and "widgets:1.2.0"
    And the catalog image "main":
      | bundle        | replaces | deprecated   |
      | widgets:1.0.0 |          | leaks memory |
      | widgets:1.1.0 | 1.0.0    |              |
      | widgets:1.2.0 | 1.1.0    |              |
    And the controller is running
    When I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: widgets, labels: {team: blue}}
      spec:
        namespace: operators
        source:
          sourceType: Catalog
          catalog:
            packageName: widgets
            version: 1.0.0
            channels: [stable]
            upgradeConstraintPolicy: CatalogProvided
            selector: {matchLabels: {olm.operatorframework.io/metadata.name: main}}
      """
    Then "widgets" reports Progressing True/Retrying with "no available ClusterCatalog matches the selector"
    And "widgets" reports BundleDeprecated Unknown/Absent
    When I apply:
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: main, finalizers: [olm.operatorframework.io/delete-server-cache]}
      spec:
        priority: -100
        availabilityMode: Available
        source: {type: Image, image: {ref: "${REGISTRY}/main:latest", pollIntervalMinutes: 10}}
      """
    Then "widgets" runs version "1.0.0"
    And `kubectl get olm -l olm.operatorframework.io/metadata.name=main` shows "LASTUNPACKED", "SERVING" and "True"
    And the ClusterCatalog "main" has {.metadata.finalizers} = ""
    And "widgets" reports BundleDeprecated True/Deprecated with "leaks memory"
    And "widgets" reports Deprecated True/Deprecated with "leaks memory"
    And "widgets" reports PackageDeprecated False/NotDeprecated
    And `kubectl get clusterextension widgets -o jsonpath='{.metadata.managedFields[?(@.manager=="someone-else")].fieldsV1}'` shows "f:team" and "f:namespace"
    And "widgets" reports UpgradeAvailable True/OutsideVersionRange with "1.2.0"

  Scenario: A version that is no direct upgrade is refused, a range upgrades hop by hop, and going back needs no registry
    Given the bundles "widgets:1.0.0", "widgets:1.1.0" and "widgets:1.2.0"
    And the controller is running
    And the catalog "main":
      | bundle        | replaces | deprecated   |
      | widgets:1.0.0 |          | leaks memory |
      | widgets:1.1.0 | 1.0.0    |              |
      | widgets:1.2.0 | 1.1.0    |              |
    And I ask for the package "widgets" at version "1.0.0"
    And "widgets" runs version "1.0.0"
    When I upgrade "widgets" to "1.2.0"
    Then "widgets" reports Progressing True/Retrying with "the way is 1.0.0 → 1.1.0 → 1.2.0"
    When I upgrade "widgets" to ">=1.0.0 <=1.2.0"
    Then "widgets" runs version "1.2.0"
    And `kubectl get revisions` shows "upgrade 1.0.0 → 1.1.0" and "upgrade 1.1.0 → 1.2.0"
    And "widgets" reports Deprecated False/NotDeprecated
    When the registry is down
    And I upgrade "widgets" to "1.0.0"
    Then "widgets" runs version "1.0.0"

  Scenario: A bad catalog image leaves the last good content in use, and one that is no catalog holds up no other
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "community":
      | bundle        | replaces | channel | provides |
      | widgets:1.0.0 |          | stable  |          |
      | widgets:2.0.0 | 1.0.0    | fast    |          |
      | gadgets:0.1.0 |          | stable  | Sprocket |
    And the catalog "vetted" with priority 10:
      | bundle        |
      | widgets:1.0.0 |
    And I ask for the package "widgets"
    And "widgets" runs version "1.0.0"
    When the file "broken/index.yaml":
      """
      schema: olm.package
      name: [widgets
      """
    And I run `revisor push broken ${REGISTRY}/vetted:latest`
    And I refresh the catalog "vetted"
    Then the catalog "vetted" reports Progressing True/Retrying with "index.yaml: not valid YAML or JSON: yaml: line" and "the last good content stays in use"
    And the catalog "vetted" reports Serving True/Available
    When I add the catalog "mistaken" from "${REGISTRY}/widgets@${DIGEST}" with priority -1
    Then the catalog "mistaken" reports Serving False/Unavailable
    And "widgets" runs version "1.0.0"

  Scenario: search needs no registry
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "community":
      | bundle        | replaces | channel | provides |
      | widgets:1.0.0 |          | stable  |          |
      | widgets:2.0.0 | 1.0.0    | fast    |          |
      | gadgets:0.1.0 |          | stable  | Sprocket |
    And the catalog "vetted" with priority 10:
      | bundle        |
      | widgets:1.0.0 |
    And I add the catalog "mistaken" from "${REGISTRY}/widgets@${DIGEST}" with priority -1
    And the catalog "mistaken" reports Progressing False/Blocked with "is not a file-based catalog"
    Then `revisor search --from ${REGISTRY}/community:latest --versions` shows "gadgets" and "2.0.0"
    When the registry is down
    Then `revisor search` shows these lines:
      """
      warning: catalog "mistaken" is left out: ...
      PACKAGE CATALOG   NEWEST VERSIONS CHANNELS    DEFAULT MODES NOTE
      gadgets community 0.1.0  1        stable      stable  -     -
      widgets vetted    1.0.0  1        stable      stable  -     -
      widgets community 2.0.0  2        fast,stable stable  -     -
      """
    And `revisor search widgets --catalog community` shows these lines:
      """
      widgets community 2.0.0 fast   -
      widgets community 1.0.0 stable -
      """
    And `revisor search sprocket -o json` shows '"name": "gadgets"'
    When I try `revisor search gadgest`
    Then it fails with 'did you mean "gadgets"?'

  Scenario: Priority decides a tie, and an extension stays with a catalog that is unavailable until it is given another
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "community":
      | bundle        | replaces | channel | provides |
      | widgets:1.0.0 |          | stable  |          |
      | widgets:2.0.0 | 1.0.0    | fast    |          |
      | gadgets:0.1.0 |          | stable  | Sprocket |
    And the catalog "vetted":
      | bundle        |
      | widgets:1.0.0 |
    When I ask for the package "widgets"
    Then "widgets" reports Progressing True/Retrying with '"community" (2.0.0) and "vetted" (1.0.0)' and "same priority"
    When I patch the ClusterCatalog "vetted":
      """
      spec: {priority: 10}
      """
    Then "widgets" runs version "1.0.0"
    When I patch the ClusterCatalog "vetted":
      """
      spec: {availabilityMode: Unavailable}
      """
    Then the catalog "vetted" reports Serving False/UserSpecifiedUnavailable
    And `kubectl get configmaps -n revisor-system` does not show "vetted"
    And "widgets" warns of 'its catalog "vetted" is unavailable'
    When I change the spec of "widgets":
      """
      source: {catalog: {selector: {matchLabels: {olm.operatorframework.io/metadata.name: community}}}}
      """
    Then "widgets" runs version "2.0.0"

  Scenario: A catalog that cannot load changes no version, and holds up no proxy
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "vetted" with priority 10:
      | bundle        |
      | widgets:1.0.0 |
    And the catalog "community":
      | bundle        | replaces |
      | widgets:2.0.0 | 1.0.0    |
    And I ask for the package "widgets"
    And "widgets" runs version "1.0.0"
    # With neither the registry nor the saved index, the catalog cannot load.
    When the controller stops
    And the forward proxy CORP
    And the registry is down
    And I run `kubectl delete configmaps -n revisor-system -l olm.operatorframework.io/catalog-index=vetted`
    And the controller starts with "HTTPS_PROXY=${CORP}"
    Then the catalog "vetted" reports Serving False/Unavailable
    And "widgets" reports Progressing True/Retrying with 'waiting for catalog "vetted"'
    And every container of "widgets" has:
      | HTTPS_PROXY | ${CORP} |
    And "widgets" still runs version "1.0.0"

  Scenario: A restart reads its catalogs from the cluster, and one that is gone changes no version, and holds up no config
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "vetted" with priority 10:
      | bundle        |
      | widgets:1.0.0 |
    And the catalog "community":
      | bundle        | replaces |
      | widgets:2.0.0 | 1.0.0    |
    And I ask for the package "widgets"
    And "widgets" runs version "1.0.0"
    When I start counting requests
    And the controller restarts
    Then the controller has written nothing
    And the registry has had no request
    When I delete the ClusterCatalog "vetted"
    Then "widgets" warns of 'its catalog "vetted" is gone'
    When I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    Then every container of "widgets" has:
      | LEVEL | debug |
    And "widgets" runs version "1.0.0"

  Scenario: A large index is kept in parts, which are saved again if they are lost
    Given the file "generate.awk":
      """
      { printf "---\nschema: olm.bundle\npackage: p%d\nname: b\nimage: x%s\nproperties: [{type: olm.package, value: {version: 1.0.0}}]\n", NR, $0 }
      """
    And I run `mkdir large && head -c 1200000 /dev/urandom | base64 | tr -d '\n' | fold -w 4000 | awk -f generate.awk > large/index.yaml`
    And I run `revisor push large ${REGISTRY}/large:latest`
    And the controller is running
    And I add the catalog "large" from "${REGISTRY}/large:latest"
    And the catalog "large" reports Serving True/Available with "packages: 400"
    And `kubectl get configmaps -n revisor-system -l olm.operatorframework.io/catalog-index -o name | wc -l` prints "2"
    When the registry is down
    And I run `kubectl delete configmaps -n revisor-system -l olm.operatorframework.io/catalog-index --wait=false`
    Then `kubectl get configmaps -n revisor-system -l olm.operatorframework.io/catalog-index -o name | wc -l` prints "2"
    When the controller stops
    And the controller starts
    Then `revisor search p400` shows "1.0.0"
    And the catalog "large" reports Serving True/Available with "packages: 400"

  Scenario: The API refuses a catalog that could never work
    Given the file "catalog.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterCatalog
      metadata: {name: main}
      spec: {source: {type: Image, image: {ref: "${REGISTRY}/mainSUFFIX", pollIntervalMinutes: 5}}}
      """
    When I try `sed s/SUFFIX// catalog.yaml | kubectl apply -f -`
    Then it fails with "a tag or digest"
    When I try `sed s/SUFFIX/@sha256:$(printf %064d 0)/ catalog.yaml | kubectl apply -f -`
    Then it fails with "pollIntervalMinutes cannot be set"

  Scenario: An approval holds back a catalog's upgrade, and neither that nor a repair or an uninstall needs the catalog
    Given the bundles "widgets:1.0.0" and "widgets:1.1.0"
    And the controller is running
    And the catalog "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:1.1.0 | 1.0.0    |
    And I run `revisor install widgets -n operators --version 1.0.0 --approval Manual`
    When I upgrade "widgets" to "1.x"
    Then "widgets" reports UpgradeAvailable True/AwaitingApproval with "1.1.0"
    When I delete the ClusterCatalog "main"
    Then "widgets" warns of 'its catalog "main" is gone'
    When I change the spec of "widgets":
      """
      rollout: {approvedVersion: 1.1.0}
      """
    Then "widgets" runs version "1.1.0"
    When the registry is down
    And I delete the Deployment "widgets-operator"
    Then the Deployment "widgets-operator" exists
    When I run `revisor uninstall widgets`
    Then the Deployment "widgets-operator" is gone

  Scenario: A real catalog can be searched by what a package is, and resolves to its newest version
    Their bundles are in a public registry. It is remapped to an empty one, so status shows which image was chosen.
    Given a registry at EMPTY that has no images
    And the file "registries.conf":
      """
      [[registry]]
      prefix = "registry.redhat.io"
      location = "${EMPTY}"
      """
    And the real catalog "lightspeed-operator"
    And the controller is running with "--registries-conf=${DIR}/registries.conf HTTPS_PROXY=http://${EMPTY} HTTP_PROXY=http://${EMPTY}"
    And the catalog "lightspeed-operator" reports Serving True/Available with "packages: 1, bundles: 10"
    Then `revisor search openshift assistant || true` shows these lines:
      """
      PACKAGE CATALOG NEWEST VERSIONS CHANNELS DEFAULT MODES NOTE
      lightspeed-operator lightspeed-operator 1.1.3 10 ... Own...
      """
    And `revisor search openshift assistant -o json` shows '"name": "lightspeed-operator"', '"displayName": ' and '"OwnNamespace"'
    When I ask for the package "lightspeed-operator"
    And I run `sed -n 's/^image: //p' ${CORPUS}/catalogs/lightspeed-operator/bundle-v1.1.3.yaml`
    And I note the output as NEWEST
    Then "lightspeed-operator" reports Progressing True/Retrying with "pulling ${NEWEST}"

  @slow
  Scenario: A new catalog image upgrades a real operator by itself
    Given the real bundles "limitador-operator:0.16.0", "limitador-operator:0.17.0" and "limitador-operator:0.17.1"
    And the controller is running
    And the catalog "kuadrant":
      | bundle                    |
      | limitador-operator:0.16.0 |
    And I patch the ClusterCatalog "kuadrant":
      """
      spec: {source: {image: {pollIntervalMinutes: 1}}}
      """
    And the catalog "kuadrant" reports Progressing True/Succeeded
    And I ask for the package "limitador-operator"
    And "limitador-operator" runs version "0.16.0"
    When the catalog image "kuadrant":
      | bundle                    | replaces |
      | limitador-operator:0.16.0 |          |
      | limitador-operator:0.17.0 | 0.16.0   |
      | limitador-operator:0.17.1 | 0.17.0   |
    Then the catalog "kuadrant" reports Serving True/Available with "bundles: 3"
    And "limitador-operator" runs version "0.17.1"
    And "limitador-operator" has 3 revisions
