apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
runtimeRequestTimeout: 10m
# A changed Secret reaches a pod at its next sync.
syncFrequency: 30s
# Nothing but the tests' own network namespace can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
