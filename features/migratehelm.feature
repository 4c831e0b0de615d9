@migrate-helm
Feature: Moving from Helm
  A release is taken over as it runs, and given back. The real Helm installs it.

  Background:
    Given the charts "widgets:1.0.0" and "widgets:2.0.0" with these files:
      """
      -- templates/hook.yaml --
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: {{ .Release.Name }}-hook
        annotations: {helm.sh/hook: "post-install,pre-upgrade,pre-delete"}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: hook, image: {{ .Values.image | quote }}, args: [{{ .Values.task | default "run" }}]}]
      -- templates/extra.yaml --
      apiVersion: v1
      kind: Secret
      metadata:
        name: {{ .Release.Name }}-extra
        {{- if eq .Chart.Version "1.0.0" }}
        labels: {era: first}
        {{- end }}
      stringData:
        login: {{ .Values.login | default "nobody" | quote }}
        seed: {{ .Values.seed | default "none" | sha256sum | quote }}
        {{- if eq .Chart.Version "1.0.0" }}
        era: first
        {{- end }}
      """
    And the controller is running
    And Helm is at hand

  @slow
  Scenario: A release moves with its secrets and no hook, is out of Helm's reach, and goes back as it was
    Given I run `${HELM} install widgets widgets-1.0.0 --set replicas=2,login=hunter2-hunter2,seed=hunter2-hashed,task=hunter2-hook --wait`
    And I run `kubectl -n operators set env deployment/widgets-operator MODE=safe && kubectl -n operators rollout status deployment/widgets-operator`
    And I note {.data.password} of the Secret "widgets-password" as PASSWORD
    And I note {.metadata.uid} of the Job "widgets-hook" as HOOK
    And I run `kubectl -n operators get replicasets -o name > before`
    And `${MIGRATE} --dry-run -o yaml` does not show "hunter2"
    When I run `${MIGRATE}`
    Then the output contains "stay out of the extension: login, seed, task" and "env[MODE]"
    And `kubectl get clusterextensions,clusterextensionrevisions,events,configmaps -A -o yaml` does not show "hunter2"
    And `kubectl get clusterextension widgets -o jsonpath={.spec.config.inline.values}` shows "replicas"
    And I run `! ${HELM} uninstall widgets && ! ${HELM} upgrade --install widgets widgets-2.0.0`
    When I run `${MIGRATE} --undo`
    Then I run `kubectl -n operators get replicasets -o name | diff - before && test -z "$(kubectl -n revisor-system get secrets -o name)"`
    And the Secret "widgets-password" has {.data.password} = "${PASSWORD}"
    And the Job "widgets-hook" has {.metadata.uid} = "${HOOK}"
    And `${HELM} upgrade widgets widgets-2.0.0 >/dev/null && kubectl -n operators get secret widgets-extra -o jsonpath={.metadata.labels.era}{.data.login}` prints "aHVudGVyMi1odW50ZXIy"

  Scenario Outline: An upgrade after the move drops what the chart drops, and an uninstall leaves no release
    Given I run `HELM_DRIVER=<driver> ${HELM} install widgets widgets-1.0.0 --server-side=<server-side>`
    And I note {.metadata.uid} of the Job "widgets-hook" as HOOK
    And I run `${MIGRATE}`
    And the Job "widgets-hook" has {.metadata.uid} = "${HOOK}"
    When I run `revisor upgrade widgets --version 2.0.0`
    Then `kubectl -n operators get secret widgets-extra -o yaml` does not show "era:" and "meta.helm.sh"
    And `kubectl -n operators get jobs -o jsonpath={..uid}` does not show "${HOOK}"
    When I run `revisor uninstall widgets --yes`
    Then `kubectl get secrets,configmaps -A -o name` does not show "widgets"

    Examples:
      | driver | server-side |
      | secret | true        |

    @exhaustive
    Examples:
      | driver    | server-side |
      | configmap | false       |

  @slow
  Scenario: A post-renderer's change outlasts an upgrade, and Helm gets back what runs then
    Given the file "plugins/team/plugin.yaml":
      """
      apiVersion: v1
      type: postrenderer/v1
      name: team
      version: 1.0.0
      runtime: subprocess
      runtimeConfig:
        platformCommand:
          - {command: sed, args: ["s/^  color:.*/&\\n  team: core/"]}
      """
    And I run `HELM_DRIVER=configmap ${HELM} install widgets widgets-1.0.0 --server-side=false --post-renderer team --set password=hunter2-hunter2`
    And I run `${MIGRATE} && revisor upgrade widgets --version 2.0.0`
    And the ConfigMap "widgets-settings" has {.data.team} = "core"
    And I note the pods of "widgets"
    When I run `${MIGRATE} --undo`
    Then the noted pods of "widgets" still run
    And `HELM_DRIVER=configmap ${HELM} history widgets` shows these lines:
      """
      1 ... superseded widgets-1.0.0 ...
      2 ... deployed widgets-2.0.0 Given back by Revisor
      """
    And `HELM_DRIVER=configmap ${HELM} get values widgets` shows "password: hunter2-hunter2"
    And I run `HELM_DRIVER=configmap ${HELM} upgrade widgets widgets-2.0.0 && HELM_DRIVER=configmap ${HELM} uninstall widgets`
    And the Deployment "widgets-operator" is gone
    And `kubectl get crds` shows "widgets"

  @slow
  Scenario: What stands in the way and what would change are said before any write, and the cures work
    Given the chart "widgets:0.9.0" with these files:
      """
      -- crds/widgets.yaml --
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: things.example.org}
      spec:
        group: example.org
        names: {kind: Thing, plural: things}
        scope: Namespaced
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      """
    And I run `cp -r widgets-0.9.0 old && sed -i 's/0.9.0/0.8.0/' old/Chart.yaml && sed -i 's/{type: object}/{type: object, description: old}/' old/crds/* && sed -i s/blue/green/ old/values.yaml`
    And I run `${HELM} install widgets old && ${HELM} upgrade widgets widgets-0.9.0 --reuse-values && ! ${HELM} upgrade widgets widgets-0.9.0 --set replicas=-1`
    And the controller restarts with "HTTPS_PROXY=http://proxy.example.com:3128"
    When I try `${MIGRATE}`
    Then it fails with "NotSettled" and "helm rollback widgets 2 -n operators"
    When I run `${HELM} rollback widgets 2 && kubectl -n operators label deployment widgets-operator helm.toolkit.fluxcd.io/name=widgets helm.toolkit.fluxcd.io/namespace=flux`
    And I try `${MIGRATE}`
    Then it fails with "Flux has installed it" and "nothing of it was changed"
    And `kubectl get clusterextensions,secrets -n revisor-system -o name` prints ""
    When I run `${MIGRATE} --accept ReleaseMayBeManaged`
    Then the output has these lines:
      """
      restart: Deployment operators/widgets-operator replaces its pods...
      note: it runs with other defaults than its chart has...
      note: Helm does not upgrade crds/...
      Moving operators/widgets at 0.9.0
      """
    And `kubectl get crd things.example.org -o yaml` does not show "description: old"
    And `kubectl -n operators get secret widgets-values -o jsonpath={.data.*} | base64 -d` shows "color: green"

  @exhaustive
  Scenario: A move and its undo go on where they were killed
    Given I run `${HELM} install widgets widgets-1.0.0 --set password=hunter2-hunter2 && ${HELM} upgrade widgets widgets-1.0.0 --wait`
    And I run `kubectl -n operators get pods -o name > before`
    When I repeat `${MIGRATE}`, killed after each write
    Then "widgets" runs version "1.0.0"
    And I run `kubectl -n operators get pods -o name | diff - before`
    When I run `revisor upgrade widgets --version 2.0.0`
    And I repeat `${MIGRATE} --undo`, killed after each write
    Then `${HELM} list` shows "widgets-2.0.0"
    And I run `${HELM} upgrade widgets widgets-1.0.0`

  @exhaustive
  Scenario: A move can be undone wherever it is killed
    Given I run `${HELM} install widgets widgets-1.0.0 --set password=hunter2-hunter2 && ${HELM} upgrade widgets widgets-1.0.0 --wait`
    And I run `kubectl -n operators get pods -o name > before`
    When `${MIGRATE}` can be given back to Helm wherever it is killed
    Then I run `kubectl -n operators get pods -o name | diff - before`
    And I run `${HELM} upgrade widgets widgets-2.0.0`

  @exhaustive
  Scenario: A number from --set makes no patch, and the release's revisions count on
    Given the charts "gadgets:1.0.0" and "gadgets:2.0.0" with these files:
      """
      -- templates/count.yaml --
      {apiVersion: v1, kind: ConfigMap, metadata: {name: count}, data: {at: "{{ .Release.Revision }} {{ .Values.account }}"}}
      """
    And I run `${HELM} install gadgets gadgets-1.0.0 && ${HELM} upgrade gadgets gadgets-1.0.0 --set account=123456789012`
    When I run `revisor migrate --helm gadgets -n operators --repo oci://${REGISTRY} --yes && revisor upgrade gadgets --version 2.0.0`
    Then the ConfigMap "count" has {.data.at} = "3 123456789012"
    And `kubectl get clusterextensions,revisions -o yaml` does not show "123456789012"
