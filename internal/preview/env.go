// Package preview says what the controller would do, by running the controller's own code with the controller's own
// settings. It reads the cluster and the registries as the user, and writes nothing.
package preview

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/template"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/settings"
)

// Env is what a preview reads beside its extension. A copy may be changed, to ask what would happen then.
type Env struct {
	Cluster access.Client
	Verifier
	// Images is the Verifier's registry, unless the caller has pulled the bundle already.
	Images     extension.Images
	Controller settings.Controller
	// Catalogs and Policies read the cluster once, if at all.
	Catalogs func() ([]catalog.Listed, error)
	Policies func() ([]policy.Policy, error)
	// ValuesSources are the Secrets and ConfigMaps that are applied with the extension.
	ValuesSources []*unstructured.Unstructured
	// Warnings say where a preview may differ from the controller, whatever the extension.
	Warnings []string

	// unpublished is why Controller holds only the defaults, or nil.
	unpublished error
	// showsGoal is true for a preview of the upgrade that waits.
	showsGoal bool
	// alongside are the extensions that the same manifests change.
	alongside   []v1.ClusterExtension
	planned     map[string]*v1.ClusterExtension
	findIgnored extension.IgnoredFinder
	proposals   *rollout.Proposals
	discovery   discovery.DiscoveryInterface
}

// NewEnv reads the controller's settings.
func NewEnv(ctx context.Context, c access.Client, verifier Verifier) (Env, error) {
	env := Env{Cluster: c, Verifier: verifier, Images: directImages{verifier.Registry}}
	env.Catalogs = sync.OnceValues(func() ([]catalog.Listed, error) { return c.Catalogs(ctx, "") })
	env.Policies = sync.OnceValues(func() ([]policy.Policy, error) {
		var list v1.ClusterRolloutPolicyList
		if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		return policy.Read(list.Items), nil
	})
	var err error
	env.Controller, err = settings.Read(ctx, c)
	switch {
	case errors.Is(err, settings.ErrUnpublished), apierrors.IsForbidden(err):
		env.unpublished = err
		env.Warnings = []string{err.Error() + "; this preview is for a controller with no flags and no proxy"}
	case err != nil:
		return env, err
	case env.Controller.Renderer != render.Version:
		env.Warnings = []string{fmt.Sprintf("the controller has renderer %s and this program %s, so the objects may differ; "+
			"use the controller's release", env.Controller.Renderer, render.Version)}
	}
	env.discovery, err = discovery.NewDiscoveryClientForConfig(c.Config)
	return env, err
}

// Store reads what revisions keep in the controller's namespace.
func (e Env) Store() *applier.Store { return applier.NewStore(e.Cluster, e.Controller.Namespace) }

func (e Env) sources() extension.Sources {
	policies, _ := e.Policies() // Run warns if they cannot be read.
	return extension.Sources{
		Images: e.Images, Discovery: e.discovery, Get: kube.Getter(e.Cluster), Store: e.Store(),
		Charts: directImages{e.Registry}, GetValues: e.GetValues, Preview: true,
		Policies: policies, Alongside: e.alongside, Links: e.links(), Workloads: e.workloads,
		Templates: chart.As(e.Cluster.Config, e.discovery),
		Catalogs:  func(context.Context) ([]catalog.Listed, error) { return e.Catalogs() },
		Extensions: func(ctx context.Context) ([]v1.ClusterExtension, error) {
			visible, _, err := e.Cluster.Extensions(ctx)
			return visible, err
		},
		CertProvider: e.Controller.CertProvider, Helm: e.Controller.Helm,
		Proxies: e.Controller.Proxy, Mirrors: e.Controller.Rewrites,
	}
}

// workloads searches every kind only if the extension has a Deployment, which a new one has not. A chart may have none.
func (e Env) workloads(ctx context.Context, wanted *v1.ClusterExtension) (map[v1.ObjectIdentity]string, []string, error) {
	if wanted.Spec.Source.Chart != nil {
		return rollout.PreviewWorkloads(ctx, e.engineOptions(), wanted)
	}
	kind := appsv1.SchemeGroupVersion.WithKind("Deployment")
	found, err := kube.ListMetadata(ctx, e.Cluster, kind, client.MatchingLabels(v1.OwnerLabels(wanted.Name)))
	if apierrors.IsForbidden(err) {
		found, err = kube.ListMetadata(ctx, e.Cluster, kind, client.MatchingLabels(v1.OwnerLabels(wanted.Name)),
			client.InNamespace(wanted.Spec.Namespace))
	}
	if apierrors.IsForbidden(err) {
		return nil, nil, nil // The checks say what this user cannot see.
	} else if len(found) == 0 {
		return nil, nil, err
	}
	return rollout.PreviewWorkloads(ctx, e.engineOptions(), wanted)
}

// directImages waits for the registry, and keeps no answers.
type directImages struct{ *registry.Client }

func (d directImages) Resolve(ctx context.Context, reference string, _ time.Duration) (string, error) {
	return d.Client.Resolve(ctx, reference)
}

func (d directImages) Releases(ctx context.Context, listing extension.Listing) ([]catalog.Release, error) {
	return d.Client.Releases(ctx, listing.Chart, listing.Only)
}

// Templates fills in the catalogs' image templates, as the controller does.
func (e Env) Templates() template.Cluster {
	return template.Cluster{Reader: e.Cluster, Config: e.Cluster.Config}
}

// Freeze says which freeze would hold an extension's first install, or is "".
func (e Env) Freeze(wanted *v1.ClusterExtension) (string, error) {
	policies, err := e.Policies()
	for _, p := range policies {
		if freeze := p.Freeze(wanted.Name, time.Now()); freeze != nil && p.Selects(wanted) {
			return fmt.Sprintf("a freeze of ClusterRolloutPolicy %s %s", p.Name, policy.DescribeFreeze(freeze)), nil
		}
	}
	return "", err
}
