# Enough for list, status, history, search, diff and plan. It leaves out Secrets, others' ConfigMaps,
# and Deployments, which hold the proxy's password.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: revisor-viewer
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
# The catalogs' indexes are ConfigMaps whose names follow their content. The controller adds a role with those names.
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {olm.operatorframework.io/aggregate-to-viewer: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: revisor-viewer-kinds
  labels:
    app.kubernetes.io/name: revisor
    app.kubernetes.io/part-of: revisor
    olm.operatorframework.io/aggregate-to-viewer: "true"
rules:
  - apiGroups: [olm.operatorframework.io]
    resources: [clusterextensions, clusterextensionrevisions, clustercatalogs, clusterproxies, clusterrolloutpolicies]
    verbs: [get, list, watch]
  # The controller's settings, for previews, and whether it runs.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [revisor-settings], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [revisor], verbs: [get]}
  # What a bundle may hold, for the checks of a plan.
  - {apiGroups: [""], resources: [namespaces, serviceaccounts, services], verbs: [get, list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [get, list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [get, list]}
  - {apiGroups: [cert-manager.io], resources: [certificates, issuers], verbs: [get, list]}
  - {apiGroups: [console.openshift.io], resources: [consoleclidownloads, consolelinks, consoleplugins, consolequickstarts, consoleyamlsamples], verbs: [get, list]}
  - {apiGroups: [monitoring.coreos.com], resources: [podmonitors, prometheusrules, servicemonitors], verbs: [get, list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list]}
  - {apiGroups: [operators.coreos.com], resources: [operatorconditions], verbs: [get, list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles, rolebindings, roles], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  # OpenShift's version, mirrors and image policies.
  - apiGroups: [config.openshift.io]
    resources: [clusterimagepolicies, clusterversions, imagedigestmirrorsets, images, imagetagmirrorsets]
    verbs: [get, list]
  - {apiGroups: [operator.openshift.io], resources: [imagecontentsourcepolicies], verbs: [get, list]}
