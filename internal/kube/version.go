package kube

import "k8s.io/apimachinery/pkg/util/version"

// LeastVersion is the first Kubernetes in which webhooks' match conditions and admission policies are stable.
var LeastVersion = version.MajorMinor(1, 30)
