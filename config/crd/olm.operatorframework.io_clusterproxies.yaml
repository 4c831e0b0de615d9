---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.22.0
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/part-of: revisor
  name: clusterproxies.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    categories:
    - olm
    kind: ClusterProxy
    listKind: ClusterProxyList
    plural: clusterproxies
    singular: clusterproxy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.httpProxy
      name: HTTP Proxy
      type: string
    - jsonPath: .status.httpsProxy
      name: HTTPS Proxy
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=='Degraded')].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.extensions
      name: Extensions
      type: string
    - jsonPath: .status.conditions[?(@.type=='Degraded')].message
      name: Problem
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterProxy sets the proxy and trusted CA of every extension, and of Revisor's own pulls.
          A change takes effect only once it has been validated.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: ClusterProxySpec is the settings to validate. Empty, it means
              no proxy, whatever other sources say.
            properties:
              credentialsSecretRef:
                description: CredentialsSecretRef names a Secret in Revisor's namespace.
                  Its keys username and password go into both URLs.
                properties:
                  name:
                    description: Name is the object's name. Empty means none.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                    type: string
                type: object
              httpProxy:
                description: HTTPProxy is the http:// URL of the proxy for HTTP requests.
                  Its login goes in credentialsSecretRef.
                type: string
              httpsProxy:
                description: HTTPSProxy is the http:// or https:// URL of the proxy
                  for HTTPS requests. Its login goes in credentialsSecretRef.
                type: string
              noProxy:
                description: |-
                  NoProxy is a comma-separated list of domains, IP addresses and CIDRs to reach directly, or "*".
                  The cluster's own names and networks are added to it.
                type: string
              readinessEndpoints:
                description: ReadinessEndpoints are URLs that must all answer, through
                  the proxy, before the settings are used.
                items:
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              trustedCA:
                description: |-
                  TrustedCA names a ConfigMap in Revisor's namespace. Its key ca-bundle.crt holds
                  PEM certificates to trust beside the system's roots.
                properties:
                  name:
                    description: Name is the object's name. Empty means none.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .httpProxy
              message: must hold no login, since every viewer can read it; put username
                and password in a Secret in Revisor's namespace, and name that in
                spec.credentialsSecretRef
              optionalOldSelf: true
              rule: '!has(self.httpProxy) || !self.httpProxy.contains(''@'') || oldSelf.hasValue()
                && has(oldSelf.value().httpProxy) && oldSelf.value().httpProxy ==
                self.httpProxy'
            - fieldPath: .httpsProxy
              message: must hold no login, since every viewer can read it; put username
                and password in a Secret in Revisor's namespace, and name that in
                spec.credentialsSecretRef
              optionalOldSelf: true
              rule: '!has(self.httpsProxy) || !self.httpsProxy.contains(''@'') ||
                oldSelf.hasValue() && has(oldSelf.value().httpsProxy) && oldSelf.value().httpsProxy
                == self.httpsProxy'
          status:
            default:
              observedGeneration: -1
            description: 'ClusterProxyStatus is the settings in effect: the last that
              were validated.'
            properties:
              conditions:
                description: Conditions are Available, Progressing, Degraded, Ready,
                  Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              extensions:
                description: Extensions says how many have these settings, and why
                  the rest do not.
                type: string
              httpProxy:
                description: HTTPProxy is the proxy for HTTP requests, without its
                  credentials.
                type: string
              httpsProxy:
                description: HTTPSProxy is the proxy for HTTPS requests, without its
                  credentials.
                type: string
              noProxy:
                description: NoProxy is spec.noProxy with the cluster's own names
                  and networks, normalised and sorted.
                type: string
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  speaks of.
                format: int64
                type: integer
              warnings:
                description: Warnings name each field of the spec that holds a login,
                  which every viewer can read.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
        x-kubernetes-validations:
        - message: a cluster has one ClusterProxy, which must be named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
