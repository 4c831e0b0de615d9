@secrets
Feature: Secrets stay out of what others can read

  Scenario: No command, revision, status, Event or log shows a config's secrets
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: shipped}}
      """
    And the controller is running
    And the file "1.yaml":
      """
      apiVersion: olm.operatorframework.io/v1
      kind: ClusterExtension
      metadata: {name: widgets}
      spec:
        namespace: operators
        source: {sourceType: Image, image: {ref: "${REGISTRY}/widgets:1.0.0"}}
        config:
          configType: Inline
          inline:
            deploymentConfig:
              env: [{name: DB_PASSWORD_PROD, value: hunter1-a}, {name: SECRET_NAME, value: name-of-1}]
            patches:
              - {target: {kind: Secret}, patch: "stringData: {b: hunter1-b}"}
              - target: {kind: Deployment}
                patch: |
                  - {op: add, path: /spec/template/spec/containers/0/args, value: [--token=hunter1-c]}
                  - {op: replace, path: /spec/template/spec/containers/0/image, value: "me:hunter1-d@example.com/widgets:1"}
      """
    And I run `kubectl apply -f 1.yaml; sed 's/hunter1/hunter2/; s/name-of-1/name-of-2/' 1.yaml > 2.yaml`
    And "widgets" runs version "1.0.0"
    When I try `for o in --full --summary -ojson -oyaml; do revisor plan -f 2.yaml $o; done`
    Then the output contains "env[DB_PASSWORD_PROD].value: *** (the hidden part changes)", "--token=***" and "name-of-1 → name-of-2"
    And the output lacks "hunter" or "aHVudGVy"
    When I run `kubectl apply -f 2.yaml`
    Then `kubectl -n operators get deployment widgets-operator -o yaml` shows "--token=hunter2-c"
    When I run `for c in list "status widgets" "history widgets" "diff widgets 1 2" "rollback widgets --to 1 --dry-run"; do for o in "" -ojson -oyaml; do revisor $c $o || test $c != list; done; done; revisor images widgets; kubectl get revisions,events -A -o yaml; kubectl get clusterextensions -o jsonpath={..status}; cat controller-*/log`
    Then the output contains "me:***@example.com/widgets:1 (the hidden part changes)" and "last-applied-configuration"
    And the output lacks "hunter" or "aHVudGVy"

  Scenario: An error that quotes a manifest shows none of its secrets
    Given the bundle "widgets:1.0.0"
    And I apply:
      """
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: quote}
      spec:
        matchConstraints:
          resourceRules: [{apiGroups: [olm.operatorframework.io], apiVersions: [v1], operations: [CREATE], resources: [clusterextensions]}]
        validations: [{expression: "false", messageExpression: "'refused ' + string(dyn(object).spec.config.inline.deploymentConfig.env[0].value)"}]
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: quote}
      spec: {policyName: quote, validationActions: [Deny]}
      """
    And the file "config.yaml":
      """
      deploymentConfig: {env: [{name: API_TOKEN, value: hunter2}]}
      """
    And `revisor install ${REGISTRY}/widgets:1.0.0 --config config.yaml --dry-run > whole.yaml` shows "does not mask the secrets"
    And `kubectl create --dry-run=server -f whole.yaml || true` shows "refused hunter2"
    When I try `revisor install ${REGISTRY}/widgets:1.0.0 --config config.yaml`
    Then it fails with "refused ***"
    When I try `echo 'data: {a: hunter2}' > kindless.yaml; echo 'password: *hunter2' > anchor.yaml; revisor plan -f whole.yaml -f kindless.yaml -f anchor.yaml`
    Then the output contains "refused ***", "'Kind' is missing" and "unknown anchor"
    And the output lacks "hunter2"

  Scenario: A login in a ClusterProxy's URL is refused, and one that was stored keeps working
    Given the forward proxy CORP
    And the forward proxy CORP requires the login "ops:hunter2"
    And the bundle "widgets:1.0.0"
    And a ClusterProxy was stored with the httpProxy "http://ops:hunter2@${CORP_ADDRESS}", when that was allowed
    When I try `kubectl patch clusterproxy cluster --type merge -p '{"spec":{"httpsProxy":"http://ops:hunter3@${CORP_ADDRESS}"}}'`
    Then it fails with "spec.httpsProxy" and "credentialsSecretRef"
    And the output lacks "hunter"
    When I run `kubectl patch clusterproxy cluster --type merge -p '{"spec":{"noProxy":"example.com"}}'`
    And the controller is running
    And "widgets:1.0.0" is installed
    Then every container of "widgets" has:
      | HTTP_PROXY | http://ops:hunter2@${CORP_ADDRESS} |
    And `kubectl get clusterproxy cluster -o jsonpath={.status.warnings}` shows "spec.httpProxy holds a login" and "credentialsSecretRef"
    When the proxy login in the Secret "login" is "ops:hunter2"
    And I run `kubectl patch clusterproxy cluster --type merge -p '{"spec":{"httpProxy":"${CORP}","credentialsSecretRef":{"name":"login"}}}'`
    Then `kubectl get clusterproxy cluster -o jsonpath='{.status.observedGeneration}:{.status.warnings}.'` shows "3:."
    And "widgets" still has 1 revision

  Scenario: The viewer reads the catalogs' ConfigMaps, and no other
    Given the bundles "widgets:1.0.0" and "widgets:2.0.0"
    And the controller is running
    And the catalog "main":
      | bundle        |
      | widgets:1.0.0 |
    And I run `kubectl -n operators create configmap team; kubectl -n revisor-system create configmap other`
    And the viewer "ci"
    When the catalog "main" comes to offer:
      | bundle        | replaces |
      | widgets:1.0.0 |          |
      | widgets:2.0.0 | 1.0.0    |
    Then `KUBECONFIG=ci revisor search widgets || true` shows "2.0.0"
    When I run `kubectl delete clustercatalog main`
    Then `kubectl get clusterrole revisor-viewer -o jsonpath='{.rules[?(@.resources[0]=="configmaps")].resourceNames[*]}'` prints "revisor-settings"
    And "ci" is refused each of these:
      | command                                       | because   |
      | kubectl -n operators get configmap team       | Forbidden |
      | kubectl -n revisor-system get configmap other | Forbidden |

  Scenario: A bundle's text starts no line of its own
    Given the bundle "widgets:1.0.0" with these manifests:
      """
      {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {a: "b\u202ec", d: "e\n::error::f"}, "g\n::error::h": 1}
      """
    When I run `revisor render ${REGISTRY}/widgets:1.0.0 > all 2>&1; grep -e 'a: "b' -e ::error all; ! grep -P '^\s*::|\xe2\x80\xae' all`
    Then the output contains 'a: "b\u202ec"' and 'd: "e\n::error::f"'
