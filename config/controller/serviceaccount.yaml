apiVersion: v1
kind: ServiceAccount
metadata:
  name: revisor
  namespace: revisor-system
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
