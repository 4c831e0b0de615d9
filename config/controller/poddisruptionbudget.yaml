apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: revisor
  namespace: revisor-system
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: revisor
