apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: revisor-extensions
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
spec:
  policyName: revisor-extensions
  validationActions: [Deny]
