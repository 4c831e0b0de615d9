apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# `revisor plan --prune -l repository=operators` finds by this label what a pull request deletes.
labels:
  - pairs: {repository: operators}
resources:
  - cluster/catalog.yaml
  - cluster/proxy.yaml
  - cluster/policy.yaml
  - operators/widgets.yaml
  - operators/gadgets.yaml
