# The component that `revisor manifests --delegation` adds. See docs/delegation.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - extensions.yaml
  - extensions-binding.yaml
  - approvals.yaml
  - approvals-binding.yaml
  - reserved.yaml
  - reserved-binding.yaml
patches:
  - target: {kind: Deployment, name: revisor}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --delegation}
