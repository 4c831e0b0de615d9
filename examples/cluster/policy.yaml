# Upgrades that nobody asked for go on Saturday night, one wave after the other.
apiVersion: olm.operatorframework.io/v1
kind: ClusterRolloutPolicy
metadata:
  name: weekend
spec:
  windows:
    - {schedule: "0 22 * * SAT", duration: 6h, timeZone: Europe/Berlin}
  soak: 1h
  minAge: 72h
