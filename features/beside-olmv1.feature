@beside-olmv1 @any-group
Feature: Revisor runs beside OLMv1, under an API group of its own
  The cluster has OLMv1's controller, its catalog "main" and its extension "widgets", which owns
  the ClusterRole "heirlooms-reader". A scenario fails if any of those has changed at its end.

  Scenario: As deployed for OpenShift, an extension with the name of OLMv1's comes and goes
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And I run `revisor manifests --image example.com/revisor:1 --api-group revisor-k8s.github.io | kubectl apply --server-side -f -`
    And a controller starts as it is deployed
    When I run `revisor install ${REGISTRY}/widgets:1.0.0 -n operators --dry-run | tee widgets.yaml | kubectl apply -f -`
    Then the output contains "clusterextension.revisor-k8s.github.io/widgets created"
    And "widgets" runs version "1.0.0"
    # These are the labels by which OLMv1 finds its objects.
    And `kubectl get deployments -A -o name -l ${OLMV1}/owner-kind=ClusterExtension,${OLMV1}/owner-name=widgets` prints "deployment.apps/heirlooms-operator"
    And I run `kubectl get clusterextensions.${OLMV1} widgets -o yaml > olm.yaml && revisor plan -f olm.yaml -f widgets.yaml`
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    When I uninstall "widgets"
    Then "widgets" is gone
    And the Deployment "widgets-operator" is gone

  Scenario: An object of OLMv1's is not taken, even by a copy of its extension
    Given the bundle "widgets:1.0.0" with the ClusterRole "heirlooms-reader"
    And the controller is running
    When I apply:
      """
      apiVersion: revisor-k8s.github.io/v1
      kind: ClusterExtension
      metadata: {name: widgets, finalizers: [olm.operatorframework.io/cleanup-unpack-cache]}
      spec: {namespace: operators, source: {sourceType: Image, image: {ref: "${REGISTRY}/widgets:1.0.0"}}}
      """
    Then "widgets" reports Progressing True/Retrying with "ClusterRole heirlooms-reader" and "belongs to OLMv1's extension"
    When I uninstall "widgets"
    Then "widgets" is gone

  Scenario: A controller with the default group is told of the other
    When the controller refuses to start with "--api-group=olm.operatorframework.io"
    Then the output contains "a cluster has one Revisor" and "pass --api-group revisor-k8s.github.io"
