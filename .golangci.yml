version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: ^(applier/rollout/guard|test)/|_test\.go$
  settings:
    # Stored data has one guard, and no delete goes around it.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: \.(Delete|DeleteAllOf|DeleteCollection|Evict|EvictV1)$
          # Our own types are listed too, since one that embeds a client has its methods.
          pkg: ^(k8s\.io/client-go|k8s\.io/apiextensions-apiserver|sigs\.k8s\.io/controller-runtime|helm\.sh|github\.com/revisor-k8s)/
          msg: delete through applier/rollout/guard
        - pattern: ^(action\.New(Uninstall|Rollback)|http\.MethodDelete)$
          msg: delete through applier/rollout/guard
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005 wants errors in lower case, but ours begin with the kind of an object.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    # The arrows of docs/architecture.md.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["${base-path}/api/**", "${base-path}/fingerprint/**", "${base-path}/internal/secret/**", "!$test"]
          deny:
            - pkg: github.com/revisor-k8s/revisor
              desc: api, fingerprint and secret import nothing of ours
        revision:
          list-mode: lax
          files: ["${base-path}/revision/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/api
            - github.com/revisor-k8s/revisor/fingerprint
          deny:
            - pkg: github.com/revisor-k8s/revisor
              desc: revision imports only api and fingerprint
        pure:
          list-mode: lax
          files: ["${base-path}/fingerprint/**", "${base-path}/revision/**", "${base-path}/internal/bundle/**", "${base-path}/internal/catalog/**",
            "${base-path}/internal/render/**", "${base-path}/internal/extension/**", "${base-path}/internal/policy/**", "!$test"]
          deny:
            - pkg: sigs.k8s.io/controller-runtime
              desc: this package is pure and talks to no cluster
            - pkg: k8s.io/client-go/rest
              desc: this package is pure and talks to no cluster
        public:
          list-mode: lax
          files: ["${base-path}/applier/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/budget
            - github.com/revisor-k8s/revisor/internal/concurrently
            - github.com/revisor-k8s/revisor/internal/kube
            - github.com/revisor-k8s/revisor/internal/secret
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: of internal, the applier imports only the writer, the budget, concurrently and the rule for secrets
        bottom:
          list-mode: lax
          files: ["${base-path}/internal/kube/**", "${base-path}/internal/proxy/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/kube
            - github.com/revisor-k8s/revisor/internal/secret
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: kube and proxy are at the bottom
        files:
          list-mode: lax
          files: ["${base-path}/internal/bundle/**", "${base-path}/internal/catalog/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/bundle
            - github.com/revisor-k8s/revisor/internal/concurrently
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: bundle and catalog only read files
        render:
          list-mode: lax
          files: ["${base-path}/internal/render/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/bundle
            - github.com/revisor-k8s/revisor/internal/concurrently
            - github.com/revisor-k8s/revisor/internal/proxy
            - github.com/revisor-k8s/revisor/internal/secret
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: render knows only a bundle and the proxy settings
        check:
          list-mode: lax
          files: ["${base-path}/internal/check/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/bundle
            - github.com/revisor-k8s/revisor/internal/check
            - github.com/revisor-k8s/revisor/internal/kube
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: the checks know objects, and not where they came from
        registry:
          list-mode: lax
          files: ["${base-path}/internal/registry/**", "!$test"]
          allow:
            - github.com/revisor-k8s/revisor/internal/registry
            - github.com/revisor-k8s/revisor/internal/budget
            - github.com/revisor-k8s/revisor/internal/bundle
            - github.com/revisor-k8s/revisor/internal/catalog
            - github.com/revisor-k8s/revisor/internal/chart
            - github.com/revisor-k8s/revisor/internal/kube
            - github.com/revisor-k8s/revisor/internal/proxy
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: registry fetches bundles and catalogs, and decides nothing
        reconcilers:
          list-mode: lax
          files: ["!${base-path}/internal/controller/**", "!${base-path}/internal/cli/**", "!${base-path}/test/**", "!$test"]
          # A preview reads the catalogs' indexes, and judges a ClusterProxy, with the controller's own code.
          allow:
            - github.com/revisor-k8s/revisor/internal/controller/catalog/store
            - github.com/revisor-k8s/revisor/internal/controller/proxy
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal/controller
              desc: only the command line starts the reconcilers
        extension:
          list-mode: lax
          files: ["${base-path}/internal/extension/**"]
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal/migrate
              desc: moving in is off the ordinary pass
            - pkg: github.com/revisor-k8s/revisor/internal/helm
              desc: the plan is the same for every applier
        cli:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/**"]
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal/cli
              desc: only main imports the command line
        product:
          list-mode: lax
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - pkg: github.com/revisor-k8s/revisor/test
              desc: only tests import test
        real-cluster:
          list-mode: lax
          files: [$all]
          deny:
            - pkg: sigs.k8s.io/controller-runtime/pkg/client/fake
              desc: test against the real API server, with a feature
            - pkg: k8s.io/client-go/kubernetes/fake
              desc: test against the real API server, with a feature

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/revisor-k8s/revisor]
