apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: [control-plane, "system:apiserver"]
  - level: Metadata
