# Every operator gets this proxy, and so do Revisor's own pulls.
apiVersion: olm.operatorframework.io/v1
kind: ClusterProxy
metadata:
  name: cluster
spec:
  httpProxy: http://proxy.example.com:3128
  httpsProxy: http://proxy.example.com:3128
  noProxy: .corp.example
