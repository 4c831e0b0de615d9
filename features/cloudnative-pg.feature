@node
Feature: Another project's operator really runs
  The bundles are cloudnative-pg's own, and the manager is built from its Go module. The patches give it that image,
  and the time that an emulated CPU needs: to start, to renew its lease, and for kube-proxy to drop a pod that ends.

  Scenario: cloudnative-pg watches another namespace, leads, and answers through an upgrade and a proxy change
    Given cloudnative-pg's bundles "1.30.0-rc1" and "1.30.0", with its manager at MANAGER
    And the forward proxy CORP
    And pods reach "${CORP_ADDRESS}" at PROXY
    And the controller is running
    When "cloudnative-pg:1.30.0-rc1" is installed with:
      """
      config:
        configType: Inline
        inline:
          watchNamespace: default
          patches:
            - target: {kind: Deployment}
              patch: |
                - {op: replace, path: /spec/template/spec/containers/0/image, value: "${MANAGER}"}
                - {op: add, path: /spec/template/spec/containers/0/args/-, value: --leader-lease-duration=90}
                - {op: add, path: /spec/template/spec/containers/0/args/-, value: --leader-renew-deadline=60}
                - {op: add, path: /spec/template/spec/containers/0/startupProbe/failureThreshold, value: 60}
                - {op: add, path: /spec/template/spec/containers/0/startupProbe/timeoutSeconds, value: 30}
                - {op: add, path: /spec/template/spec/containers/0/livenessProbe/timeoutSeconds, value: 30}
                - {op: add, path: /spec/template/spec/containers/0/readinessProbe/timeoutSeconds, value: 30}
                - {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 25}}}}
                - {op: add, path: /spec/template/spec/terminationGracePeriodSeconds, value: 60}
      """
    Then the pod of cloudnative-pg leads, and reconciles in "default"
    When a client keeps calling cloudnative-pg's webhooks in "default"
    And I upgrade "cloudnative-pg" to "1.30.0"
    Then "cloudnative-pg" runs version "1.30.0"
    When the ClusterProxy is:
      """
      httpsProxy: http://${PROXY}
      """
    Then `kubectl -n operators get deployments -o jsonpath='{..env[?(@.name=="HTTPS_PROXY")].value}'` prints "http://${PROXY}"
    And the pod of cloudnative-pg leads, and reconciles in "default"
    And cloudnative-pg has answered every call
    When I run `revisor uninstall cloudnative-pg --crds Delete`
    Then `kubectl get clusterextensions,crds,pods,services,roles,validatingwebhookconfigurations,mutatingwebhookconfigurations -A -o name` does not show "cnpg" or "cloudnative-pg"
