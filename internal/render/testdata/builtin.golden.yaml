---
apiVersion: v1
kind: Namespace
metadata:
  name: ops
spec: {}
---
apiVersion: v1
imagePullSecrets:
- name: registry
kind: ServiceAccount
metadata:
  name: gears
  namespace: ops
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gears.v1.0.0-gears-13i07jtnqc8a01r9uzc1ya411lwzzia6fbaav5vsphed
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gears.v1.0.0-gears-13i07jtnqc8a01r9uzc1ya411lwzzia6fbaav5vsphed
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gears.v1.0.0-gears-13i07jtnqc8a01r9uzc1ya411lwzzia6fbaav5vsphed
subjects:
- kind: ServiceAccount
  name: gears
  namespace: ops
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gears.v1.0.0-defau-188gjvkrngh4pgu31cpjqwcb39eunt3gjpabwpel2v23
rules:
- apiGroups:
  - example.com
  resources:
  - gears
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gears.v1.0.0-defau-188gjvkrngh4pgu31cpjqwcb39eunt3gjpabwpel2v23
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gears.v1.0.0-defau-188gjvkrngh4pgu31cpjqwcb39eunt3gjpabwpel2v23
subjects:
- kind: ServiceAccount
  name: default
  namespace: ops
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    olm.operatorframework.io/inject-ca-from: ops/gears-manager-service-cert
  name: gears.example.com
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: gears-manager-service
          namespace: ops
          path: /
          port: 443
      conversionReviewVersions:
      - v1
  group: example.com
  names:
    kind: Gear
    plural: gears
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
    served: true
    storage: true
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: gears
  namespace: ops
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gears
value: 10
---
apiVersion: v1
kind: Service
metadata:
  name: gears-manager-service
  namespace: ops
spec:
  ports:
  - name: "80"
    port: 80
    targetPort: 80
  - name: "443"
    port: 443
    targetPort: 9443
  selector:
    app: gears
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    olm.operatorframework.io/serving-cert-for: gears-manager-service
  name: gears-manager-service-cert
  namespace: ops
type: Opaque
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app: gears
  name: gears.manager
  namespace: ops
spec:
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app: gears
  strategy: {}
  template:
    metadata:
      annotations:
        capabilities: Basic Install
        olm.operatorNamespace: ops
        olm.targetNamespaces: ""
        tier: from-template
      labels:
        app: gears
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference: {}
            weight: 1
      containers:
      - env:
        - name: A
          value: "1"
        - name: B
          value: "2"
        image: example.com/gears:1
        name: manager
        resources:
          requests:
            cpu: 100m
        volumeMounts:
        - mountPath: /data
          name: data
        - mountPath: /tmp/k8s-webhook-server/serving-certs
          name: webhook-cert
        - mountPath: /apiserver.local.config/certificates
          name: apiservice-cert
      initContainers:
      - image: example.com/setup:1
        name: setup
        resources: {}
        volumeMounts:
        - mountPath: /cert
          name: webhook-cert
      nodeSelector:
        disk: ssd
      serviceAccountName: gears
      tolerations:
      - key: a
        operator: Exists
      volumes:
      - emptyDir: {}
        name: data
      - name: webhook-cert
        secret:
          items:
          - key: tls.crt
            path: tls.crt
          - key: tls.key
            path: tls.key
          secretName: gears-manager-service-cert
      - name: apiservice-cert
        secret:
          items:
          - key: tls.crt
            path: apiserver.crt
          - key: tls.key
            path: apiserver.key
          secretName: gears-manager-service-cert
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    olm.operatorframework.io/inject-ca-from: ops/gears-manager-service-cert
  name: vgear.example.com
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: gears-manager-service
      namespace: ops
      path: /validate
      port: 443
  name: vgear.example.com
  rules:
  - apiGroups:
    - example.com
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - gears
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations:
    olm.operatorframework.io/inject-ca-from: ops/gears-manager-service-cert
  name: mgear.example.com
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: gears-manager-service
      namespace: ops
      port: 80
  name: mgear.example.com
  reinvocationPolicy: IfNeeded
  sideEffects: None
