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
  name: clusterrolloutpolicies.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    categories:
    - olm
    kind: ClusterRolloutPolicy
    listKind: ClusterRolloutPolicyList
    plural: clusterrolloutpolicies
    shortNames:
    - rolloutpolicies
    - rolloutpolicy
    singular: clusterrolloutpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.selected
      name: Extensions
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterRolloutPolicy paces the changes that nobody asked of an extension: upgrades from a catalog or a polled tag,
          and a new proxy or CA. Its freezes hold edits too. An extension that several select waits for them all.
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
            description: ClusterRolloutPolicySpec says which extensions wait, and
              for what.
            properties:
              freezes:
                description: Freezes hold every change of bundle or config, asked
                  for or not. Repairs, rollbacks and the proxy still go.
                items:
                  description: Freeze is a time in which nothing may change.
                  properties:
                    except:
                      description: Except names the extensions that may change all
                        the same.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    from:
                      description: From is when it begins. Without it, it has begun.
                      format: date-time
                      pattern: ^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$
                      type: string
                    reason:
                      description: Reason is shown on each extension that it holds.
                      maxLength: 256
                      type: string
                    until:
                      description: Until is when it ends. Without it, it lasts until
                        it is removed.
                      format: date-time
                      pattern: ^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: until must be later than from
                    rule: '!has(self.from) || !has(self.until) || self.from < self.until'
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              maxConcurrent:
                description: MaxConcurrent is how many of the extensions may be changing
                  at once. Without it, a whole wave may.
                format: int32
                minimum: 1
                type: integer
              minAge:
                description: 'MinAge holds an upgrade until its digest has been on
                  offer for that long: "72h".'
                maxLength: 32
                type: string
              selector:
                description: Selector picks extensions by their labels. Without it,
                  the policy has them all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              soak:
                description: 'Soak is the time between the end of one wave and the
                  start of the next: "30m", "24h".'
                maxLength: 32
                type: string
              windows:
                description: Windows are when an upgrade may begin. Without any, it
                  may at any time. A new proxy or CA waits for none.
                items:
                  description: RolloutWindow is a time that recurs.
                  properties:
                    duration:
                      description: 'Duration is how long it stays open: "4h", "90m".'
                      maxLength: 32
                      type: string
                    schedule:
                      description: 'Schedule is when it opens, in cron''s five fields:
                        "0 22 * * SAT".'
                      maxLength: 256
                      type: string
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin. The default
                        is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            default:
              observedGeneration: -1
            description: ClusterRolloutPolicyStatus says what waits, for what, and
              until when.
            properties:
              changes:
                description: Changes has an entry for each kind of change that is
                  under way or waits.
                items:
                  description: PacedChange is how far one kind of change has come
                    among a policy's extensions.
                  properties:
                    admitted:
                      additionalProperties:
                        type: string
                      description: Admitted maps each extension whose turn it is to
                        the id of its change.
                      type: object
                    haltedBy:
                      description: HaltedBy names the extensions that this kind of
                        change has made fail.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    kind:
                      description: Kind is the kind of change.
                      enum:
                      - Proxy
                      - Upgrade
                      type: string
                    soak:
                      description: Soak is set if the policy has one, and a lower
                        wave has changed.
                      properties:
                        until:
                          description: Until is when it ends, or has ended.
                          format: date-time
                          type: string
                        wave:
                          description: Wave is the one that follows it.
                          format: int32
                          type: integer
                      required:
                      - until
                      - wave
                      type: object
                    waiting:
                      description: Waiting counts the extensions that have not begun.
                      format: int32
                      type: integer
                    wave:
                      description: Wave is the lowest that has not finished.
                      format: int32
                      type: integer
                  required:
                  - kind
                  - wave
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - kind
                x-kubernetes-list-type: map
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. A policy
                  is Stalled while it is invalid or halted.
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
              failedBundles:
                description: FailedBundles have failed on one of the policy's extensions,
                  so the others leave them out too.
                items:
                  description: FailedBundle is a bundle whose rollout failed.
                  properties:
                    cause:
                      description: Cause says how it failed. Only an extension's status
                        has it.
                      type: string
                    digest:
                      description: Digest is that of its image.
                      type: string
                    extension:
                      description: Extension is where it failed. Only a policy's status
                        has it.
                      type: string
                    package:
                      description: Package is the bundle's package.
                      type: string
                    version:
                      description: Version is its version.
                      type: string
                  required:
                  - digest
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              freeze:
                description: Freeze is set while one is in force.
                properties:
                  holds:
                    description: Holds names the extensions that have a change which
                      it keeps back.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  reason:
                    description: Reason is the freeze's.
                    type: string
                  until:
                    description: Until is when it ends, with those that follow it
                      at once. It is absent if there is no end.
                    format: date-time
                    type: string
                type: object
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  speaks of.
                format: int64
                type: integer
              selected:
                description: Selected is the number of extensions that the policy
                  has.
                format: int32
                type: integer
              windowCloses:
                description: WindowCloses is set while a window is open.
                format: date-time
                type: string
              windowOpens:
                description: WindowOpens is set while all are closed.
                format: date-time
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
