package extension

import (
	"context"
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// configOf returns an extension's config in the form that is hashed and stored.
func configOf(extension *v1.ClusterExtension) (*applier.Config, error) {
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
		UserRoles:           extension.Spec.Install.UserRoles,
	}, nil
}

// renderer is the applier.Renderer of one extension.
type renderer struct {
	Sources
	namespace string
}

// Identity implements applier.Renderer.
func (r renderer) Identity() string {
	identity := render.Version + "/" + string(r.CertProvider)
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
	return fingerprint.Proxy{HTTPProxy: settings.HTTPProxy, HTTPSProxy: settings.HTTPSProxy, NoProxy: settings.NoProxy, TrustedCA: settings.TrustedCA}
}

// Pull implements applier.Renderer.
func (r renderer) Pull(ctx context.Context, image string) ([]byte, error) {
	fetched, err := r.Images.Fetch(ctx, image)
	return fetched.Content, err
}

// Render implements applier.Renderer.
func (r renderer) Render(_ context.Context, content []byte, config applier.Config) (applier.Rendered, error) {
	decoded, err := bundle.Decode(content)
	if err != nil {
		return applier.Rendered{}, err
	}
	parsed, err := render.ParseConfig(config.Inline)
	if err != nil {
		return applier.Rendered{}, err
	}
	var conditions bool
	if decoded.UsesOperatorCondition || parsed.OLMv0.OperatorCondition {
		if conditions, err = kube.Serves(r.Discovery, render.OperatorConditionKind); err != nil {
			return applier.Rendered{}, err
		}
	}
	options := render.Options{
		UserRoles: config.UserRoles, OperatorConditions: conditions,
		Namespace: r.namespace, CreateNamespace: config.CreateNamespace, Config: parsed, Proxy: r.Proxies.Settings, CertProvider: r.CertProvider,
	}
	if r.Mirrors != nil {
		options.RewriteImage = r.Mirrors.Rewrite
	}
	result, err := render.Render(decoded, options)
	if err != nil {
		return applier.Rendered{}, err
	}
	var properties []byte
	if len(decoded.Properties) > 0 {
		properties, err = json.Marshal(decoded.Properties)
	}
	return applier.Rendered{
		Package: decoded.Package, Name: decoded.Name, Version: decoded.Version, Properties: string(properties),
		Objects: result.Objects, Warnings: result.Warnings, Overrides: result.Overrides,
	}, err
}

// ProxyOf reads the cluster's proxy back from a revision's manifests, for a command, which cannot ask the controller.
// A value counts only if it has the hash that the revision records.
func ProxyOf(rev *v1.ClusterExtensionRevision, manifests []*unstructured.Unstructured) (settings proxy.Settings) {
	recorded, _ := labels.ConvertSelectorToLabelsMap(rev.Annotations[v1.ProxyPartsAnnotation])
	fields := map[string]*string{"HTTP_PROXY": &settings.HTTPProxy, "HTTPS_PROXY": &settings.HTTPSProxy, "NO_PROXY": &settings.NoProxy}
	for _, manifest := range manifests {
		var deployment appsv1.Deployment
		if manifest.GetKind() == "Deployment" && runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &deployment) == nil {
			for _, container := range deployment.Spec.Template.Spec.Containers {
				for _, v := range container.Env {
					if fields[v.Name] != nil && (fingerprint.Proxy{HTTPProxy: v.Value, HTTPSProxy: v.Value, NoProxy: v.Value}).Parts()[v.Name] == recorded[v.Name] {
						*fields[v.Name] = v.Value
					}
				}
			}
		}
		// The user's certificates come first, and then the roots.
		merged, _, _ := unstructured.NestedString(manifest.Object, "data", proxy.CABundleKey)
		own := ""
		for certificate := range strings.SplitAfterSeq(merged, "-----END CERTIFICATE-----\n") {
			if own += certificate; own != "" && (fingerprint.Proxy{TrustedCA: own}).Parts()["trustedCA"] == recorded["trustedCA"] {
				settings.TrustedCA, settings.Roots = own, merged
			}
		}
	}
	return settings
}
