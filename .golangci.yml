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
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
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
          files: ["${base-path}/api/**", "${base-path}/fingerprint/**", "!$test"]
          deny:
            - pkg: github.com/revisor-k8s/revisor
              desc: api and fingerprint import nothing of ours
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
          files: ["${base-path}/fingerprint/**", "${base-path}/revision/**", "${base-path}/internal/render/**", "!$test"]
          deny:
            - pkg: sigs.k8s.io/controller-runtime
              desc: this package is pure and talks to no cluster
            - pkg: k8s.io/client-go/rest
              desc: this package is pure and talks to no cluster
        public:
          list-mode: lax
          files: ["${base-path}/applier/**"]
          deny:
            - pkg: github.com/revisor-k8s/revisor/internal
              desc: public packages never import the top-level internal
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
