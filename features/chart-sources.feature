@charts @chart-sources
Feature: Where charts come from

  @any-group
  Scenario: A chart in a registry is upgraded a minor version at a time, and goes back with no registry
    Given the charts "widgets:1.0.0", "widgets:1.1.0", "widgets:v1.1.1", "widgets:1.2.0+build.1" and "widgets:2.0.0"
    And the controller is running
    When I run `revisor install oci://${REGISTRY}/widgets --version 1.0.0 -n operators --step Minor --set color=red`
    Then "widgets" reports UpgradeAvailable True/OutsideVersionRange with "2.0.0 is available"
    When I run `revisor upgrade widgets --version 1.2.x --set replicas=2 --set password=null`
    Then `revisor history widgets` shows "upgrade 1.0.0 → 1.1.1" and "upgrade 1.1.1 → 1.2.0+build.1"
    And `kubectl get clusterextension widgets -o jsonpath={.spec.config.inline.values} | tr -d '"'` prints "{color:red,password:null,replicas:2}"
    And `revisor status widgets` shows "chart oci://${REGISTRY}/widgets 1.2.x"
    And `revisor export widgets | tee widgets.yaml` shows "a plain kubectl apply drops"
    And `revisor plan -f widgets.yaml` shows "a plain kubectl apply drops"
    When I try `echo 'skipHooks: [post-install]' | revisor upgrade widgets --config - --set replicas=3`
    Then it fails with "would drop the chart's values"
    When the registry is down
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then every container of "widgets" has:
      | HTTPS_PROXY | http://proxy.example.com:3128 |
    And "widgets" warns of "polling for new versions"
    And "widgets" reports Ready True
    When I run `revisor upgrade widgets --version 1.1.1 --reset-values`
    Then `kubectl -n operators get configmap widgets-settings -o jsonpath='{.data.version} {.data.color}'` prints "v1.1.1 blue"

  Scenario: After a rollback, an unpin passes through each minor version again, and the values wait for the last
    Given the charts "widgets:1.0.0", "widgets:1.1.0" and "widgets:2.0.0"
    And the controller is running
    And I run `revisor install oci://${REGISTRY}/widgets:1.0.0 -n operators --step Minor --set color=red`
    And I run `revisor upgrade widgets --version 2.0.0 --set color=green && revisor rollback widgets`
    When I run `revisor unpin widgets --wait && revisor history widgets | tail -2`
    Then the output has these lines:
      """
      5 1.1.0 ... upgrade 1.0.0 → 1.1.0
      6 2.0.0 ... upgrade 1.1.0 → 2.0.0; config changed: values.color
      """

  Scenario: A chart in an HTTPS repository with a login and a private CA
    Given a chart repository at REPO with the login "robot:right-secret"
    And the repository lists "widgets:1.0.0"
    And the controller is running with "--pull-cas-dir=${DIR}/cas --global-pull-secret=operators/pull"
    When I run `revisor install widgets --repo ${REPO} -n operators --approval Manual --wait=false`
    Then "widgets" reports Progressing True/Retrying with "access denied" and "Secret operators/pull does not exist"
    When I run `kubectl create secret docker-registry pull -n operators --docker-server ${REPO} --docker-username robot --docker-password right-secret`
    Then "widgets" runs version "1.0.0"
    When the repository lists "widgets:1.0.0" and "widgets:1.1.0"
    And I run `revisor upgrade widgets --version 1.x --wait=false`
    Then "widgets" reports Progressing False/AwaitingApproval
    When I run `revisor approve widgets --yes`
    Then "widgets" runs version "1.1.0"
    And `revisor list -o wide` shows "chart ${REPO}/widgets 1.x"
    And the controller's log lacks "right-secret"

  Scenario: A signed chart crosses an air gap with the images of its objects and hooks
    Given cosign is installed
    And a second registry at MIRROR
    And the images "operator:1" and "job:1"
    And the chart "widgets:1.0.0" with these files:
      """
      -- templates/hook.yaml --
      apiVersion: batch/v1
      kind: Job
      metadata: {name: convert, annotations: {helm.sh/hook: pre-upgrade}}
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "${REGISTRY}/job:1"}]}}}
      """
    And "vendor" signs "widgets:1.0.0"
    And the policy "policy.json" trusts "vendor"
    When I run `revisor mirror oci://${REGISTRY}/widgets --set image=${REGISTRY}/operator:1 --to ./airgap --signature-policy policy.json`
    And the registry is down
    And I run `revisor mirror ./airgap --to ${MIRROR} --output-dir settings --signature-policy policy.json`
    And the controller starts with "--registries-conf=${DIR}/settings/registries.conf --signature-policy=${DIR}/policy.json --rewrite-images"
    And I run `revisor install oci://${REGISTRY}/widgets -n operators --set image=${REGISTRY}/operator:1`
    Then the revision "widgets-1" was signed by "vendor"
    And `kubectl get deployments -n operators -o jsonpath={..image}` prints "${MIRROR_ORIGIN}/operator:1"
    And `revisor images widgets | grep -v ${MIRROR} | xargs` prints "${REGISTRY}/widgets:1.0.0"
    And `revisor images ./airgap | cut -d/ -f2 | xargs` prints "job:1 operator:1 widgets:1.0.0"

  Scenario: A chart of an HTTPS repository is mirrored into a registry, and meets no policy that asks for a signature
    Given a chart repository at REPO with the login "robot:secret"
    And the repository lists "widgets:1.0.0"
    And the image "operator:1"
    And a second registry at MIRROR
    And the file "repositories.yaml":
      """
      repositories: [{name: stable, url: "${REPO}", username: robot, password: secret}]
      """
    And the file "policy.json":
      """
      {"default": [{"type": "reject"}]}
      """
    When I try `SSL_CERT_FILE=cas/ca.crt HELM_REPOSITORY_CONFIG=repositories.yaml revisor images widgets --repo ${REPO} --signature-policy policy.json`
    Then it fails with "refused"
    When I run `SSL_CERT_FILE=cas/ca.crt HELM_REPOSITORY_CONFIG=repositories.yaml revisor mirror widgets --repo ${REPO} --set image=${REGISTRY}/operator:1 --to ./airgap`
    And I run `revisor mirror ./airgap --to ${MIRROR} 2>&1 | grep -o 'oci://.*'`
    And I note the output as INSIDE
    Then `revisor images widgets --repo ${INSIDE} --version 1.x --set image=${REGISTRY}/operator:1` shows "/stable/widgets:1.0.0" and "operator:1"

  @exhaustive
  Scenario: A version that is published again rolls out only by its digest
    Given the chart "widgets:1.0.0"
    And the controller is running
    And I run `revisor install oci://${REGISTRY}/widgets -n operators`
    When the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      {apiVersion: v1, kind: ConfigMap, metadata: {name: more}}
      """
    And the controller restarts
    And I run `revisor upgrade widgets --version 1.0.x`
    Then "widgets" still has 1 revision
    When I run `revisor upgrade widgets oci://${REGISTRY}/widgets@${DIGEST}`
    Then `revisor history widgets` shows "new image for 1.0.0"

  @exhaustive
  Scenario: A chart's upgrade is planned, compared and rolled back
    Given the charts "widgets:1.0.0", "widgets:1.1.0" and "widgets:1.2.0"
    And the controller is running
    And I run `revisor install oci://${REGISTRY}/widgets:1.0.0 -n operators --step Minor --set color=red --set replicas=1`
    When I try `revisor install oci://${REGISTRY}/widgets:1.2.0 -n operators --step Minor --dry-run | revisor plan -f -`
    Then the output contains "1.1.0" and "1.2.0"
    When I run `echo 'replicas: 2' | revisor upgrade widgets --version 1.1.0 -f -`
    Then the output contains "though --values lacks them: color;"
    And `revisor diff widgets 1 2 || true` shows "1.0.0" and "1.1.0"
    When the registry is down
    And I run `revisor rollback widgets --dry-run && revisor rollback widgets`
    Then "widgets" runs version "1.0.0"

  @exhaustive
  Scenario: A catalog's digest is reached through its hops, and other content for that version is not
    Given the bundles "widgets:1.0.0", "widgets:2.0.0", "widgets:3.0.0" and "widgets:4.0.0"
    And the catalog image "main":
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
      | widgets:3.0.0 | 2.0.0    |
      | widgets:4.0.0 | 3.0.0    |
    And the controller is running
    And I add the catalog "main" from "${REGISTRY}/main:latest"
    And I run `revisor install widgets --version 1.0.0 -n operators`
    When I change the spec of "widgets":
      """
      source: {catalog: {version: 3.0.0, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}}
      """
    Then "widgets" reports Progressing False/Blocked with "the digest does not match"
    And "widgets" still has 1 revision
    When I run `kubectl get clusterextension widgets -o jsonpath='{..conditions[?(@.type=="Progressing")].message}' | grep -o '@sha256:[0-9a-f]*' | cut -c2-`
    And I note the output as PINNED
    And I change the spec of "widgets":
      """
      source: {catalog: {version: null, digest: "${PINNED}"}}
      """
    Then `revisor history widgets` shows "upgrade 1.0.0 → 2.0.0" and "upgrade 2.0.0 → 3.0.0"
    And "widgets" reports UpgradeAvailable True/OutsideVersionRange with "4.0.0 is available, but spec.source.catalog.digest is set"
