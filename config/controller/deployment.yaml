apiVersion: apps/v1
kind: Deployment
metadata:
  name: revisor
  namespace: revisor-system
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: revisor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: revisor
        app.kubernetes.io/part-of: revisor
    spec:
      serviceAccountName: revisor
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: revisor
      # The image names a numeric user. None is named here, so that OpenShift can pick its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: revisor
          args:
            - controller
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
          env:
            # The garbage collector works harder near this size, to stay under the limit below.
            - name: GOMEMLIMIT
              value: 320MiB
            # A quarter less heap, for a little more CPU. The API server sets the pace anyway.
            - name: GOGC
              value: "50"
          ports:
            - name: probes
              containerPort: 8081
            - name: metrics
              containerPort: 8443
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            initialDelaySeconds: 15
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # The reason for a refusal to start then shows in kubectl describe pod.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
