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
  name: clusterextensionrevisions.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    categories:
    - olm
    kind: ClusterExtensionRevision
    listKind: ClusterExtensionRevisionList
    plural: clusterextensionrevisions
    shortNames:
    - revisions
    - revision
    - cer
    singular: clusterextensionrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.olm\.operatorframework\.io/owner-name
      name: Extension
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: integer
    - jsonPath: .metadata.annotations.olm\.operatorframework\.io/bundle-version
      name: Version
      type: string
    - jsonPath: .spec.lifecycleState
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .metadata.annotations.kubernetes\.io/change-cause
      name: Cause
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.key.bundleDigest
      name: Bundle
      priority: 1
      type: string
    - jsonPath: .spec.key.proxyHash
      name: Proxy
      priority: 1
      type: string
    - jsonPath: .spec.key.configHash
      name: Config
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: ClusterExtensionRevision is an immutable record of the objects
          that an extension should have.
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
            description: ClusterExtensionRevisionSpec is immutable but for lifecycleState,
              approvals and progressDeadlineMinutes.
            properties:
              approvals:
                description: Approvals say who let this bundle go ahead. One can be
                  added at the end, and none changed. The last one counts.
                items:
                  description: ApprovalRecord says who let a change of bundle go ahead,
                    when and why.
                  properties:
                    approvedVersion:
                      description: ApprovedVersion is set if the approval was given
                        by spec.rollout.approvedVersion, and is its value.
                      maxLength: 128
                      type: string
                    fieldManager:
                      description: FieldManager is the program that approved, where
                        no user is known. Its client chooses that name.
                      maxLength: 128
                      type: string
                    inWindow:
                      description: InWindow leaves the timing to the ClusterRolloutPolicies.
                      type: boolean
                    reason:
                      description: Reason is the approver's own words.
                      maxLength: 1024
                      type: string
                    risks:
                      description: Risks are those that were accepted.
                      items:
                        description: 'Risk is a reason for which approval: IfRisky
                          holds an upgrade.'
                        properties:
                          kind:
                            description: |-
                              Kind is Permissions, Webhook, Registry, MajorVersion, NoRollback, Signer, APIRemoved, MaskedByPatch,
                              SkippedVersion, OtherPackage or IgnoredValue.
                            type: string
                          message:
                            description: Message says what the upgrade would do.
                            type: string
                        required:
                        - kind
                        - message
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    time:
                      description: Time is when, by the approver's clock. For a field
                        manager, it is that manager's last write.
                      format: date-time
                      pattern: ^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$
                      type: string
                    user:
                      description: User is the approver. The admission policy revisor-approvers
                        refuses any name but the requester's own.
                      maxLength: 1024
                      minLength: 1
                      type: string
                  required:
                  - time
                  type: object
                  x-kubernetes-validations:
                  - message: an approval has a user or a fieldManager, and not both
                    rule: '!has(self.user) || !has(self.fieldManager)'
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              collisionProtection:
                description: CollisionProtection applies to each object that has none
                  of its own. The default is Prevent.
                enum:
                - Prevent
                - IfNoController
                - None
                type: string
              hooks:
                description: Hooks are a chart's, in the order in which they run.
                items:
                  description: Hook is an object that is created at certain points
                    of a change, and is not kept in line afterwards.
                  properties:
                    deletePolicies:
                      description: DeletePolicies is before-hook-creation if it is
                        empty.
                      items:
                        description: HookDeletePolicy says when a hook's object is
                          deleted. The names are Helm's.
                        enum:
                        - before-hook-creation
                        - hook-succeeded
                        - hook-failed
                        type: string
                      maxItems: 3
                      type: array
                      x-kubernetes-list-type: atomic
                    events:
                      description: Events are when it runs.
                      items:
                        description: HookEvent is a point in a change at which a chart's
                          hook runs. The names are Helm's.
                        enum:
                        - pre-install
                        - post-install
                        - pre-upgrade
                        - post-upgrade
                        - pre-rollback
                        - post-rollback
                        - pre-delete
                        - post-delete
                        type: string
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                    manifest:
                      description: Manifest is the object.
                      properties:
                        collisionProtection:
                          description: CollisionProtection overrides the revision's.
                          enum:
                          - Prevent
                          - IfNoController
                          - None
                          type: string
                        object:
                          description: Object is the manifest of a small object that
                            holds nothing secret.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        ref:
                          description: Ref points to any other manifest.
                          properties:
                            digest:
                              description: Digest is the SHA-256 of the uncompressed
                                content. It is checked on every read.
                              maxLength: 128
                              type: string
                            name:
                              description: Name is the Secret in Revisor's namespace
                                that holds the content, or its first part.
                              maxLength: 253
                              type: string
                            target:
                              description: Target is the object that the manifest
                                describes.
                              properties:
                                apiVersion:
                                  description: APIVersion is the object's group and
                                    version.
                                  type: string
                                kind:
                                  description: Kind is the object's kind.
                                  type: string
                                name:
                                  description: Name is the object's name.
                                  type: string
                                namespace:
                                  description: Namespace is absent for a cluster-scoped
                                    object.
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              type: object
                          required:
                          - digest
                          - name
                          - target
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: exactly one of object and ref is required
                        rule: has(self.object) != has(self.ref)
                    weight:
                      description: Weight orders the hooks of one event. The lowest
                        runs first.
                      format: int64
                      type: integer
                  required:
                  - events
                  - manifest
                  type: object
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              key:
                description: Key identifies the inputs that gave this revision. Revisions
                  that OLMv1 made have none.
                properties:
                  bundleDigest:
                    description: BundleDigest is the digest of the bundle image.
                    maxLength: 256
                    type: string
                  configHash:
                    description: ConfigHash covers all else in the extension's spec
                      that shapes the revision.
                    maxLength: 64
                    type: string
                  proxyHash:
                    description: ProxyHash covers the proxy settings in effect for
                      this extension. It is absent without any.
                    maxLength: 64
                    type: string
                required:
                - bundleDigest
                - configHash
                type: object
              lifecycleState:
                default: Active
                description: LifecycleState goes from Pending to Active to Archived.
                  Setting a Pending revision to Active approves it.
                enum:
                - Pending
                - Active
                - Archived
                type: string
                x-kubernetes-validations:
                - message: an archived revision cannot be un-archived; set spec.rollout.pinnedRevision
                    on the extension to run it again
                  rule: oldSelf != 'Archived' || self == 'Archived'
                - message: an active revision cannot go back to Pending
                  rule: oldSelf != 'Active' || self != 'Pending'
              phases:
                description: Phases are rolled out in order.
                items:
                  description: Phase is a set of objects that are applied together,
                    and must be ready before the next phase starts.
                  properties:
                    name:
                      description: Name is a DNS label.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    objects:
                      description: Objects are applied concurrently.
                      items:
                        description: PhaseObject is one manifest, inline or in the
                          store.
                        properties:
                          collisionProtection:
                            description: CollisionProtection overrides the revision's.
                            enum:
                            - Prevent
                            - IfNoController
                            - None
                            type: string
                          object:
                            description: Object is the manifest of a small object
                              that holds nothing secret.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          ref:
                            description: Ref points to any other manifest.
                            properties:
                              digest:
                                description: Digest is the SHA-256 of the uncompressed
                                  content. It is checked on every read.
                                maxLength: 128
                                type: string
                              name:
                                description: Name is the Secret in Revisor's namespace
                                  that holds the content, or its first part.
                                maxLength: 253
                                type: string
                              target:
                                description: Target is the object that the manifest
                                  describes.
                                properties:
                                  apiVersion:
                                    description: APIVersion is the object's group
                                      and version.
                                    type: string
                                  kind:
                                    description: Kind is the object's kind.
                                    type: string
                                  name:
                                    description: Name is the object's name.
                                    type: string
                                  namespace:
                                    description: Namespace is absent for a cluster-scoped
                                      object.
                                    type: string
                                required:
                                - apiVersion
                                - kind
                                - name
                                type: object
                            required:
                            - digest
                            - name
                            - target
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: exactly one of object and ref is required
                          rule: has(self.object) != has(self.ref)
                      maxItems: 2000
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - objects
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: phases is immutable
                  rule: self == oldSelf
              progressDeadlineMinutes:
                description: ProgressDeadlineMinutes follows the extension's.
                format: int32
                maximum: 720
                minimum: 1
                type: integer
              revision:
                description: Revision is the revision's number. Numbers only rise.
                format: int64
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: revision is immutable
                  rule: self == oldSelf
              source:
                description: Source holds what is needed to render again without a
                  registry.
                properties:
                  bundle:
                    description: Bundle is the bundle's stored content.
                    properties:
                      digest:
                        description: Digest is the SHA-256 of the uncompressed content.
                          It is checked on every read.
                        maxLength: 128
                        type: string
                      name:
                        description: Name is the Secret in Revisor's namespace that
                          holds the content, or its first part.
                        maxLength: 253
                        type: string
                    required:
                    - digest
                    - name
                    type: object
                  config:
                    description: Config is the stored spec.config.inline, if there
                      was any.
                    properties:
                      digest:
                        description: Digest is the SHA-256 of the uncompressed content.
                          It is checked on every read.
                        maxLength: 128
                        type: string
                      name:
                        description: Name is the Secret in Revisor's namespace that
                          holds the content, or its first part.
                        maxLength: 253
                        type: string
                    required:
                    - digest
                    - name
                    type: object
                  createNamespace:
                    description: CreateNamespace is the extension's spec.install.createNamespace.
                    type: boolean
                  image:
                    description: Image is the bundle image, by digest.
                    maxLength: 1100
                    type: string
                  mediaType:
                    description: MediaType is absent for an OLM bundle.
                    enum:
                    - helm+v3
                    - plain+v0
                    type: string
                  output:
                    description: |-
                      Output is what the templates gave, before the proxy and the patches. Every revision of the same chart and values
                      is made from it, so nothing that the chart generates changes.
                    properties:
                      digest:
                        description: Digest is the SHA-256 of the uncompressed content.
                          It is checked on every read.
                        maxLength: 128
                        type: string
                      name:
                        description: Name is the Secret in Revisor's namespace that
                          holds the content, or its first part.
                        maxLength: 253
                        type: string
                    required:
                    - digest
                    - name
                    type: object
                  userRoles:
                    description: UserRoles is the extension's spec.install.userRoles.
                    type: boolean
                  values:
                    description: 'Values is what a chart''s templates were given:
                      its merged values and the release''s name.'
                    properties:
                      digest:
                        description: Digest is the SHA-256 of the uncompressed content.
                          It is checked on every read.
                        maxLength: 128
                        type: string
                      name:
                        description: Name is the Secret in Revisor's namespace that
                          holds the content, or its first part.
                        maxLength: 253
                        type: string
                    required:
                    - digest
                    - name
                    type: object
                type: object
            required:
            - phases
            - revision
            type: object
            x-kubernetes-validations:
            - message: an approval cannot be changed or removed
              rule: '!has(oldSelf.approvals) || [0, 1, 2, 3, 4, 5, 6, 7].all(i, i
                >= size(oldSelf.approvals) || has(self.approvals) && i < size(self.approvals)
                && self.approvals[i] == oldSelf.approvals[i])'
            - message: key is immutable
              rule: has(self.key) == has(oldSelf.key) && (!has(self.key) || self.key
                == oldSelf.key)
            - message: source is immutable
              rule: has(self.source) == has(oldSelf.source) && (!has(self.source)
                || self.source == oldSelf.source)
            - message: hooks is immutable
              rule: has(self.hooks) == has(oldSelf.hooks) && (!has(self.hooks) ||
                self.hooks == oldSelf.hooks)
            - message: collisionProtection is immutable
              rule: has(self.collisionProtection) == has(oldSelf.collisionProtection)
                && (!has(self.collisionProtection) || self.collisionProtection ==
                oldSelf.collisionProtection)
          status:
            description: ClusterExtensionRevisionStatus says how far a revision has
              come.
            properties:
              checkWarnings:
                description: CheckWarnings are the findings of the checks that did
                  not block the revision.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions are Validated, Progressing, Available, Degraded,
                  Stalled and Succeeded.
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
              findings:
                description: Findings are why the revision fails its checks.
                items:
                  description: Finding is one reason for which a revision fails its
                    checks.
                  properties:
                    cause:
                      description: Cause says what is wrong.
                      type: string
                    code:
                      description: Code is the kind of finding.
                      type: string
                    cure:
                      description: Cure says what to do about it.
                      type: string
                    object:
                      description: Object is absent if the finding is about the revision
                        as a whole.
                      properties:
                        apiVersion:
                          description: APIVersion is the object's group and version.
                          type: string
                        kind:
                          description: Kind is the object's kind.
                          type: string
                        name:
                          description: Name is the object's name.
                          type: string
                        namespace:
                          description: Namespace is absent for a cluster-scoped object.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                  required:
                  - cause
                  - code
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              held:
                description: Held lists objects that the checks chose to leave as
                  they are, such as a newer CRD in a rollback.
                items:
                  description: ObjectStatus says something about one object.
                  properties:
                    apiVersion:
                      description: APIVersion is the object's group and version.
                      type: string
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    message:
                      description: Message says why the object is listed.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is absent for a cluster-scoped object.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - message
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              phases:
                description: Phases is each phase's state.
                items:
                  description: PhaseStatus is the state of one phase.
                  properties:
                    name:
                      description: Name is the phase's name.
                      type: string
                    skipped:
                      description: Skipped lists optional objects whose kind the cluster
                        does not serve. They are applied if it appears.
                      items:
                        description: ObjectIdentity names an object.
                        properties:
                          apiVersion:
                            description: APIVersion is the object's group and version.
                            type: string
                          kind:
                            description: Kind is the object's kind.
                            type: string
                          name:
                            description: Name is the object's name.
                            type: string
                          namespace:
                            description: Namespace is absent for a cluster-scoped
                              object.
                            type: string
                        required:
                        - apiVersion
                        - kind
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    state:
                      description: State is how far it has come.
                      enum:
                      - Waiting
                      - Progressing
                      - Complete
                      type: string
                    unready:
                      description: Unready lists the objects that hold the phase up.
                      items:
                        description: ObjectStatus says something about one object.
                        properties:
                          apiVersion:
                            description: APIVersion is the object's group and version.
                            type: string
                          kind:
                            description: Kind is the object's kind.
                            type: string
                          message:
                            description: Message says why the object is listed.
                            type: string
                          name:
                            description: Name is the object's name.
                            type: string
                          namespace:
                            description: Namespace is absent for a cluster-scoped
                              object.
                            type: string
                        required:
                        - apiVersion
                        - kind
                        - message
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              verification:
                description: Verification is the watch that follows the rollout.
                properties:
                  awaited:
                    description: Awaited is true if the next hop and the next wave
                      wait for the verdict.
                    type: boolean
                  baseline:
                    description: Baseline lists the custom resources that were healthy
                      before the first write.
                    properties:
                      digest:
                        description: Digest is the SHA-256 of the uncompressed content.
                          It is checked on every read.
                        maxLength: 128
                        type: string
                      name:
                        description: Name is the Secret in Revisor's namespace that
                          holds the content, or its first part.
                        maxLength: 253
                        type: string
                    required:
                    - digest
                    - name
                    type: object
                  before:
                    description: Before identifies the bundle and config that a failure
                      goes back to. Without it, a failure blames neither.
                    type: string
                  error:
                    description: Error is why the last look came to nothing.
                    type: string
                  failure:
                    description: Failure is why the state is Failed.
                    type: string
                  healthy:
                    description: Healthy is how many of them were healthy at the last
                      look.
                    format: int32
                    type: integer
                  notVerified:
                    description: NotVerified says which kinds have objects whose health
                      could not be read before the first write.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  noted:
                    description: Noted is how many those are.
                    format: int32
                    type: integer
                  outage:
                    description: Outage is set while a workload is down, or was so
                      a moment ago.
                    properties:
                      count:
                        description: Count is how often one has gone down.
                        format: int32
                        type: integer
                      down:
                        description: Down is false in a break.
                        type: boolean
                      earlierSeconds:
                        description: EarlierSeconds is how long a workload was down
                          before that.
                        format: int32
                        type: integer
                      since:
                        description: Since is when Down last changed.
                        format: date-time
                        type: string
                    required:
                    - count
                    - since
                    type: object
                  pausedAt:
                    description: PausedAt is when a pause stopped the clock.
                    format: date-time
                    type: string
                  regressed:
                    description: Regressed is how many were not, though nobody had
                      edited or deleted them.
                    format: int32
                    type: integer
                  regressions:
                    description: Regressions are the first of those.
                    items:
                      description: ObjectStatus says something about one object.
                      properties:
                        apiVersion:
                          description: APIVersion is the object's group and version.
                          type: string
                        kind:
                          description: Kind is the object's kind.
                          type: string
                        message:
                          description: Message says why the object is listed.
                          type: string
                        name:
                          description: Name is the object's name.
                          type: string
                        namespace:
                          description: Namespace is absent for a cluster-scoped object.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - message
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  since:
                    description: Since is when the watch began. A pause moves it.
                    format: date-time
                    type: string
                  state:
                    description: State is Noted, Watching, Passed or Failed.
                    enum:
                    - Noted
                    - Watching
                    - Passed
                    - Failed
                    type: string
                  until:
                    description: Until is when the verdict is due, or was reached.
                    format: date-time
                    type: string
                required:
                - state
                type: object
              warnings:
                description: 'Warnings are about the cluster as it is now: skipped
                  kinds, kept CRDs and overlapping Services.'
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
