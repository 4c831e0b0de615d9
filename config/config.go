// Package config holds the manifests that deploy Revisor.
package config

import "embed"

// Files is a kustomize base. Its kustomization.yaml lists the other files, which hold one object each.
//
//go:embed kustomization.yaml controller crd
var Files embed.FS
