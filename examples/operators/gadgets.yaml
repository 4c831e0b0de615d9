# An operator from a chart. It needs widgets, and changes only when this file does.
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata:
  name: gadgets
  labels:
    olm.operatorframework.io/wave: "1"
spec:
  namespace: gadgets
  install: {createNamespace: true}
  dependsOn:
    - {name: widgets, version: 1.x}
  source:
    sourceType: Chart
    chart: {repository: oci://registry.example.com, name: gadgets, version: 1.0.0}
  config:
    configType: Inline
    inline:
      values:
        replicas: 2
