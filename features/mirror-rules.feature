@airgap @registries
Feature: Mirror rules that change while the controller runs

  Scenario: OpenShift's mirror sets and registry CAs take effect with no restart, and make no revision
    Given a registry at ORIGIN that has no images
    And a registry at PRIVATE with a private CA in "cas" and the login "robot:secret"
    And the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running with "--global-pull-secret=operators/pull"
    And I install "${ORIGIN}/widgets:1.0.0"
    And "widgets" reports Progressing True/Retrying with "not found"
    When the cluster serves OpenShift's image kinds
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: ImageTagMirrorSet
      metadata: {name: tags}
      spec: {imageTagMirrors: [{source: "${ORIGIN}", mirrors: ["${PRIVATE}"], mirrorSourcePolicy: NeverContactSource}]}
      """
    Then "widgets" reports Progressing True/Retrying with "mirror ${PRIVATE}/widgets" and "unknown authority"
    When I run `kubectl create namespace openshift-config && kubectl create configmap cas -n openshift-config --from-file "$(echo ${PRIVATE} | sed s/:/../)=cas/ca.crt" && kubectl create secret docker-registry pull -n operators --docker-server ${PRIVATE} --docker-username robot --docker-password secret`
    And I apply:
      """
      apiVersion: config.openshift.io/v1
      kind: Image
      metadata: {name: cluster}
      spec: {additionalTrustedCA: {name: cas}}
      """
    Then "widgets" runs version "1.0.0"
    When I run `kubectl delete imagetagmirrorset tags`
    And "widgets" is reconciled 2 times
    Then "widgets" still has 1 revision

  Scenario Outline: A digest is pulled through an <kind>
    Given a registry at ORIGIN that has no images
    And the bundle "widgets:1.0.0"
    And the cluster serves OpenShift's image kinds
    And the controller is running
    And I install "${ORIGIN}/team/widgets@${DIGEST}" as "widgets"
    And "widgets" reports Progressing True/Retrying with "not found"
    When I apply:
      """
      apiVersion: <version>
      kind: <kind>
      metadata: {name: digests}
      spec: {<field>: [{source: "${ORIGIN}/team", mirrors: ["${REGISTRY}"]}]}
      """
    Then "widgets" runs version "1.0.0"

    Examples:
      | kind                     | version                        | field                   |
      | ImageDigestMirrorSet     | config.openshift.io/v1         | imageDigestMirrors      |

    @exhaustive
    Examples:
      | kind                     | version                        | field                   |
      | ImageContentSourcePolicy | operator.openshift.io/v1alpha1 | repositoryDigestMirrors |

  @any-applier
  Scenario: With --rewrite-images, a change of mirrors reaches the operators that it concerns
    Given the bundle "widgets:1.0.0" with the operator image "origin.invalid/operator:1" and the variable "RELATED_IMAGE_AGENT=origin.invalid/agent:7"
    And the bundle "gadgets:1.0.0"
    And the file "registries.conf":
      """
      [[registry]]
      location = "origin.invalid"
      mirror = [{location = "first.invalid/copy"}]
      """
    And the controller is running with "--registries-conf=${DIR}/registries.conf --rewrite-images"
    And "widgets:1.0.0" is installed
    And "gadgets:1.0.0" is installed
    Then `kubectl get pods -n operators -o jsonpath={..image}` shows "first.invalid/copy/operator:1"
    When I run `sed -i s/first/second/ registries.conf`
    Then every container of "widgets" has:
      | RELATED_IMAGE_AGENT | second.invalid/copy/agent:7 |
    And "widgets" has a Normal event RevisionCreated with "revision 2: mirrors changed"
    And the controller is idle
    And the ClusterExtension "gadgets" has {.status.latestRevision} = "1"
    And `kubectl get clusterextensions -o yaml | revisor plan -f -` does not show "warning"
    And `revisor render ./widgets-1.0.0 --rewrite-images --registries-conf registries.conf` shows "image: second.invalid/copy/operator:1"

  Scenario: Rules that cannot be read undo no rewrite
    Given the bundle "widgets:1.0.0" with the variable "RELATED_IMAGE_AGENT=origin.invalid/agent:7"
    And the file "registries.conf":
      """
      [[registry]]
      location = "origin.invalid"
      mirror = [{location = "first.invalid"}]
      """
    And the controller is running with "--registries-conf=${DIR}/registries.conf --rewrite-images"
    And "widgets:1.0.0" is installed
    When I run `rm registries.conf`
    And the controller's log contains "the last mirrors that could be read"
    And I set the config of "widgets" to:
      """
      deploymentConfig: {env: [{name: LEVEL, value: debug}]}
      """
    Then every container of "widgets" has:
      | LEVEL               | debug                 |
      | RELATED_IMAGE_AGENT | first.invalid/agent:7 |
