package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/catalog"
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
	// Catalogs returns every catalog, by name. Extensions is called only for a bundle that has requirements.
	Catalogs   func(context.Context) ([]catalog.Listed, error)
	Extensions func(context.Context) ([]v1.ClusterExtension, error)
	// Alongside are the extensions that a preview takes as applied together with this one.
	Alongside []v1.ClusterExtension
	Discovery discovery.ServerResourcesInterface
	// Get reads an object, which has its kind and name, from the API server.
	Get func(context.Context, *unstructured.Unstructured) error
	// Census, if set, tells who writes custom resources, for the risks.
	Census *check.Census
	// Policies are all that there are. Memo outlasts a pass. Without it nothing is rendered, and the caller adds the Risks.
	Policies []policy.Policy
	Memo     *RiskMemo
	Store    *applier.Store
	Proxies  proxy.State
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

// Facts is all that Plan decides by. What could not be found out is empty, and Problem says why.
type Facts struct {
	// Request lacks only its Orders.
	applier.Request
	Asked revision.Content
	// Reference and Version are those of the bundle that the spec asks for, and Missing is what the cluster lacks for it.
	Reference, Version string
	Missing            []string
	// Path is the versions that the source leads through, from that one on. Risks are known if it may need approval.
	Path  []string
	Risks []v1.Risk
	// NotUpgradeable is why the installed operator objects to that bundle, or "".
	NotUpgradeable string
	Problem        error
	// OtherProxy is those of the running and the installed revision that lack today's proxy.
	OtherProxy revision.History
	// Frozen, if not empty, is why no running extension's proxy may change.
	Frozen    string
	UnderHelm bool
	// Policies are those that select the extension. The digests say which state of the cluster these facts are of.
	Policies                    []policy.Policy
	ProxyDigest, CatalogsDigest string
	Now                         time.Time
	Available                   *v1.AvailableVersions
	// Conditions and Warnings are for the extension's status.
	Conditions []metav1.Condition
	Warnings   []string
}

// newTagAge is how often a tag is resolved until it has given a revision: a new push may be the cure.
const newTagAge = 10 * time.Second

type gatherer struct {
	Sources
	Facts
	known    Known
	catalogs []catalog.Listed
}

// Gather finds out what an extension's spec asks for, and what has a bearing on that. It writes nothing.
func Gather(ctx context.Context, from Sources, extension *v1.ClusterExtension, history revision.History) Facts {
	g := &gatherer{Sources: from, known: KnownOf(extension, history)}
	g.Extension, g.History, g.Frozen = extension, history, from.Proxies.Frozen
	g.UnderHelm = from.Helm && !slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool { return !IsRelease(rev) })
	if installed := g.known.Installed; installed != nil {
		g.Installed = installed.toApply()
	}
	var providerErr, configErr error
	if name := extension.Annotations[v1.CertProviderAnnotation]; name != "" {
		if err := from.CertProvider.Set(name); err != nil {
			from.CertProvider, providerErr = render.CertProvider(name), fmt.Errorf("the annotation %s: %w", v1.CertProviderAnnotation, err)
		}
	}
	g.Renderer = renderer{Sources: from, namespace: extension.Spec.Namespace}
	g.Config, g.Warnings, configErr = g.admitConfig()
	resolved, sourceErr := g.resolve(ctx)
	g.Conditions, g.Reference = resolved.Conditions, resolved.Bundle.Reference
	g.Warnings = append(g.Warnings, resolved.Warnings...)
	g.Path, g.Available = resolved.Path, resolved.Available
	g.findPolicies()
	if running := history.Running(); running != nil {
		g.warnOfMissing(ctx, running)
		g.compareProxies(ctx, running)
	}
	if extension.Spec.Rollout.PinnedRevision != 0 {
		return g.Facts // The pinned revision's bundle and config run, whatever the spec's are.
	}
	if sourceErr == nil {
		sourceErr = g.read(ctx, resolved)
	}
	g.Resolving = errors.Is(sourceErr, applier.ErrPulling)
	asked, hashErr := g.Request.Asked()
	g.Facts.Asked, g.Problem = asked, cmp.Or(providerErr, configErr, sourceErr, hashErr)
	var err error
	if g.Risks, err = g.assess(ctx); err != nil && extension.Spec.Rollout.Approval == v1.ApprovalIfRisky {
		g.Bundle, g.Facts.Asked.BundleDigest, g.Problem = nil, "", cmp.Or(g.Problem, err) // In doubt, it does not go ahead.
	}
	if installed := g.known.Installed; g.Available == nil && installed != nil && revision.CompareVersions(g.Version, installed.Version) > 0 {
		g.Available = &v1.AvailableVersions{Next: g.Version, Latest: g.Version}
	}
	return g.Facts
}

// ProxyDigest tells one state of the cluster's proxy from another. It is never empty.
func ProxyDigest(settings proxy.Settings) string { return cmp.Or(proxyKey(settings).Hash(), "none") }

func (g *gatherer) findPolicies() {
	g.Now, g.ProxyDigest = time.Now(), ProxyDigest(g.Proxies.Settings)
	g.Facts.Policies = slices.DeleteFunc(slices.Clone(g.Sources.Policies), func(p policy.Policy) bool { return !p.Selects(g.Extension) })
	if len(g.Facts.Policies) == 0 {
		return
	}
	if _, err := policy.WaveOf(g.Extension); err != nil {
		g.Warnings = append(g.Warnings, err.Error())
	}
	if g.UnderHelm {
		g.Warnings = append(g.Warnings, "ClusterRolloutPolicy "+g.Facts.Policies[0].Name+" does not pace a Helm release; use --applier=revisions")
	}
	if g.Extension.Spec.Source.Catalog != nil {
		var state []byte
		for _, c := range g.catalogs {
			state = fmt.Appendln(state, c.Name, c.Generation, c.Labels, c.Status.ResolvedSource, c.Index != nil)
		}
		g.CatalogsDigest = shortDigest(state)
	}
}

// IsRelease reports whether a revision only stands for a Helm release. One that is stored has a resource version.
func IsRelease(rev *v1.ClusterExtensionRevision) bool {
	return rev.ResourceVersion == "" && revision.HasKey(rev)
}

func (b Bundle) toApply() *applier.Bundle {
	return &applier.Bundle{Image: b.Image, Reference: b.Reference, Catalog: b.Catalog, Signer: b.Signer, Package: b.Package, Name: b.Name, Version: b.Version}
}

// resolve picks a bundle. The conditions and warnings count even beside an error.
func (g *gatherer) resolve(ctx context.Context) (resolved resolution, err error) {
	source := g.Extension.Spec.Source
	if source.Catalog == nil {
		return resolution{Bundle: Bundle{Reference: source.Image.Ref}}, nil
	}
	if g.catalogs, err = g.Catalogs(ctx); err != nil {
		return resolution{Conditions: unknownConditions(g.known)}, err
	}
	resolved, err = choose(source.Catalog, g.catalogs, g.known)
	if former := kept(source.Catalog, g.History); former != nil {
		resolved.Bundle, err = *former, nil
	}
	return resolved, err
}

// entry returns what a bundle's catalog says of it, or nil.
func (g *gatherer) entry(ctx context.Context, bundle *Bundle) *catalog.Bundle {
	if g.catalogs == nil && bundle.Catalog != "" {
		g.catalogs, _ = g.Catalogs(ctx) // Without them, the bundle's own word counts.
	}
	return entryIn(packageIn(g.catalogs, bundle.Catalog, bundle.Package), bundle)
}

// read finds the chosen bundle's digest, version and needs: in the history if it can, else in the registry.
func (g *gatherer) read(ctx context.Context, resolved resolution) (err error) {
	chosen := resolved.Bundle
	if chosen.Image == "" {
		if chosen.Image, err = g.pin(ctx, chosen.Reference); chosen.Image == "" {
			return err
		} else if err != nil && !errors.Is(err, applier.ErrPulling) {
			g.Warnings = append(g.Warnings, fmt.Sprintf("polling for a new image: %v", err))
		}
	}
	digest := applier.DigestOf(chosen.Image)
	holds := func(rev *v1.ClusterExtensionRevision) bool { return applier.DigestOf(rev.Spec.Source.Image) == digest }
	var own registry.Fetched
	if rev := g.History.Last(holds); rev != nil && g.mayReuse(rev, chosen) {
		own.Member, _ = memberOf(rev) // Its warnings show once it runs.
		own.Version, own.Signer = revision.Version(rev), rev.Annotations[v1.SignerAnnotation]
	} else if own, err = g.Images.Fetch(ctx, chosen.Image); err != nil {
		return err
	}
	// Only a bundle from a catalog waits for its dependencies, and only before it gets a revision.
	if chosen.Catalog != "" && !resolved.Rollback && digest != g.InstalledDigest() && g.History.Live().Last(holds) == nil {
		if g.Missing, err = g.missing(ctx, own.Member.Listed(g.entry(ctx, &chosen)), true); err != nil {
			return err
		}
	}
	chosen.Signer = own.Signer
	version := cmp.Or(chosen.Version, own.Version)
	if g.NotUpgradeable, err = g.askOperator(ctx, digest, version); err != nil {
		return err
	}
	if g.Bundle, g.Version = chosen.toApply(), version; len(g.Path) == 0 || g.Path[0] != version {
		g.Path = []string{version}
	}
	return nil
}

// pin returns a reference by digest. A tag keeps the digest that it has given a revision, unless it is polled.
func (g *gatherer) pin(ctx context.Context, reference string) (string, error) {
	known, maxAge := g.known.imageOf(reference), newTagAge
	if image := g.Extension.Spec.Source.Image; known != "" && image != nil && image.PollIntervalMinutes > 0 {
		maxAge = time.Duration(image.PollIntervalMinutes) * time.Minute
	} else if known != "" {
		return known, nil
	}
	image, err := g.Images.Resolve(ctx, reference, maxAge)
	return cmp.Or(image, known), err
}

func (g *gatherer) compareProxies(ctx context.Context, running *v1.ClusterExtensionRevision) {
	installed := g.History.Installed()
	for _, rev := range slices.Compact([]*v1.ClusterExtensionRevision{running, installed}) {
		if rev == nil || !revision.HasKey(rev) {
			continue
		}
		config, err := g.configOf(ctx, rev)
		var settings fingerprint.Proxy
		if err == nil {
			settings, err = g.Renderer.Proxy(config)
		}
		// In doubt a freeze and a policy hold.
		if err == nil && settings.Hash() != rev.Spec.Key.ProxyHash || err != nil && (g.Frozen != "" || len(g.Facts.Policies) > 0) {
			g.OtherProxy = append(g.OtherProxy, rev)
		}
	}
}

func (g *gatherer) configOf(ctx context.Context, rev *v1.ClusterExtensionRevision) (applier.Config, error) {
	if asked, _ := g.Request.Asked(); asked.ConfigHash == rev.Spec.Key.ConfigHash {
		return *g.Config, nil
	}
	return applier.ConfigOf(ctx, g.Store, rev)
}
