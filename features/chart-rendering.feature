@charts @chart-rendering
Feature: Rendering a chart
  Templates run with bounded time and memory, and with the extension's rights. A preview tells what they do to values.

  Scenario: render takes a folder, an archive or a chart in a repository, with values
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/hooks.yaml --
      {apiVersion: v1, kind: ConfigMap, metadata: {name: before, annotations: {helm.sh/hook: pre-install}}}
      ---
      {apiVersion: v1, kind: ConfigMap, metadata: {name: smoke, annotations: {helm.sh/hook: test}}}
      """
    And the file "values.yaml":
      """
      {color: red, replicas: 2, password: chosen}
      """
    When I run `tar czf widgets.tgz widgets-1.0.0; for from in widgets-1.0.0 widgets.tgz ${REGISTRY}/widgets:1.0.0 oci://${REGISTRY}/widgets; do revisor render $from -n ops -f values.yaml --set replicas=3 > ${from##*/}.out; done`
    Then I run `cmp widgets-1.0.0.out widgets.tgz.out && cmp widgets.tgz.out widgets:1.0.0.out && cmp widgets.tgz.out widgets.out && cat widgets.out`
    And the output contains "color: red", "replicas: 3", "namespace: ops", "kind: CustomResourceDefinition" and "name: before"
    And the output lacks "smoke"
    And `revisor render widgets --repo oci://${REGISTRY} --version 1.x --release-name mine` shows "name: mine-operator"

  Scenario: A value that the new chart ignores holds the upgrade, and previews mark what is generated
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/strict.yaml --
      {apiVersion: v1, kind: ConfigMap, metadata: {name: strict}, data: {strict: "{{ .Values.strict | default false }}"}}
      """
    And the chart "widgets:1.1.0"
    And the controller is running
    And "widgets:1.0.0" is installed with:
      """
      rollout: {approval: IfRisky}
      config: {configType: Inline, inline: {values: {color: red, strict: true}}}
      """
    And the viewer "ci"
    When I run `kubectl get clusterextension widgets -o yaml | sed s/widgets:1.0.0/widgets:1.1.0/ > next.yaml; revisor plan -f next.yaml > plan.txt; KUBECONFIG=ci revisor plan -f next.yaml > viewer.txt; true`
    And I upgrade "widgets" to "1.1.0"
    Then "widgets" reports Progressing False/AwaitingApproval with "ignores values that the old one used: strict;"
    And the ClusterExtension "widgets" has {.status.risks[*].kind} = "IgnoredValue"
    When I run `revisor diff widgets > diff.txt; cat *.txt`
    Then the output contains "data.password: (generated anew at each render)" and "What is applied may differ"
    And `grep -l 'old one used: strict;' *.txt | xargs grep -l 'replaces .* Secret operators/widgets-password (data.password)' | xargs` prints "diff.txt plan.txt viewer.txt"

  Scenario: A lookup has the account's rights, and a template that grows without end leaves what runs
    Given the chart "widgets:1.0.0" with these files:
      """
      -- templates/found.yaml --
      {{ $all := lookup "v1" "ConfigMap" "operators" "" }}
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: found}
      data:
        found: {{ (lookup "v1" "ConfigMap" "operators" "given").data.size }},{{ len (lookup "v1" "ConfigMap" "operators" "none") }},{{ len (lookup "none.io/v1" "None" "" "") }},{{ not (empty $all.items) }},{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}
      """
    And the chart "widgets:2.0.0" with these files:
      """
      -- templates/grow.yaml --
      {{ $s := "x" }}{{ range 30 }}{{ $s = print $s $s }}{{ end }}
      """
    And the controller is running
    And I run `kubectl -n operators create configmap given --from-literal size=large; kubectl -n operators create serviceaccount installer`
    When I install "widgets:1.0.0" with:
      """
      serviceAccount: {name: installer}
      """
    Then `revisor status widgets` shows "grant the ServiceAccount operators/installer the verb list"
    When I run `kubectl create clusterrolebinding installer --clusterrole cluster-admin --serviceaccount operators:installer`
    Then "widgets" runs version "1.0.0"
    And the ConfigMap "found" has {.data.found} = "large,0,0,true,true"
    When I upgrade "widgets" to "2.0.0"
    Then "widgets" reports Stalled True with "templates/grow.yaml takes more than 160 MiB of memory"
    And "widgets" still runs version "1.0.0"
