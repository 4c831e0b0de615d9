# Lets the Prometheus Operator scrape Revisor. Change the subject to your Prometheus's ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: revisor-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: revisor-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: revisor-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: monitoring}
---
apiVersion: v1
kind: Service
metadata:
  name: revisor-metrics
  namespace: revisor-system
  labels: {app.kubernetes.io/name: revisor}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: revisor}
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: revisor
  namespace: revisor-system
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: revisor}
  endpoints:
    - port: metrics
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # The certificate is self-signed. With --metrics-cert-dir, give its CA and serverName instead.
      tlsConfig: {insecureSkipVerify: true}
