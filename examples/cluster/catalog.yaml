apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata:
  name: main
spec:
  source:
    type: Image
    image:
      ref: registry.example.com/main:latest
      pollIntervalMinutes: 60
