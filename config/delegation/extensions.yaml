apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisor-extensions
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [olm.operatorframework.io], apiVersions: ["*"], resources: [clusterextensions], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: restricted-user
      expression: |-
        !(request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']) &&
        !authorizer.group('*').resource('*').check('*').allowed()
  validations:
    - expression: |-
        oldObject == null || has(oldObject.spec.serviceAccount) && authorizer.group('').resource('serviceaccounts')
          .namespace(oldObject.spec.namespace).name(oldObject.spec.serviceAccount.name).check('impersonate').allowed()
      reason: Forbidden
      messageExpression: |-
        has(oldObject.spec.serviceAccount)
          ? 'the extension runs as ServiceAccount ' + oldObject.spec.namespace + '/' + oldObject.spec.serviceAccount.name + ', which you may not impersonate'
          : 'the extension has no spec.serviceAccount, so only a cluster administrator may change it'
    - expression: |-
        object == null || has(object.spec.serviceAccount) && authorizer.group('').resource('serviceaccounts')
          .namespace(object.spec.namespace).name(object.spec.serviceAccount.name).check('impersonate').allowed()
      reason: Forbidden
      messageExpression: |-
        has(object.spec.serviceAccount)
          ? 'you may not impersonate ServiceAccount ' + object.spec.namespace + '/' + object.spec.serviceAccount.name + '; name one that you may'
          : 'spec.serviceAccount is required; name a ServiceAccount that you may impersonate'
    # RBAC cannot limit a create to a name, and a name inherits the history that an orphaned extension has left.
    - expression: |-
        oldObject != null || authorizer.group(request.resource.group).resource('clusterextensions').name(object.metadata.name).check('get').allowed()
      reason: Forbidden
      message: you may not read an extension of this name; choose one that your role lists
    # These steer the controller, which trusts them.
    - expression: |-
        object == null || !has(object.metadata.annotations) || object.metadata.annotations.all(key,
          !key.startsWith('olm.operatorframework.io/') ||
          key in ['olm.operatorframework.io/cert-provider', 'olm.operatorframework.io/failures'] ||
          oldObject != null && has(oldObject.metadata.annotations) && key in oldObject.metadata.annotations &&
          oldObject.metadata.annotations[key] == object.metadata.annotations[key])
      reason: Forbidden
      message: the annotations under olm.operatorframework.io/ are Revisor's, but for cert-provider and failures; leave them out of the manifest
    # A finalizer that is added keeps the extension, and one that is removed, or `orphan`, keeps its operator.
    - expression: |-
        object == null || dyn(object.metadata).?finalizers.orValue([]) ==
          (oldObject == null ? [] : dyn(oldObject.metadata).?finalizers.orValue([]))
      reason: Forbidden
      message: an extension's finalizers are Revisor's and the administrators'; leave them out of the manifest, and use kubectl apply
    # The garbage collector uninstalls an extension whose owner is gone, and asks nobody's rights.
    - expression: |-
        object == null || dyn(object.metadata).?ownerReferences.orValue([]) ==
          (oldObject == null ? [] : dyn(oldObject.metadata).?ownerReferences.orValue([]))
      reason: Forbidden
      message: only a cluster administrator may change an extension's ownerReferences; leave them out of the manifest, and use kubectl apply
