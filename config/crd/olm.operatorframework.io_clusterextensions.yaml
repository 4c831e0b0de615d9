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
  name: clusterextensions.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names:
    categories:
    - olm
    kind: ClusterExtension
    listKind: ClusterExtensionList
    plural: clusterextensions
    singular: clusterextension
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.install.bundle.name
      name: Installed Bundle
      type: string
    - jsonPath: .status.install.bundle.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Installed')].status
      name: Installed
      type: string
    - jsonPath: .status.conditions[?(@.type=='Progressing')].status
      name: Progressing
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Progressing')].reason
      name: Reason
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: ClusterExtension asks for an operator to be installed and kept
          running.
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
            description: ClusterExtensionSpec says which operator to install, and
              how.
            properties:
              config:
                description: Config configures the operator.
                properties:
                  configType:
                    description: ConfigType is Inline.
                    enum:
                    - Inline
                    type: string
                  inline:
                    description: |-
                      Inline takes deploymentConfig and patches. A bundle also takes watchNamespace, and a chart values, valuesFrom,
                      skipHooks and leaveFields.
                    minProperties: 1
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - configType
                type: object
                x-kubernetes-validations:
                - message: inline is required when configType is Inline, and forbidden
                    otherwise
                  rule: (self.configType == 'Inline') == has(self.inline)
              dependsOn:
                description: DependsOn names extensions that are installed and upgraded
                  before this one, and uninstalled after it.
                items:
                  description: Dependency names another extension.
                  properties:
                    name:
                      description: Name is the extension's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    version:
                      description: Version is the range that it must run. Without
                        it, any version will do.
                      maxLength: 64
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              install:
                description: Install says what is checked and created before the first
                  write.
                properties:
                  collisionProtection:
                    description: CollisionProtection says whether objects that already
                      exist are adopted. The default is Prevent.
                    enum:
                    - Prevent
                    - IfNoController
                    - None
                    type: string
                  createNamespace:
                    description: CreateNamespace creates spec.namespace if it is missing.
                      An uninstall leaves it.
                    type: boolean
                  preflight:
                    description: Preflight tunes the checks.
                    properties:
                      crdUpgradeSafety:
                        description: CRDUpgradeSafety says which CRD changes block
                          an upgrade.
                        properties:
                          enforcement:
                            description: Enforcement is InUse where preflight is not
                              set.
                            enum:
                            - InUse
                            - Strict
                            - None
                            type: string
                        required:
                        - enforcement
                        type: object
                    required:
                    - crdUpgradeSafety
                    type: object
                  storageMigration:
                    description: |-
                      StorageMigration is WhenNeeded by default: custom resources are rewritten before an upgrade that removes a version
                      at which they may be stored. Never blocks such an upgrade.
                    enum:
                    - WhenNeeded
                    - Never
                    type: string
                  userRoles:
                    description: UserRoles adds OLMv0's admin, edit, view and crdview
                      ClusterRoles for each owned CRD.
                    type: boolean
                type: object
              namespace:
                description: Namespace holds the operator's namespaced objects. It
                  cannot change.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
                - message: 'namespace must be a DNS label: lower-case letters, digits
                    and hyphens'
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              progressDeadlineMinutes:
                description: ProgressDeadlineMinutes is how long a rollout may take
                  before it is reported as failed. It goes on being tried.
                format: int32
                maximum: 720
                minimum: 1
                type: integer
              rollout:
                description: Rollout says when changes go ahead.
                properties:
                  approval:
                    description: |-
                      Approval is Automatic by default. Manual holds a change of bundle, not the first install. IfRisky holds only one
                      that has a risk.
                    enum:
                    - Automatic
                    - Manual
                    - IfRisky
                    type: string
                  approvalRecord:
                    description: ApprovalRecord says who set ApprovedVersion, and
                      why. `revisor approve` writes it. Leave it out of manifests.
                    properties:
                      approvedVersion:
                        description: ApprovedVersion is set if the approval was given
                          by spec.rollout.approvedVersion, and is its value.
                        maxLength: 128
                        type: string
                      extensionUID:
                        description: ExtensionUID is that of the extension. A record
                          that was copied from another counts for nothing.
                        maxLength: 64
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
                        description: Time is when, by the approver's clock. For a
                          field manager, it is that manager's last write.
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
                    - extensionUID
                    - time
                    type: object
                    x-kubernetes-validations:
                    - message: an approval has a user or a fieldManager, and not both
                      rule: '!has(self.user) || !has(self.fieldManager)'
                  approvedVersion:
                    description: ApprovedVersion approves the bundle that has this
                      version or digest, which then waits for no window or wave either.
                    maxLength: 128
                    type: string
                  historyLimit:
                    description: |-
                      HistoryLimit is how many archived revisions are kept, 5 by default. Those of proxy changes go first. A pinned one
                      and the way back are always spared.
                    format: int32
                    minimum: 0
                    type: integer
                  onFailure:
                    description: OnFailure is Wait by default. Rollback implies a
                      deadline of 10 minutes if none is set.
                    enum:
                    - Wait
                    - Rollback
                    type: string
                  paused:
                    description: Paused stops new revisions and all writes to the
                      extension's objects.
                    type: boolean
                  pinnedRevision:
                    description: PinnedRevision runs that revision's bundle and config,
                      with today's proxy, until it is cleared.
                    format: int64
                    minimum: 1
                    type: integer
                  verify:
                    description: Verify judges each rollout by the health of the custom
                      resources that the operator manages.
                    properties:
                      checks:
                        description: Checks say what is healthy, for kinds whose status
                          follows no convention.
                        items:
                          description: HealthCheck says when an object of one kind
                            is healthy.
                          properties:
                            healthy:
                              description: Healthy is a CEL expression on self, the
                                object, that gives a boolean.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            kind:
                              description: Kind is a kind of the extension's CRDs,
                                as Cluster or Cluster.postgresql.cnpg.io.
                              maxLength: 317
                              minLength: 1
                              type: string
                          required:
                          - healthy
                          - kind
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - kind
                        x-kubernetes-list-type: map
                      for:
                        description: 'For is how long a rollout is watched: "10m",
                          which is the default, or "2h".'
                        maxLength: 32
                        type: string
                      maxRegressed:
                        description: MaxRegressed is how many custom resources that
                          were healthy before may be unhealthy at the end. The default
                          is 0.
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                type: object
              serviceAccount:
                description: ServiceAccount, if set, is impersonated for every write
                  to the extension's objects.
                properties:
                  name:
                    description: Name cannot change.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    x-kubernetes-validations:
                    - message: name is immutable
                      rule: self == oldSelf
                required:
                - name
                type: object
              source:
                description: Source says where the bundle comes from.
                properties:
                  catalog:
                    description: Catalog picks a bundle from the catalogs.
                    properties:
                      channels:
                        description: Channels limits the choice to these channels.
                          Without it, all count. Case matters.
                        items:
                          maxLength: 253
                          minLength: 1
                          type: string
                        maxItems: 256
                        type: array
                      digest:
                        description: Digest, if set, is that of the only bundle image
                          at which the extension may come to rest.
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      hopDigests:
                        description: HopDigests name the only content that each of
                          these versions may have, if an upgrade leads through it.
                        items:
                          description: HopDigest ties a version to its content.
                          properties:
                            digest:
                              description: Digest is that of its image or archive.
                              maxLength: 71
                              pattern: ^sha256:[0-9a-f]{64}$
                              type: string
                            version:
                              description: Version is the bundle's.
                              maxLength: 128
                              minLength: 1
                              type: string
                          required:
                          - digest
                          - version
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - version
                        x-kubernetes-list-type: map
                      packageName:
                        description: PackageName cannot change.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        x-kubernetes-validations:
                        - message: packageName is immutable
                          rule: self == oldSelf
                      selector:
                        description: Selector limits the choice to ClusterCatalogs
                          with these labels.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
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
                      skipVersions:
                        description: SkipVersions are never installed. An upgrade
                          that leads through one goes straight on to its successor.
                        items:
                          maxLength: 64
                          pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      upgradeConstraintPolicy:
                        default: CatalogProvided
                        description: UpgradeConstraintPolicy says whether the catalog's
                          upgrade graph binds.
                        enum:
                        - CatalogProvided
                        - SelfCertified
                        type: string
                      version:
                        description: Version is a version or a range. Without it,
                          the newest is taken.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: version must be a version or a range, such as 1.2.3,
                            1.2.x, ~1.2 or >=1.2, <2
                          rule: self == '' || (self.trim() + ' ').matches(r'^(([<>!=]?=|=[<>]|[<>~^]|~>)?
                            *v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?([+][0-9A-Za-z.-]+)?(
                            +| *, *| *[|][|] *))+$') && !self.trim().endsWith(',')
                            && !self.trim().endsWith('|')
                    required:
                    - packageName
                    type: object
                  chart:
                    description: Chart picks a Helm chart.
                    properties:
                      digest:
                        description: |-
                          Digest, if set, is the only content at which the extension may come to rest: the digest of the OCI manifest, or
                          of the archive in an https:// repository.
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      hopDigests:
                        description: HopDigests name the only content that each of
                          these versions may have, if an upgrade leads through it.
                        items:
                          description: HopDigest ties a version to its content.
                          properties:
                            digest:
                              description: Digest is that of its image or archive.
                              maxLength: 71
                              pattern: ^sha256:[0-9a-f]{64}$
                              type: string
                            version:
                              description: Version is the bundle's.
                              maxLength: 128
                              minLength: 1
                              type: string
                          required:
                          - digest
                          - version
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - version
                        x-kubernetes-list-type: map
                      name:
                        description: Name is the chart's name in the repository.
                        maxLength: 250
                        pattern: ^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$
                        type: string
                      pollIntervalMinutes:
                        description: PollIntervalMinutes is how often the repository
                          is asked for newer versions.
                        format: int32
                        minimum: 1
                        type: integer
                      releaseName:
                        description: ReleaseName is what the templates see as .Release.Name.
                          The default is the extension's name. It cannot change.
                        maxLength: 53
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      repository:
                        description: Repository is oci://host/path, without the chart's
                          name, or the https:// address that has an index.yaml.
                        maxLength: 700
                        type: string
                        x-kubernetes-validations:
                        - message: repository must begin with oci:// or https://
                          rule: self.startsWith('oci://') || self.startsWith('https://')
                        - message: repository may have no @ and no query; put a login
                            in a pull Secret, since every viewer can read repository
                          rule: '!self.contains(''@'') && !self.contains(''?'')'
                      skipVersions:
                        description: SkipVersions are never installed.
                        items:
                          maxLength: 64
                          pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      step:
                        description: Step is Direct by default. Minor passes through
                          the newest patch of each minor version.
                        enum:
                        - Direct
                        - Minor
                        type: string
                      version:
                        description: Version is a version or a range. Without it,
                          the newest that is no pre-release is taken.
                        maxLength: 64
                        type: string
                    required:
                    - name
                    - repository
                    type: object
                    x-kubernetes-validations:
                    - message: releaseName is immutable, since the chart's objects
                        are named after it
                      rule: has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName)
                        || self.releaseName == oldSelf.releaseName)
                  image:
                    description: Image names a bundle image.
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
                    - message: a digest never changes, so pollIntervalMinutes cannot
                        be set with one
                      rule: '!has(self.pollIntervalMinutes) || !self.ref.contains(''@'')'
                  sourceType:
                    description: SourceType picks one of the fields below.
                    enum:
                    - Catalog
                    - Image
                    - Chart
                    type: string
                required:
                - sourceType
                type: object
                x-kubernetes-validations:
                - message: catalog is required when sourceType is Catalog, and forbidden
                    otherwise
                  rule: (self.sourceType == 'Catalog') == has(self.catalog)
                - message: image is required when sourceType is Image, and forbidden
                    otherwise
                  rule: (self.sourceType == 'Image') == has(self.image)
                - message: chart is required when sourceType is Chart, and forbidden
                    otherwise
                  rule: (self.sourceType == 'Chart') == has(self.chart)
                - fieldPath: .image.ref
                  message: ref may have an @ only before a digest; put a login in
                    a pull Secret, since every viewer can read ref
                  optionalOldSelf: true
                  rule: '!has(self.image) || self.image.ref.matches(''^[^@]*(@sha[0-9]+:[^@/]*)?$'')
                    || oldSelf.hasValue() && has(oldSelf.value().image) && oldSelf.value().image.ref
                    == self.image.ref'
              uninstall:
                description: Uninstall says what deleting the extension removes.
                properties:
                  crds:
                    description: CRDs is KeepIfUsed by default.
                    enum:
                    - KeepIfUsed
                    - Keep
                    - Delete
                    type: string
                  hooks:
                    description: |-
                      Hooks says whether a chart's delete hooks run. The default, IfSafe, holds the uninstall if one of them has the
                      right to delete data that is to be kept. Run and Skip decide that, also while the extension is being deleted.
                    enum:
                    - IfSafe
                    - Run
                    - Skip
                    type: string
                  orphan:
                    description: Orphan leaves everything running.
                    type: boolean
                type: object
            required:
            - namespace
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: ClusterExtensionStatus says what runs and what is under way.
            properties:
              activeRevisions:
                description: ActiveRevisions is the installed revision, then those
                  that are rolling out or waiting.
                items:
                  description: RevisionStatus is the state of a revision that is not
                    archived.
                  properties:
                    conditions:
                      description: Conditions are Available and Progressing of a revision
                        that has not succeeded yet.
                      items:
                        description: Condition contains details for one aspect of
                          the current state of this API Resource.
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
                            description: status of the condition, one of True, False,
                              Unknown.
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
                    name:
                      description: Name is the revision's name.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              available:
                description: Available is the newer versions on offer. It is absent
                  if there is none.
                properties:
                  latest:
                    description: Latest is where the upgrades in the extension's channels
                      end.
                    type: string
                  next:
                    description: Next is one upgrade away.
                    type: string
                  otherChannel:
                    description: OtherChannel is a channel that the extension does
                      not follow, and that has a still newer version.
                    type: string
                  otherVersion:
                    description: OtherVersion is that version.
                    type: string
                type: object
              changes:
                description: Changes is how far the extension has come with the cluster's
                  proxy, and with upgrades that nobody asked for.
                items:
                  description: ChangeStatus is an extension's part in one kind of
                    change.
                  properties:
                    finished:
                      description: Finished is when the last such change ended under
                        a policy. A soak counts from there.
                      format: date-time
                      type: string
                    id:
                      description: 'ID tells one change from the next: Observed for
                        a proxy, and the bundle''s digest for an upgrade.'
                      type: string
                    kind:
                      description: Kind is the kind of change.
                      enum:
                      - Proxy
                      - Upgrade
                      type: string
                    message:
                      description: Message says what it waits for, or why it failed.
                      type: string
                    observed:
                      description: Observed is a digest of the proxy settings, or
                        of the catalogs, that State speaks of.
                      type: string
                    path:
                      description: Path is the versions that an upgrade leads through,
                        from the next one on.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    since:
                      description: Since is when the extension last had no such change
                        to make.
                      format: date-time
                      type: string
                    state:
                      description: State is how far it has come.
                      enum:
                      - Done
                      - Held
                      - Resolving
                      - Frozen
                      - AwaitingAge
                      - AwaitingWindow
                      - AwaitingTurn
                      - RollingOut
                      - Failed
                      type: string
                    until:
                      description: Until is when the window that it waits for opens,
                        or when the freeze, the minAge or the soak ends.
                      format: date-time
                      type: string
                  required:
                  - kind
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - kind
                x-kubernetes-list-type: map
              conditions:
                description: |-
                  Conditions are Ready, Reconciling, Stalled, Installed, Progressing, Available, Degraded and UpgradeAvailable, and
                  for a catalog source the deprecation conditions.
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
              configPending:
                description: |-
                  ConfigPending is true while the config that the spec asks for, with what its valuesFrom holds, is not the installed
                  one or cannot be read.
                type: boolean
              failedBundles:
                description: FailedBundles are not tried again unless `revisor retry`
                  asks for that.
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
              holds:
                description: Holds are the gates that keep a change back.
                items:
                  description: Hold is a gate that is closed.
                  properties:
                    gate:
                      description: |-
                        Gate is Pause, ProxyUnknown, Restore, HelmLimits, History, Failure, Dependencies, Upgradeable, Approval, Window,
                        Turn, ProxyTurn, ProxyFirst, Registry, OneChange, Pin, DependsOn, Verification, Freeze or MinAge.
                      type: string
                    message:
                      description: Message says what waits, and what ends the hold.
                      type: string
                    until:
                      description: Until is when the hold ends by itself.
                      format: date-time
                      type: string
                    withheld:
                      description: Withheld is the causes of the revisions that Pause,
                        ProxyUnknown or Restore keeps from being made.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - gate
                  - message
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              hooks:
                description: Hooks is how far a chart's hooks have come for its latest
                  change.
                properties:
                  action:
                    description: Action is install, upgrade, rollback or delete.
                    enum:
                    - install
                    - upgrade
                    - rollback
                    - delete
                    type: string
                  attempt:
                    description: Attempt counts how often the change has gone on after
                      a hook that failed.
                    format: int32
                    type: integer
                  begun:
                    description: Begun is true once a hook or an object has been written.
                    type: boolean
                  interrupted:
                    description: Interrupted is true while the installed chart and
                      values run instead, without a rollback.
                    type: boolean
                  revision:
                    description: Revision is the number of the one with which the
                      change began.
                    format: int64
                    type: integer
                  runs:
                    description: Runs has an entry for each hook that has begun.
                    items:
                      description: HookRun is one hook at one event.
                      properties:
                        apiVersion:
                          description: APIVersion is the object's group and version.
                          type: string
                        digest:
                          description: Digest covers the manifests that it ran with.
                          type: string
                        event:
                          description: Event is what it runs for.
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
                        kind:
                          description: Kind is the object's kind.
                          type: string
                        message:
                          description: Message is the reason that its pod gives.
                          type: string
                        name:
                          description: Name is the object's name.
                          type: string
                        namespace:
                          description: Namespace is absent for a cluster-scoped object.
                          type: string
                        startedAt:
                          description: StartedAt is when its object was written.
                          format: date-time
                          type: string
                        state:
                          description: State is Running, Stuck, Succeeded or Failed.
                          enum:
                          - Running
                          - Stuck
                          - Succeeded
                          - Failed
                          type: string
                      required:
                      - apiVersion
                      - digest
                      - event
                      - kind
                      - name
                      - startedAt
                      - state
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  stage:
                    description: Stage is PreHooks, Objects, PostHooks or Done.
                    enum:
                    - PreHooks
                    - Objects
                    - PostHooks
                    - Done
                    type: string
                  target:
                    description: Target is a digest of the chart and the values that
                      the change leads to.
                    type: string
                required:
                - action
                - revision
                - stage
                - target
                type: object
              install:
                description: Install is the bundle of the newest revision that has
                  succeeded.
                properties:
                  bundle:
                    description: Bundle is the installed bundle.
                    properties:
                      name:
                        description: Name is the bundle's name.
                        type: string
                      version:
                        description: Version is its semantic version.
                        type: string
                    required:
                    - name
                    - version
                    type: object
                  maxOpenShiftVersion:
                    description: MaxOpenShiftVersion is the last minor version of
                      OpenShift that the bundle supports, if it names one.
                    type: string
                required:
                - bundle
                type: object
              latestRevision:
                description: LatestRevision is the highest revision number used so
                  far.
                format: int64
                type: integer
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  speaks of.
                format: int64
                type: integer
              risks:
                description: Risks are why the bundle that awaits approval needs a
                  look.
                items:
                  description: 'Risk is a reason for which approval: IfRisky holds
                    an upgrade.'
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
                type: array
                x-kubernetes-list-type: atomic
              warnings:
                description: Warnings hold nothing up, but are worth reading.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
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
