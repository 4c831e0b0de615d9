apiVersion: v1
kind: Namespace
metadata:
  name: revisor-system
  labels:
    app.kubernetes.io/part-of: revisor
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  # The namespace holds the content of the revisions.
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
