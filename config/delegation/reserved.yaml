# Each of these reaches extensions that are not the writer's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisor-reserved
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: ["*"], resources: [clusterextensionrevisions], operations: [CREATE, DELETE]}
      - apiGroups: [olm.operatorframework.io]
        apiVersions: ["*"]
        resources: [clustercatalogs, clusterproxies, clusterrolloutpolicies, "*/status"]
        operations: [CREATE, UPDATE, DELETE]
      # Whoever makes an extension's role before the controller does can bind it while it is empty.
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [clusterroles], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: restricted-user
      expression: |-
        (request.resource.resource != 'clusterroles' || object.metadata.name.startsWith('revisor:extension:')) &&
        !(request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']) &&
        !authorizer.group('*').resource('*').check('*').allowed()
  validations:
    - expression: "false"
      reason: Forbidden
      message: under delegation, only a cluster administrator may write this
