apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisor-approvals
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: ["*"], resources: [clusterextensionrevisions], operations: [UPDATE]}
  matchConditions:
    - name: restricted-user
      expression: |-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']) &&
        !authorizer.group('*').resource('*').check('*').allowed()
  variables:
    - {name: home, expression: "oldObject.metadata.?annotations[?'olm.operatorframework.io/service-account-namespace'].orValue('')"}
    - {name: account, expression: "oldObject.metadata.?annotations[?'olm.operatorframework.io/service-account-name'].orValue('')"}
  validations:
    # The CRD keeps the rest of the spec from changing, but for one more entry in its approvals.
    - expression: |-
        oldObject.spec.lifecycleState == 'Pending' && object.spec.lifecycleState != 'Archived' &&
        object.spec.?progressDeadlineMinutes == oldObject.spec.?progressDeadlineMinutes &&
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
      reason: Forbidden
      message: only a cluster administrator may do more to a revision than approve it; change its extension instead
    - expression: |-
        variables.account != '' &&
        authorizer.group('').resource('serviceaccounts').namespace(variables.home).name(variables.account).check('impersonate').allowed()
      reason: Forbidden
      message: to approve a revision, you must be allowed to impersonate its extension's spec.serviceAccount
