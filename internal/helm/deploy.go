package helm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"text/template"

	"helm.sh/helm/v4/pkg/action"
	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	ext "github.com/revisor-k8s/revisor/internal/extension"
	revisorkube "github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// deploy installs or upgrades an extension's release. It does not wait for the objects to be ready.
func (a *Applier) deploy(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) error {
	releases := a.options.Releases
	exists, err := releases.makeWay(ctx, extension)
	if err != nil {
		return err
	}
	chart, err := chartOf(rev)
	if err != nil {
		return err
	}
	config, err := a.configure(ctx, extension, rev)
	if err != nil {
		return err
	}
	cause, labels := rev.Annotations[v1.ChangeCauseAnnotation], map[string]string{succeededLabel: "false"}

	// The checks have dealt with collisions, and have had the API server validate each object.
	if !exists {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.Description, install.Labels = extension.Name, releases.namespace, cause, labels
		install.Replace, install.TakeOwnership, install.DisableOpenAPIValidation = true, true, true
		install.ServerSideApply, install.ForceConflicts, install.WaitStrategy = true, true, kube.HookOnlyStrategy
		_, err = install.RunWithContext(ctx, chart, nil)
		return err
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Description, upgrade.Labels = releases.namespace, cause, labels
	upgrade.TakeOwnership, upgrade.DisableOpenAPIValidation = true, true
	upgrade.ServerSideApply, upgrade.ForceConflicts, upgrade.WaitStrategy = "true", true, kube.HookOnlyStrategy
	_, err = upgrade.RunWithContext(ctx, extension.Name, chart, nil)
	return err
}

// makeWay reports whether there is a release to upgrade. It fails one that a crash left pending, which Helm would wait on for ever.
func (r *Releases) makeWay(ctx context.Context, extension *v1.ClusterExtension) (exists bool, err error) {
	versions, err := r.versions(ctx, extension)
	if err != nil || len(versions) == 0 {
		return false, err
	}
	switch newest := versions[len(versions)-1]; {
	case !newest.isOurs():
		return false, fmt.Errorf("%w: the release %s/%s is not Revisor's; give the extension another name", ext.ErrRefused, r.namespace, extension.Name)
	case newest.status().IsPending(), newest.status() == common.StatusUninstalling:
		return true, r.setStatus(ctx, extension, newest, common.StatusFailed)
	default:
		return newest.status() != common.StatusUninstalled, nil
	}
}

func (a *Applier) configure(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) (*action.Configuration, error) {
	manifest, err := manifestOf(rev)
	if err != nil {
		return nil, err
	}
	scope, err := a.scopeOf(ctx, extension, rev)
	if err != nil {
		return nil, err
	}
	write := revisorkube.Write{Extension: extension}
	objects, _ := Objects(manifest) // It has just been encoded.
	for _, object := range objects {
		write.Secrets = append(write.Secrets, secret.Values(object.Object)...)
	}
	cluster := cluster{config: a.options.Writer.ConfigFor(a.options.Config, write), mapper: a.options.Releases.client.RESTMapper(), namespace: extension.Spec.Namespace}
	writer := kube.New(cluster)
	config := action.NewConfiguration()
	// Helm logs the API server's refusals, which quote values such as a proxy's password.
	writer.SetLogger(slog.DiscardHandler)
	config.SetLogger(slog.DiscardHandler)
	config.KubeClient = scopedClient{Client: writer, scope: scope}
	config.Releases = a.options.Releases.storage(ctx, extension)
	config.Capabilities = chartcommon.DefaultCapabilities.Copy() // The chart asks for none.
	config.CustomTemplateFuncs = template.FuncMap{manifestFunction: func() string { return manifest }}
	return config, nil
}

// leftToEngine are the kinds that Helm may create, but not overwrite.
var leftToEngine = []string{"CustomResourceDefinition", "Service", "Secret", "ConfigMap"}

// scopeOf returns the objects that Helm may write. The rest need more care than Helm takes, and are left to the engine:
// kinds that are not served yet, webhooks, which must wait for their server, Certificates, objects to adopt or to which others
// have added, and CRDs, Services, Secrets and ConfigMaps that exist.
func (a *Applier) scopeOf(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) (map[v1.ObjectIdentity]bool, error) {
	scope := map[v1.ObjectIdentity]bool{}
	for _, phase := range rev.Spec.Phases {
		for _, entry := range phase.Objects {
			identity, _, err := revision.Describe(entry)
			if err != nil {
				return nil, err
			}
			if identity.GroupKind().Group == "admissionregistration.k8s.io" || identity.Kind == "Certificate" {
				continue
			}
			live := revisorkube.Metadata(identity.GroupVersionKind())
			switch err := a.options.Releases.client.Get(ctx, client.ObjectKey{Namespace: identity.Namespace, Name: identity.Name}, live); {
			case meta.IsNoMatchError(err):
			case apierrors.IsNotFound(err):
				scope[identity] = true
			case err != nil:
				return nil, fmt.Errorf("%s: %w", identity, err)
			default:
				scope[identity] = !slices.Contains(leftToEngine, identity.Kind) && live.Labels[v1.OwnerNameLabel] == extension.Name &&
					(identity.Kind == "Deployment" || revisorkube.RivalOf(live) == "") &&
					slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == v1.FieldManager })
			}
		}
	}
	return scope, nil
}

// scopedClient shows Helm only the objects in scope, of the old manifest too. So Helm deletes
// nothing, and the engine removes what an upgrade drops, once it is ready and without user data.
type scopedClient struct {
	*kube.Client
	scope map[v1.ObjectIdentity]bool
}

func (c scopedClient) Build(reader io.Reader, validate bool) (kube.ResourceList, error) {
	manifest, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	objects, err := Objects(string(manifest))
	if err != nil {
		return nil, err
	}
	var stream bytes.Buffer
	for _, object := range objects {
		if c.scope[revision.IdentityOf(object)] {
			if err := json.NewEncoder(&stream).Encode(object.Object); err != nil {
				return nil, err
			}
		}
	}
	return c.Client.Build(&stream, validate)
}

// cluster is how Helm's client finds the API server.
type cluster struct {
	config    *rest.Config
	mapper    meta.RESTMapper
	namespace string
}

func (c cluster) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c cluster) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

func (c cluster) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	discoverer, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, err
	}
	return memory.NewMemCacheClient(discoverer), nil
}

func (c cluster) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: c.namespace}})
}
