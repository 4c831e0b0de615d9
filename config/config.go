// Package config holds the manifests that deploy Revisor.
package config

import "embed"

// Files is a kustomize base. Its kustomization.yaml lists the other files.
// The folder delegation is a component of the same form.
//
//go:embed kustomization.yaml controller crd delegation
var Files embed.FS
