package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// Sources is all that Gather reads.
type Sources struct {
	Images Images
	Charts Charts
	// Preview is true if no status is written, and no later pass follows.
	Preview bool
	// Catalogs returns every catalog, by name. Extensions is called only for a bundle that has requirements.
	Catalogs   func(context.Context) ([]catalog.Listed, error)
	Extensions func(context.Context) ([]v1.ClusterExtension, error)
	Links      Links
	// Workloads is the engine's. It is called only for an extension that has no running revision.
	Workloads func(context.Context, *v1.ClusterExtension) (digests map[v1.ObjectIdentity]string, stamps []string, _ error)
	// Alongside are the extensions that a preview takes as applied together with this one.
	Alongside []v1.ClusterExtension
	Discovery discovery.ServerResourcesInterface
	// Get reads an object, which has its kind and name, from the API server.
	Get func(context.Context, *unstructured.Unstructured) error
	// GetValues is Get for a source of an extension's valuesFrom.
	GetValues func(context.Context, *v1.ClusterExtension, *unstructured.Unstructured) error
	// Templates returns what the templates of an extension's chart may know of the cluster.
	Templates func(*v1.ClusterExtension) (chart.Cluster, error)
	// Census, if set, tells who writes custom resources, for the risks.
	Census *check.Census
	// Policies are all that there are.
	Policies []policy.Policy
	// Memo outlasts a pass. Without it nothing is rendered, and the caller adds the risks.
	Memo    *RiskMemo
	Store   *applier.Store
	Proxies proxy.State
	// CertProvider is the controller's, and Helm is true if it records new extensions as releases.
	CertProvider render.CertProvider
	Helm         bool
	// Mirrors, if not nil, rewrite the operators' images.
	Mirrors *registry.Mirrors
}

// Images reads a registry. Either method may return applier.ErrPulling.
type Images interface {
	// Resolve returns a tag's image by digest, and may give the same answer until maxAge is over, even beside an error.
	Resolve(ctx context.Context, reference string, maxAge time.Duration) (string, error)
	Fetch(ctx context.Context, image string) (registry.Fetched, error)
}

type gatherer struct {
	Sources
	Facts
	known    known
	catalogs []catalog.Listed
	// pollFails is true while the versions of a chart are those of an earlier poll.
	pollFails bool
	workloads map[v1.ObjectIdentity]string
}

// Gather finds out what an extension's spec asks for, and what has a bearing on that. It writes nothing.
func Gather(ctx context.Context, from Sources, extension *v1.ClusterExtension, history revision.History, now time.Time) Facts {
	g := &gatherer{Sources: from, Facts: Facts{
		Extension: extension, History: history, Now: now, Source: sourceDigest(extension), ProxyDoubt: from.Proxies.Frozen,
		ProxyDigest: ProxyDigest(from.Proxies.Settings), parsed: map[*v1.ClusterExtensionRevision]revision.Annotations{},
	}}
	g.UnderHelm = from.Helm && len(history.Except(IsRelease)) == 0
	usual, providerErr := g.chooseRenderer()
	g.Renderer = usual
	configErr := g.admitConfig(ctx)
	configErr = cmp.Or(configErr, g.admitVerify())
	installedErr := g.findInstalled(ctx)
	g.known, g.Order = knownOf(g.Installed, extension, history), history.Order()
	g.Failures = g.currentFailures()
	g.disownFailed()
	g.findPolicies()
	if running := history.Running(); revision.HasKey(running) {
		g.ExcludesRunning = g.excludes(revision.BundleOf(running))
		g.compareProxies(ctx)
	} else if g.Installed != nil {
		g.ExcludesRunning = g.excludes(&g.Installed.Bundle)
	}

	chosen, sourceErr := g.resolve(ctx)
	g.warnOfMissing(ctx)
	g.warnOfChecks(ctx)
	g.addOwnRoles(ctx, usual)
	g.judgeOpenShift(ctx)
	if g.isPinned() {
		g.Problem = installedErr
		g.tryInstalled(ctx)
		return g.Facts // The pinned revision's bundle and config run, whatever the spec's are.
	}
	sourceErr = cmp.Or(installedErr, sourceErr)
	if sourceErr == nil {
		g.Next, sourceErr = g.read(ctx, chosen)
	} else if g.restsUnlisted(sourceErr) {
		sourceErr = nil
	}
	if err := g.findLinks(ctx); err != nil {
		g.Next.Image, sourceErr = "", cmp.Or(sourceErr, err)
	}
	g.Resolving = errors.Is(sourceErr, applier.ErrPulling)
	g.Problem = cmp.Or(providerErr, configErr, sourceErr)
	g.nameFailure()
	g.noteOffers(ctx, chosen)
	g.tryDestination(ctx, chosen.Last)
	g.findSuccessor(ctx)
	g.tryInstalled(ctx)
	g.assess(ctx)
	if g.Available == nil && g.Installed != nil && g.Order.Compare(g.Next.Version, g.Installed.Version) > 0 {
		g.Available = &v1.AvailableVersions{Next: g.Next.Version, Latest: g.Next.Version}
	}
	return g.Facts
}

func (g *gatherer) warn(format string, args ...any) {
	g.Warnings = append(g.Warnings, fmt.Sprintf(format, args...))
}

func (g *gatherer) chooseRenderer() (chosen renderer, err error) {
	sources := g.Sources
	if name := g.Extension.Annotations[v1.CertProviderAnnotation]; name != "" {
		if err = sources.CertProvider.Set(name); err != nil {
			sources.CertProvider = render.CertProvider(name)
			err = fmt.Errorf("the annotation %s: %w", v1.CertProviderAnnotation, err)
		}
	}
	chosen = renderer{Sources: sources, extension: g.Extension, history: g.History}
	return chosen, err
}

// ProxyDigest tells one state of the cluster's proxy from another. It is never empty.
func ProxyDigest(settings proxy.Settings) string { return cmp.Or(proxyKey(settings).Hash(), "none") }

func (g *gatherer) findPolicies() {
	isForOthers := func(p policy.Policy) bool { return !p.Selects(g.Extension) }
	g.Facts.Policies = slices.DeleteFunc(slices.Clone(g.Sources.Policies), isForOthers)
	if len(g.Facts.Policies) == 0 {
		return
	}
	if _, err := policy.WaveOf(g.Extension); err != nil {
		g.warn("%v", err)
	}
	if age, _ := g.longestMinAge(); age > 0 {
		g.Sightings = sightingsOf(g.Extension)
	}
	if g.UnderHelm {
		g.warn("ClusterRolloutPolicy %s does not pace a Helm release, though its freezes hold one; use --applier=revisions",
			g.Facts.Policies[0].Name)
	}
}

// IsRelease reports whether a revision only stands for a Helm release. One that is stored has a resource version.
func IsRelease(rev *v1.ClusterExtensionRevision) bool {
	return rev.ResourceVersion == "" && revision.HasKey(rev)
}

func (g *gatherer) compareProxies(ctx context.Context) {
	for _, rev := range slices.Compact(revision.History{g.History.Running(), g.History.Installed()}).Only(revision.HasKey) {
		settings, err := g.proxyOf(ctx, rev)
		differs := err == nil && settings.Hash() != rev.Spec.Key.ProxyHash
		// If the answer is not known, a doubt about the proxy and a policy must still hold. But that a viewer may not
		// read the store says nothing about what the controller knows.
		isUnknown := err != nil && (!g.Preview || !apierrors.IsForbidden(err))
		if differs || isUnknown && (g.ProxyDoubt != "" || len(g.Facts.Policies) > 0) {
			g.OtherProxy = append(g.OtherProxy, rev)
		}
	}
}

// proxyOf returns today's proxy under a revision's config, which may override parts of it.
func (g *gatherer) proxyOf(ctx context.Context, rev *v1.ClusterExtensionRevision) (fingerprint.Proxy, error) {
	if g.ConfigHash == rev.Spec.Key.ConfigHash {
		return g.Renderer.Proxy(*g.Config)
	}
	config, err := applier.ConfigOf(ctx, g.Store, rev)
	if err != nil {
		return fingerprint.Proxy{}, err
	}
	return g.Renderer.Proxy(config)
}
