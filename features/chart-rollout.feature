@charts @chart-rollout
Feature: Rolling out a chart
  A chart may hold any kind, and is written for an installer that waits for nothing.

  Background:
    Given the controller is running

  Scenario: A Job runs once, a dead APIService only warns, and an uninstall begins with the chart's own resources
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: own, finalizers: [example.com/operator]}}
      ---
      apiVersion: batch/v1
      kind: Job
      metadata: {name: seed}
      spec:
        ttlSecondsAfterFinished: 3600
        template: {spec: {restartPolicy: Never, containers: [{name: seed, image: example.com/seed:1}]}}
      ---
      apiVersion: apiregistration.k8s.io/v1
      kind: APIService
      metadata: {name: v1.metrics.example.org}
      spec:
        {group: metrics.example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: "",
        service: {namespace: operators, name: metrics}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
      """
    And "widgets:1.0.0" is installed
    Then "widgets" warns of "APIService v1.metrics.example.org: it is not available"
    And the Job "seed" has {.spec.ttlSecondsAfterFinished} = "3600"
    When I delete the Job "seed"
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    Then the revision "widgets-2" reports Succeeded True
    And the Job "seed" is absent
    And `revisor uninstall widgets --dry-run` does not show "it still has"
    When I uninstall "widgets"
    Then "widgets" reports Progressing True with "Widget operators/own" and "example.com/operator"
    And the Deployment "widgets-operator" exists
    When I run `kubectl -n operators patch widget own --type merge -p '{"metadata":{"finalizers":null}}'`
    Then the CRD "widgets.example.com" is gone

  Scenario: What the operator fills in or flips stays through repairs and upgrades
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with these files:
      """
      -- templates/webhooks.yaml --
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: widgets}
      webhooks:
      {{- range eq .Chart.Version "1.0.0" | ternary (list "old") (list "new" "old") }}
        - name: {{ . }}.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          failurePolicy: Ignore
          clientConfig: {caBundle: Cg==, service: {namespace: operators, name: webhook}}
      {{- end }}
      """
    And "widgets:1.0.0" is installed with:
      """
      config:
        configType: Inline
        inline: {leaveFields: [{target: {kind: ValidatingWebhookConfiguration}, paths: [/webhooks/*/failurePolicy]}]}
      """
    When I run `kubectl patch validatingwebhookconfiguration widgets --field-manager operator -p '{"webhooks":[{"name":"old.example.com","failurePolicy":"Fail","sideEffects":"NoneOnDryRun","clientConfig":{"caBundle":"Q0E="}}]}'`
    Then the ValidatingWebhookConfiguration "widgets" has {.webhooks[*]['sideEffects','failurePolicy']} = "None Fail"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" runs version "2.0.0"
    And the ValidatingWebhookConfiguration "widgets" has {.webhooks[*].failurePolicy} = "Ignore Fail"
    And the ValidatingWebhookConfiguration "widgets" has {.webhooks[*].clientConfig.caBundle} = "Q0E= Q0E="

  Scenario: A webhook configuration waits for the new pods, unless only its labels change
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with these files:
      """
      -- templates/webhooks.yaml --
      {apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: widgets-operator}, ports: [{port: 443}]}}
      {{- range list "same" "moved" }}
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: {{ . }}, labels: {version: {{ $.Chart.Version }} } }
      webhooks:
        - name: widgets.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {service: {namespace: operators, name: webhook, path: /{{ eq . "same" | ternary . $.Chart.Version }} } }
      {{- end }}
      """
    And "widgets:1.0.0" is installed
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Progressing True with "Deployment operators/widgets-operator"
    And the ValidatingWebhookConfiguration "same" has {.metadata.labels.version} = "2.0.0"
    And the ValidatingWebhookConfiguration "moved" has {.metadata.labels.version} = "1.0.0"

  Scenario: A kept object, and a password that goes with a claim, outlast an uninstall and are adopted again
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/database.yaml --
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: database}
      spec:
        replicas: 0
        selector: {matchLabels: {app: database}}
        template:
          metadata: {labels: {app: database}}
          spec: {containers: [{name: main, image: example.com/db:1, envFrom: [{secretRef: {name: widgets-password}}]}]}
        volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
      """
    And "widgets:1.0.0" is installed
    And I note {.data.password} of the Secret "widgets-password" as PASSWORD
    And I note {.metadata.uid} of the ConfigMap "kept" as KEPT
    When I run `revisor uninstall widgets --yes`
    Then the output contains "its helm.sh/resource-policy is keep" and "whose data may need it"
    And the StatefulSet "database" is gone
    When "widgets:1.0.0" is installed
    Then the Secret "widgets-password" has {.data.password} = "${PASSWORD}"
    And the ConfigMap "kept" has {.metadata.uid} = "${KEPT}"

  @exhaustive
  Scenario: Nothing waits for pods that those may need, and a custom resource waits for its webhook
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/webhooks.yaml --
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: own}}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: widgets-operator}, ports: [{port: 443}]}}
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: widgets}
      webhooks:
      {{- range list "first" "second" }}
        - name: {{ . }}.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]
          clientConfig: {service: {namespace: operators, name: webhook}}
      {{- end }}
      """
    And new pods cannot be scheduled
    When I install "widgets:1.0.0"
    Then the ValidatingWebhookConfiguration "widgets" exists
    And "widgets" reports Progressing True with "Widget operators/own: waits for the webhook of"
    When new pods can be scheduled again
    Then "widgets" reports Progressing True with "Widget operators/own" and "failed calling webhook"
    And "widgets" runs version "1.0.0"
    And the Widget "own" exists
    And the ValidatingWebhookConfiguration "widgets" has {.webhooks[*].matchConditions} = ""

  @exhaustive
  Scenario: A generated authority is trusted beside the former one until the old pods are gone
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with these files:
      """
      -- templates/webhooks.yaml --
      {{ $ca := genCAWithKey "widgets" 30 (genPrivateKey "ecdsa") }}
      {apiVersion: v1, kind: Secret, metadata: {name: certificate}, data: {ca.crt: {{ b64enc $ca.Cert }} }}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: widgets-operator}, ports: [{port: 443}]}}
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: widgets}
      webhooks:
        - name: widgets.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {caBundle: {{ b64enc $ca.Cert }}, service: {namespace: operators, name: webhook}}
      """
    And "widgets:1.0.0" is installed
    And I note {.data.ca\.crt} of the Secret "certificate" as OLD
    And new pods cannot be scheduled
    When I upgrade "widgets" to "2.0.0"
    Then `kubectl get validatingwebhookconfiguration widgets -o jsonpath='{.webhooks[0].clientConfig.caBundle}' | base64 -d | grep -c BEGIN` prints "2"
    And "widgets" reports Progressing True with "waits for the new pods behind its Service"
    When new pods can be scheduled again
    Then "widgets" runs version "2.0.0"
    And I note {.data.ca\.crt} of the Secret "certificate" as NEW
    And the ValidatingWebhookConfiguration "widgets" has {.webhooks[0].clientConfig.caBundle} = "${NEW}"

  @exhaustive
  Scenario: With its history lost, a chart's objects of any kind are pruned, and what its resources own is sorted out
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: own}}
      ---
      {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: widgets}, spec: {controller: example.com/widgets}}
      """
    And the chart "widgets:2.0.0"
    And "widgets:1.0.0" is installed
    And I note {.metadata.uid} of the Widget "own" as OWNER
    And I apply:
      """
      apiVersion: v1
      kind: ServiceAccount
      metadata: {name: made, namespace: operators, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: own, uid: ${OWNER}}]}
      ---
      apiVersion: v1
      kind: Secret
      metadata: {name: filled, namespace: operators, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: own, uid: ${OWNER}}]}
      stringData: {key: value}
      """
    When the controller stops
    And I run `kubectl delete revisions --all`
    And I upgrade "widgets" to "2.0.0"
    And the controller starts
    Then the IngressClass "widgets" is gone
    And the ServiceAccount "made" is gone
    And the Secret "filled" has {.metadata.ownerReferences} = ""

  @exhaustive
  Scenario: A DaemonSet says why it has no pods, and a failed Job runs again with the cure
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        updateStrategy: {type: OnDelete}
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec: {serviceAccountName: agent, containers: [{name: main, image: example.com/agent:1}]}
      ---
      apiVersion: batch/v1
      kind: Job
      metadata: {name: seed}
      spec:
        backoffLimit: 0
        ttlSecondsAfterFinished: 0
        template: {spec: {restartPolicy: Never, containers: [{name: seed, image: example.com/online:1}]}}
      """
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True with "Job operators/seed: has failed" and "error looking up service account"
    When I run `kubectl -n operators create serviceaccount agent`
    Then the DaemonSet "agent" has {.status.numberReady} = "1"
    When the controller restarts with "HTTP_PROXY=http://proxy.example.com:3128"
    Then "widgets" runs version "1.0.0"
    And "widgets" warns of "keep an older template until they are deleted"

  @exhaustive
  Scenario: The chart's own resources are judged by its new CRD, and do not hold that up
    Given the charts "gadgets:1.0.0", "gadgets:2.0.0" and "gadgets:3.0.0" with these files:
      """
      -- crds/gadgets.yaml --
      -- templates/gadgets.yaml --
      {{ $field := eq .Chart.Version "1.0.0" | ternary "old" "new" }}
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: gadgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: Gadget, plural: gadgets}
        versions:
          - name: v1
            served: true
            storage: true
            schema:
              openAPIV3Schema:
                {type: object, properties: {spec: {type: object, properties: { {{ $field }}: {type: string} } } } }
      ---
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: own}
      spec: { {{ eq .Chart.Version "3.0.0" | ternary "typo" $field }}: set }
      """
    And "gadgets:1.0.0" is installed
    When I upgrade "gadgets" to "2.0.0"
    Then "gadgets" runs version "2.0.0"
    And the Gadget "own" has {.spec.new} = "set"
    When I upgrade "gadgets" to "3.0.0"
    Then "gadgets" reports Stalled True with "does not fit its CRD: spec.typo: unknown field"
    And the ConfigMap "gadgets-settings" has {.data.version} = "2.0.0"

  @exhaustive
  Scenario: A user's resource holds up the upgrade that would harm it, and outlasts the uninstall
    Given the chart "widgets:1.0.0"
    And the chart "widgets:2.0.0" with these files:
      """
      -- crds/widgets.yaml --
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: Widget, plural: widgets}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      """
    And "widgets:1.0.0" is installed
    And a user stores the Widget "mine" with size: 3
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Stalled True with "mine would lose spec"
    And "widgets" still runs version "1.0.0"
    When I uninstall "widgets"
    Then "widgets" is gone
    And the Widget "mine" has {.spec.size} = "3"

  @exhaustive
  Scenario: Status names the labels that a borrowed namespace lacks, and the pod that blocks a StatefulSet
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      {apiVersion: v1, kind: Namespace, metadata: {name: operators, labels: {tier: system}}}
      ---
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: database}
      spec:
        selector: {matchLabels: {app: database}}
        template:
          metadata: {labels: {app: database}}
          spec: {containers: [{name: main, image: example.com/{{ .Values.database | default "unpullable" }}:1}]}
      """
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True with "ImagePullBackOff"
    When I set the config of "widgets" to:
      """
      values: {database: db}
      """
    Then "widgets" reports Stalled True with "delete the pod database-0"
    When I run `kubectl -n operators delete pod database-0 --wait=false`
    Then "widgets" runs version "1.0.0"
    And "widgets" warns of "kubectl label --overwrite namespace operators tier=system"

  @exhaustive @helm
  Scenario: The Helm applier refuses a chart
    Given the chart "widgets:1.0.0"
    And the controller restarts with "--applier=helm"
    When I install "widgets:1.0.0"
    Then "widgets" reports Stalled True with "is a chart, which needs revisions; use --applier=revisions"
    And the CRD "widgets.example.com" is absent

  @service-account
  Scenario: The printed RBAC is enough for a chart's hooks, lookups and kinds
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/more.yaml --
      {apiVersion: example.com/v1, kind: Widget, metadata: {name: own}}
      ---
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent, annotations: {found: "{{ lookup "v1" "ConfigMap" "default" "site" | len }}"}}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec: {containers: [{name: main, image: example.com/agent:1, ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]}]}
      ---
      apiVersion: batch/v1
      kind: Job
      metadata: {name: prepare, annotations: {helm.sh/hook: pre-install}}
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/prepare:1}]}}}
      """
    When I run `revisor rbac widgets-1.0.0 -n operators | kubectl apply -f -`
    And I start counting requests
    And "widgets:1.0.0" is installed with:
      """
      serviceAccount: {name: widgets-installer}
      """
    And I uninstall "widgets"
    Then "widgets" is gone
    And every write to "widgets", "daemonsets" and "jobs" was made as the ServiceAccount "widgets-installer"
