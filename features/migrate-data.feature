@migrate @migrate-data
Feature: A move from OLMv0 loses nothing, and shows no secret

  Background:
    Given OLMv0 is running
    And the controller is running
    And the catalog image "community":
      | bundle        |
      | widgets:1.0.0 |
      | gadgets:1.0.0 |

  @slow
  Scenario: Edits become patches, and stored values stay, whichever way they were written
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: ConfigMap, metadata: {name: tuning}, data: {level: info, extra: "on", same: x}}
      ---
      {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: "", password: changeme, old: x}}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: metrics}, spec: {selector: {a: b}, ports: [{name: web, port: 80}]}}
      """
    And OLMv0 has installed "widgets:1.0.0"
    And the file "edit.sh":
      """
      set -e
      k() { kubectl -n operators "$@"; }
      KUBE_EDITOR="sed -i s/info/debug/" k edit configmap tuning
      k patch configmap tuning --type=json -p '[{"op":"remove","path":"/data/extra"}]'
      k create configmap tuning --from-literal=added=mine --dry-run=client -o yaml | k apply -f -
      k patch secret login -p '{"stringData":{"password":"hunter2"},"data":{"old":null}}'
      k get secret login -o yaml | sed 's/token: ""/token: aHVudGVyMw==/' | k replace -f -
      k apply --server-side -f - <<< '{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"widgets-operator",
        "labels":{"team":"a"},"annotations":{"example.com/role":"admin"}},"imagePullSecrets":[{"name":"mirror"}]}'
      k get service metrics -o yaml | sed 's/port: 80/port: 81/; s/sessionAffinity: None/sessionAffinity: ClientIP/' | k replace -f -
      """
    And the file "show.sh":
      """
      kubectl -n operators get configmap/tuning secret/login serviceaccount/widgets-operator service/metrics -o \
        jsonpath='{range .items[*]}{.data}{.imagePullSecrets}{.spec}{.metadata.labels.team}{..example\.com/role}{"\n"}{end}'
      """
    And I run `bash edit.sh && bash show.sh > before`
    When I run `revisor migrate widgets --dry-run && revisor migrate widgets --dry-run -o yaml`
    Then the output contains "tuning was edited in data.extra, data.level", "level: debug", "login keeps what others wrote: data.password, data.token" and "0 added, 3 changed, 3 removed"
    And the output lacks "hunter", "aHVudGVy", "~ ConfigMap", "~ Secret" or "~ Service"
    When I run `revisor migrate widgets && bash show.sh | diff before -`
    And I run `revisor migrate widgets --undo && bash show.sh | diff before -`
    And I run `revisor migrate widgets && bash show.sh | diff before -`
    And I run `kubectl get clusterextension widgets -o json | sed 's/level: debug/level: warn/' | kubectl replace -f -`
    Then the ConfigMap "tuning" has {.data.level} {.data.added} = "warn mine"

  @exhaustive
  Scenario: An edited webhook comes along, and an edited schema blocks
    Given the bundle "widgets:1.0.0" with admission webhooks that nobody calls
    And OLMv0 has installed "widgets:1.0.0"
    And I run `kubectl get validatingwebhookconfigurations -l olm.owner -o yaml | sed 's/timeoutSeconds: .*/timeoutSeconds: 7/' | kubectl replace -f -`
    And I run `kubectl patch crd widgets.example.com --type=json -p '[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/mine","value":{"type":"string"}}]'`
    When I try `revisor migrate widgets`
    Then it fails with "widgets.example.com was edited in spec.versions" and "put back the bundle's"
    When I run `kubectl patch crd widgets.example.com --type=json -p '[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/mine"}]'`
    And I run `revisor migrate widgets`
    Then `kubectl get validatingwebhookconfigurations -o jsonpath={.items[*].webhooks[*].timeoutSeconds}` prints "7"

  @slow
  Scenario: Nothing is deleted by cascade, and an operator that owns another stays with OLMv0
    Given the bundles "widgets:1.0.0" and "gadgets:1.0.0"
    And OLMv0 has installed "widgets:1.0.0"
    And OLMv0 has installed "gadgets:1.0.0"
    And the file "own.sh":
      """
      # Makes the first object that the other arguments select the owner of $1.
      owner=$(kubectl -n operators get "${@:2}" -o jsonpath='{range .items[0]}"apiVersion":"{.apiVersion}","kind":"{.kind}","name":"{.metadata.name}","uid":"{.metadata.uid}"{end}')
      kubectl -n operators patch "$1" --type=merge -p "{\"metadata\":{\"ownerReferences\":[{$owner}]}}"
      """
    And I run `bash own.sh subscription/gadgets subscriptions --field-selector metadata.name=widgets`
    When I try `revisor migrate widgets`
    Then it fails with "its Subscription owns the Subscription gadgets" and "remove that owner reference"
    When I run `kubectl -n operators patch subscription gadgets --type=merge -p '{"metadata":{"ownerReferences":null}}'`
    And I run `kubectl create priorityclass plugin && bash own.sh priorityclass/plugin clusterrolebindings -l olm.owner=widgets.v1.0.0 && kubectl create quota mine -n operators && bash own.sh quota/mine subscriptions --field-selector metadata.name=widgets`
    And I run `revisor migrate widgets`
    Then the output contains "stays without that owner" and "PriorityClass plugin"
    When I run `kubectl create priorityclass later && bash own.sh priorityclass/later clusterrolebindings -l olm.operatorframework.io/owner-name=widgets && kubectl -n operators create configmap mine && bash own.sh configmap/mine clusterextensions`
    And I run `revisor migrate widgets --undo`
    Then `kubectl -n operators get priorityclass/plugin priorityclass/later quota/mine configmap/mine -o jsonpath='{range .items[*]}{.metadata.name}:{.metadata.ownerReferences[*].kind} {end}'` prints "plugin:ClusterRoleBinding later: mine: mine:"

  @slow
  Scenario: Secret variables move to a Secret, and an undo keeps a value that is newer
    Given the bundle "widgets:1.0.0"
    And OLMv0 has installed "widgets:1.0.0" with:
      """
      config: {env: [{name: API_TOKEN, value: hunter2}, {name: HTTPS_PROXY, value: "http://me:hunter3@proxy:3128"}, {name: LEVEL, value: debug}]}
      """
    When I run `revisor migrate widgets --dry-run --full && revisor migrate widgets --dry-run -o yaml | tee git.yaml && revisor migrate widgets && kubectl apply -f git.yaml && revisor migrate widgets --dry-run -o json && kubectl get clusterextensions,revisions -o yaml`
    Then the output contains "takes API_TOKEN, HTTPS_PROXY from Secret operators/widgets-env" and "value: debug"
    And the output lacks "hunter" or "aHVudGVy"
    And `kubectl -n operators set env deployment/widgets-operator --list --resolve` shows "API_TOKEN=hunter2" and "https_proxy=http://me:hunter3@proxy:3128"
    When I run `revisor migrate widgets --undo`
    Then the Subscription "widgets" has {.spec.config.env[0].value} = "hunter2"
    And the Secret "widgets-env" is gone
    When I run `revisor migrate widgets && kubectl -n operators patch secret widgets-env -p '{"stringData":{"API_TOKEN":"rotated"}}' && revisor migrate widgets --undo`
    Then the output contains "kept Secret operators/widgets-env"
    And `kubectl -n operators set env deployment/widgets-operator --list --resolve` shows "API_TOKEN=rotated" and "HTTPS_PROXY=http://me:hunter3@proxy:3128"
