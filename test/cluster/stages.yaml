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
# The pod of a Job, or one that is a hook, succeeds at once instead. If the name of its image holds "hanging", it runs
# for ever. It fails with "failing", and with "online" unless it has an HTTP_PROXY.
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
      {{ $phase := "" }}
      {{ $restarts := eq .spec.restartPolicy "OnFailure" }}
      {{ $ends := false }}
      {{ range .metadata.ownerReferences }}{{ if eq .kind "Job" }}{{ $ends = true }}{{ end }}{{ end }}
      {{ with .metadata.annotations }}{{ if index . "helm.sh/hook" }}{{ $ends = true }}{{ end }}{{ end }}
      {{ if eq .spec.restartPolicy "Always" }}{{ $ends = false }}{{ end }}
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
        {{ $fails := and $ends (or (contains "failing" .image) (and (contains "online" .image) (eq $proxy ""))) }}
          restartCount: {{ if and $fails $restarts }}10{{ else }}0{{ end }}
        {{ if contains "unpullable" .image }}
          {{ $ready = "False" }}{{ $phase = "Pending" }}
          ready: false
          state: {waiting: {reason: ImagePullBackOff, message: {{ printf "Back-off pulling image %q" .image | Quote }}}}
        {{ else if eq $fatal $proxy }}
          {{ $ready = "False" }}
          ready: false
          state: {waiting: {reason: CrashLoopBackOff}}
        {{ else if and $fails $restarts }}
          {{ $ready = "False" }}{{ $phase = "Running" }}
          ready: false
          state: {waiting: {reason: CrashLoopBackOff}}
          lastState: {terminated: {exitCode: 1, reason: Error, message: the task could not be done}}
        {{ else if $fails }}
          {{ $ready = "False" }}{{ $phase = "Failed" }}
          ready: false
          state: {terminated: {exitCode: 1, reason: Error, message: the task could not be done, finishedAt: {{ $now }}}}
        {{ else if and $ends (not (contains "hanging" .image)) }}
          {{ $ready = "False" }}{{ $phase = or $phase "Succeeded" }}
          ready: false
          state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ $now }}}}
        {{ else }}
          {{ if and $ends (ne $phase "Failed") }}{{ $phase = "Running" }}{{ end }}
          ready: true
          state: {running: {startedAt: {{ $now }}}}
        {{ end }}
      {{ end }}
      phase: {{ if $phase }}{{ $phase }}{{ else if eq $ready "True" }}Running{{ else }}Pending{{ end }}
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
