// Package recipe connects an extension's spec to the renderer, for the controller and for previews alike.
package recipe

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
)

// ConfigOf returns an extension's config in the form that is hashed and stored.
func ConfigOf(extension *v1.ClusterExtension) (*applier.Config, error) {
	var inline []byte
	if config := extension.Spec.Config; config != nil && config.Inline != nil {
		inline = config.Inline.Raw
	}
	parsed, err := render.ParseConfig(inline)
	if err != nil {
		return nil, err
	}
	return &applier.Config{
		Inline:              parsed.Canonical(),
		CollisionProtection: extension.Spec.Install.CollisionProtection,
		CreateNamespace:     extension.Spec.Install.CreateNamespace,
	}, nil
}

// Renderer is the applier.Renderer of one extension.
type Renderer struct {
	Namespace    string
	Settings     proxy.Settings
	CertProvider render.CertProvider
	// Fetch returns what bundle.Encode gives for an image.
	Fetch func(ctx context.Context, image string) ([]byte, error)
}

// Identity implements applier.Renderer.
func (r Renderer) Identity() string { return render.Version + "/" + string(r.CertProvider) }

// Proxy implements applier.Renderer.
func (r Renderer) Proxy(config applier.Config) (fingerprint.Proxy, error) {
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil {
		return fingerprint.Proxy{}, err
	}
	var env []corev1.EnvVar
	if parsed.DeploymentConfig != nil {
		env = parsed.DeploymentConfig.Env
	}
	settings := r.Settings.Overridden(env)
	return fingerprint.Proxy{
		HTTPProxy: settings.HTTPProxy, HTTPSProxy: settings.HTTPSProxy, NoProxy: settings.NoProxy, TrustedCA: settings.TrustedCA,
	}, nil
}

// Pull implements applier.Renderer.
func (r Renderer) Pull(ctx context.Context, image string) ([]byte, error) { return r.Fetch(ctx, image) }

// Render implements applier.Renderer.
func (r Renderer) Render(_ context.Context, content []byte, config applier.Config) (applier.Rendered, error) {
	decoded, err := bundle.Decode(content)
	if err != nil {
		return applier.Rendered{}, err
	}
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil {
		return applier.Rendered{}, err
	}
	result, err := render.Render(decoded, render.Options{
		Namespace: r.Namespace, CreateNamespace: config.CreateNamespace, Config: parsed, Proxy: r.Settings, CertProvider: r.CertProvider,
	})
	if err != nil {
		return applier.Rendered{}, err
	}
	var properties []byte
	if len(decoded.Properties) > 0 {
		properties, err = json.Marshal(decoded.Properties)
	}
	return applier.Rendered{
		Package: decoded.Package, Name: decoded.Name, Version: decoded.Version, Properties: string(properties),
		Objects: result.Objects, Warnings: result.Warnings,
	}, err
}
