# A bundle may ask for any permission, and whoever may grant any permission has them all. See docs/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: revisor
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: revisor
    namespace: revisor-system
