package extension

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

func inlineOf(extension *v1.ClusterExtension) (render.Config, error) {
	if config := extension.Spec.Config; config != nil && config.Inline != nil {
		return render.ParseConfig(config.Inline.Raw)
	}
	return render.Config{}, nil
}

// configOf returns an extension's config in the form that is hashed and stored. sourced is what its valuesFrom holds.
func configOf(extension *v1.ClusterExtension, inline render.Config, sourced values) (_ *applier.Config, err error) {
	config := installOptions(extension)
	config.Inline = inline.Canonical()
	if inline.Values, err = mergeInline(sourced, inline.Values); err != nil {
		return nil, err
	}
	config.Values, err = releaseOf(extension, inline).encode()
	return &config, err
}

// installOptions returns the part of the config that is in spec.install.
func installOptions(extension *v1.ClusterExtension) applier.Config {
	install := extension.Spec.Install
	return applier.Config{
		CollisionProtection: install.CollisionProtection, CreateNamespace: install.CreateNamespace,
		UserRoles: install.UserRoles,
	}
}

// renderer is the applier.Renderer of one extension.
type renderer struct {
	Sources
	extension *v1.ClusterExtension
	history   revision.History
	// addsOwnRoles gives it another identity, so that what runs is rendered again.
	addsOwnRoles bool
}

// Identity implements applier.Renderer.
func (r renderer) Identity() string {
	identity := render.Version + "/" + string(r.CertProvider)
	if r.addsOwnRoles {
		identity += " with the roles in the operator's own namespace"
	}
	if r.Mirrors != nil {
		identity += revision.MirrorsSeparator + r.Mirrors.Hash()
	}
	return identity
}

// Proxy implements applier.Renderer.
func (r renderer) Proxy(config applier.Config) (fingerprint.Proxy, error) {
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil {
		return fingerprint.Proxy{}, err
	}
	var env []corev1.EnvVar
	if parsed.DeploymentConfig != nil {
		env = parsed.DeploymentConfig.Env
	}
	return proxyKey(r.Proxies.Settings.Overridden(env)), nil
}

func proxyKey(settings proxy.Settings) fingerprint.Proxy {
	return fingerprint.Proxy{
		HTTPProxy: settings.HTTPProxy, HTTPSProxy: settings.HTTPSProxy, NoProxy: settings.NoProxy,
		TrustedCA: settings.TrustedCA,
	}
}

// Pull implements applier.Renderer.
func (r renderer) Pull(ctx context.Context, image string) ([]byte, error) {
	fetched, err := r.Images.Fetch(ctx, image)
	return fetched.Content, err
}

// Render implements applier.Renderer.
func (r renderer) Render(ctx context.Context, content, output []byte, config applier.Config) (applier.Rendered, error) {
	decoded, err := bundle.Decode(content)
	if err != nil {
		return applier.Rendered{}, err
	}
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil {
		return applier.Rendered{}, err
	}
	var conditions bool
	if output == nil && parsed.OLMv0.WantsOperatorCondition(decoded) {
		if conditions, err = kube.Serves(r.Discovery, render.OperatorConditionKind); err != nil {
			return applier.Rendered{}, err
		}
	}
	options := render.Options{
		Name: r.extension.Name, Namespace: r.extension.Spec.Namespace, CreateNamespace: config.CreateNamespace,
		UserRoles: config.UserRoles, OperatorConditions: conditions,
		Config: parsed, Proxy: r.Proxies.Settings, CertProvider: r.CertProvider,
	}
	options.Get = func(object *unstructured.Unstructured) error {
		if err := r.Get(ctx, object); !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return err
		}
		return nil
	}
	if r.Mirrors != nil {
		options.RewriteImage = r.Mirrors.Rewrite
	}
	result, err := renderStored(decoded, output, options)
	if err == nil {
		err = markSourced(result, config)
	}
	if err != nil {
		return applier.Rendered{}, err
	}
	var properties []byte
	if len(decoded.Properties) > 0 {
		properties, err = json.Marshal(decoded.Properties)
	}
	return applier.Rendered{
		Package: decoded.Package, Name: decoded.Name, Version: decoded.Version, Properties: string(properties),
		MediaType: decoded.MediaType, Hooks: result.Hooks, Generated: result.Generated,
		Objects: r.withinGrantedRights(result.Objects, config), Warnings: result.Warnings, Overrides: result.Overrides,
	}, err
}
