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
  name: clustercatalogs.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    categories:
    - olm
    kind: ClusterCatalog
    listKind: ClusterCatalogList
    plural: clustercatalogs
    singular: clustercatalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lastUnpacked
      name: LastUnpacked
      type: date
    - jsonPath: .status.conditions[?(@.type=='Serving')].status
      name: Serving
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Progressing')].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .spec.source.image.ref
      name: Image
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: ClusterCatalog makes the packages of a file-based catalog available
          to extensions.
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
            description: ClusterCatalogSpec says where a catalog is, and how much
              it counts.
            properties:
              availabilityMode:
                default: Available
                description: AvailabilityMode turns the catalog off without deleting
                  it.
                enum:
                - Available
                - Unavailable
                type: string
              priority:
                default: 0
                description: Priority decides between catalogs that offer the same
                  package. The higher wins.
                format: int32
                type: integer
              source:
                description: Source is where the content comes from.
                properties:
                  image:
                    description: Image names the catalog image.
                    properties:
                      pollIntervalMinutes:
                        description: PollIntervalMinutes is how often a tag is resolved
                          again. Without it, a tag is resolved once for each value
                          of ref.
                        format: int32
                        minimum: 1
                        type: integer
                      ref:
                        description: Ref is a tag or digest reference.
                        maxLength: 1000
                        minLength: 1
                        type: string
                    required:
                    - ref
                    type: object
                    x-kubernetes-validations:
                    - message: ref must be a registry, a lower-case path and a tag
                        or digest, such as registry.example.com/catalog:latest
                      rule: self.ref.matches(r'^[a-zA-Z0-9.:\[\]-]+(/[a-z0-9._-]+)+(:\w[\w.-]{0,127}|(:\w[\w.-]{0,127})?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,})$')
                    - message: a digest never changes, so pollIntervalMinutes cannot
                        be set with one
                      rule: '!has(self.pollIntervalMinutes) || !self.ref.contains(''@'')'
                  type:
                    description: Type is Image.
                    enum:
                    - Image
                    type: string
                required:
                - image
                - type
                type: object
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: ClusterCatalogStatus says what content is in use.
            properties:
              conditions:
                description: Conditions are Serving, Progressing, Ready, Reconciling
                  and Stalled.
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
              index:
                description: Index is where the cluster keeps a summary of that image,
                  for searches and for restarts.
                properties:
                  configMaps:
                    description: ConfigMaps hold the parts of the index, in order.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  digest:
                    description: Digest is the SHA-256 of the joined parts.
                    type: string
                  namespace:
                    description: Namespace is the controller's system namespace.
                    type: string
                required:
                - configMaps
                - digest
                - namespace
                type: object
              lastUnpacked:
                description: LastUnpacked is when that image was read.
                format: date-time
                type: string
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  speaks of.
                format: int64
                type: integer
              resolvedSource:
                description: ResolvedSource is the image in use. It stays while a
                  newer one cannot be pulled or read.
                properties:
                  image:
                    description: Image is the image in use.
                    properties:
                      ref:
                        description: Ref is a digest reference.
                        type: string
                    required:
                    - ref
                    type: object
                  type:
                    description: Type is Image.
                    enum:
                    - Image
                    type: string
                required:
                - image
                - type
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into a label, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
