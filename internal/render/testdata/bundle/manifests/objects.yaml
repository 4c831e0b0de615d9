apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gears.example.com
  creationTimestamp: null
  annotations:
    cert-manager.io/inject-ca-from: elsewhere/serving-cert
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gear, plural: gears}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object}
status:
  storedVersions: []
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gears
  namespace: elsewhere
  resourceVersion: "7"
imagePullSecrets:
  - name: registry
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: gears
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gears
  namespace: elsewhere
value: 10
