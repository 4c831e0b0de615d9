# The base that deploys Revisor. `revisor manifests` prints the same files, in this order.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - controller/namespace.yaml
  - crd/olm.operatorframework.io_clustercatalogs.yaml
  - crd/olm.operatorframework.io_clusterextensionrevisions.yaml
  - crd/olm.operatorframework.io_clusterextensions.yaml
  - crd/olm.operatorframework.io_clusterproxies.yaml
  - crd/olm.operatorframework.io_clusterrolloutpolicies.yaml
  - controller/serviceaccount.yaml
  - controller/clusterrolebinding.yaml
  - controller/viewer.yaml
  - controller/approvers.yaml
  - controller/approvers-binding.yaml
  - controller/deployment.yaml
  - controller/poddisruptionbudget.yaml
