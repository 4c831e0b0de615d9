apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: gears.v1.0.0
  annotations:
    capabilities: Basic Install
    tier: from-csv
spec:
  version: 1.0.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: gears.example.com, version: v1, kind: Gear}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: gears
          rules:
            - {verbs: [get], apiGroups: [""], resources: [pods]}
      clusterPermissions:
        - rules:
            - {verbs: [list], apiGroups: [example.com], resources: [gears]}
      deployments:
        - name: gears.manager
          label: {app: gears}
          spec:
            selector:
              matchLabels: {app: gears}
            template:
              metadata:
                labels: {app: gears}
                annotations: {tier: from-template}
              spec:
                serviceAccountName: gears
                nodeSelector: {disk: ssd}
                tolerations:
                  - {key: a, operator: Exists}
                affinity:
                  nodeAffinity:
                    preferredDuringSchedulingIgnoredDuringExecution:
                      - weight: 1
                        preference: {}
                initContainers:
                  - name: setup
                    image: example.com/setup:1
                    volumeMounts:
                      - {name: own-cert, mountPath: /cert}
                containers:
                  - name: manager
                    image: example.com/gears:1
                    env:
                      - {name: A, value: "1"}
                      - {name: B, value: "2"}
                    resources:
                      requests: {cpu: 100m}
                    volumeMounts:
                      - {name: own-cert, mountPath: /tmp/k8s-webhook-server/serving-certs}
                      - {name: data, mountPath: /data}
                volumes:
                  - {name: own-cert, secret: {secretName: absent}}
                  - {name: data, emptyDir: {}}
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: vgear.example.com-
      deploymentName: gears.manager
      targetPort: 9443
      webhookPath: /validate
      sideEffects: None
      admissionReviewVersions: [v1]
      rules:
        - {operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [gears]}
    - type: MutatingAdmissionWebhook
      generateName: mgear.example.com
      deploymentName: gears.manager
      containerPort: 80
      sideEffects: None
      reinvocationPolicy: IfNeeded
      admissionReviewVersions: [v1]
    - type: ConversionWebhook
      generateName: cgear.example.com
      deploymentName: gears.manager
      containerPort: 443
      targetPort: 9443
      admissionReviewVersions: [v1]
      conversionCRDs: [gears.example.com]
