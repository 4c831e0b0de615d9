@kubernetes
Feature: What Revisor relies on in Kubernetes

  Scenario: An apply with resourceVersion "1" creates an object, and never changes one
    Given the file "claim.yaml":
      """
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: claim, namespace: operators, resourceVersion: "1"}
      data: {owner: first}
      ---
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: claims.example.com, resourceVersion: "1"}
      spec:
        group: example.com
        scope: Cluster
        names: {plural: claims, kind: Claim, shortNames: [first]}
        versions:
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
      """
    When I run `kubectl apply --server-side -f claim.yaml`
    And I try `sed s/first/second/ claim.yaml | kubectl apply --server-side --force-conflicts -v=6 -f -`
    Then it fails with "409 Conflict", 'configmaps "claim": the object has been modified' and '"claims.example.com": the object has been modified'
    And the ConfigMap "claim" has {.data.owner} = "first"
    And the CRD "claims.example.com" has {.spec.names.shortNames[0]} = "first"
