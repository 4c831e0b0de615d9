# The name in an approval is the requester's own. The CRD keeps a revision's approvals from changing afterwards.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisor-approvers
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [olm.operatorframework.io]
        apiVersions: ["*"]
        resources: [clusterextensions, clusterextensionrevisions]
        operations: [CREATE, UPDATE]
  variables:
    - {name: spec, expression: "dyn(object.spec)"}
    - {name: oldSpec, expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"}
    # An extension has at most one record, and a revision has a list that only grows.
    - {name: record, expression: "variables.spec.?rollout.?approvalRecord.orValue({})"}
    - {name: oldRecord, expression: "variables.oldSpec.?rollout.?approvalRecord.orValue({})"}
    - {name: list, expression: "variables.spec.?approvals.orValue([])"}
    - name: added
      expression: |-
        [0, 1, 2, 3, 4, 5, 6, 7].filter(i, i >= size(variables.oldSpec.?approvals.orValue([])) && i < size(variables.list))
          .map(i, dyn(variables.list[i])) + (variables.record == variables.oldRecord ? [] : [dyn(variables.record)])
  validations:
    # The controller carries a record to a new revision, and a backup tool restores one. Whoever may impersonate users
    # could approve under any name anyway.
    - expression: |-
        variables.added.all(one, !has(one.user) || one.user == request.userInfo.username) ||
        oldObject == null && authorizer.group('').resource('users').check('impersonate').allowed()
      reason: Forbidden
      messageExpression: "'an approval must be in your own name, which is ' + request.userInfo.username + '; use revisor approve'"
    - expression: |-
        variables.oldSpec.?lifecycleState.orValue('Pending') == 'Pending' || variables.added.all(one, !has(one.user))
      reason: Forbidden
      message: only a Pending revision can be approved
    # An approval that left the timing to the policies may give way to one that does not.
    - expression: |-
        variables.record == variables.oldRecord || !has(variables.oldRecord.approvedVersion) ||
        variables.oldRecord.approvedVersion != variables.spec.?rollout.?approvedVersion.orValue('') ||
        variables.oldRecord.?inWindow.orValue(false) && has(variables.record.user) && !variables.record.?inWindow.orValue(false)
      reason: Forbidden
      message: an approval cannot be changed or removed; to take it back, remove spec.rollout.approvedVersion too
