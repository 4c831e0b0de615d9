// Package config holds the manifests that deploy Revisor.
package config

import "embed"

// Files is a kustomize base. Its kustomization.yaml lists the other files, which hold one object each.
// The folder delegation is a component of the same form.
//
//go:embed kustomization.yaml controller crd delegation
var Files embed.FS
