# An operator from a catalog. It takes each 1.x by itself, unless that has a risk, and goes back if it fails.
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata:
  name: widgets
spec:
  namespace: widgets
  install: {createNamespace: true}
  source:
    sourceType: Catalog
    catalog: {packageName: widgets, channels: [stable], version: 1.x}
  rollout:
    approval: IfRisky
    onFailure: Rollback
