# What kwok does in place of a kubelet. No container runs.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-joins
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: .status.allocatable.pods, operator: DoesNotExist}
  next:
    statusTemplate: |
      capacity: {cpu: "10000", memory: 100Ti, ephemeral-storage: 100Ti, pods: "10000"}
      allocatable: {cpu: "10000", memory: 100Ti, ephemeral-storage: 100Ti, pods: "10000"}
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastTransitionTime: {{ Now | Quote }}}
---
# A pod is ready at once, unless the name of one of its images holds "unpullable",
# or a container has the value of its variable CRASHES_BEHIND as its HTTP_PROXY.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-starts
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.startTime, operator: DoesNotExist}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      {{ $ready := "True" }}
      startTime: {{ $now }}
      containerStatuses:
      {{ range .spec.containers }}
        {{ $fatal := "none" }}
        {{ $proxy := "" }}
        {{ range .env }}
          {{ if eq .name "CRASHES_BEHIND" }}{{ $fatal = .value }}{{ else if and (eq .name "HTTP_PROXY") .value }}{{ $proxy = .value }}{{ end }}
        {{ end }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          restartCount: 0
        {{ if contains "unpullable" .image }}
          {{ $ready = "False" }}
          ready: false
          state: {waiting: {reason: ImagePullBackOff, message: {{ printf "Back-off pulling image %q" .image | Quote }}}}
        {{ else if eq $fatal $proxy }}
          {{ $ready = "False" }}
          ready: false
          state: {waiting: {reason: CrashLoopBackOff}}
        {{ else }}
          ready: true
          state: {running: {startedAt: {{ $now }}}}
        {{ end }}
      {{ end }}
      phase: {{ if eq $ready "True" }}Running{{ else }}Pending{{ end }}
      conditions:
        - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
        - {type: ContainersReady, status: "{{ $ready }}", lastTransitionTime: {{ $now }}}
        - {type: Ready, status: "{{ $ready }}", lastTransitionTime: {{ $now }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-ends
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  next:
    delete: true
