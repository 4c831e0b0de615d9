package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// newTagAge is how often a tag is resolved until it has given a revision: a new push may be the cure.
const newTagAge = 10 * time.Second

// excludes reports whether the spec's source rules a bundle out.
func (g *gatherer) excludes(bundle *revision.Bundle) bool {
	source := g.Extension.Spec.Source
	var name, versions string
	switch digest := digestIn(source); {
	case source.Image != nil:
		return source.Image.Ref != bundle.Reference
	case digest != "" && bundle.Image != "" && bundle.Digest() != digest:
		return true
	case source.Chart != nil:
		name, versions = source.Chart.Name, source.Chart.Version
	default:
		name, versions = source.Catalog.PackageName, source.Catalog.Version
	}
	allowed, err := catalog.ParseRange(versions)
	entry := entryOf(bundle, name)
	return err != nil || entry == nil || !allowed.Holds(entry.Version)
}

// mayPassThrough reports whether a revision's bundle may be a hop of the spec's source. On the way to a digest, and in
// steps of a minor version, a hop need not be a version at which the extension could rest.
func (g *gatherer) mayPassThrough(rev *v1.ClusterExtensionRevision) bool {
	source := g.Extension.Spec.Source
	leavesRange := digestIn(source) != "" || source.Chart != nil && source.Chart.Step == v1.ChartStepMinor
	return !g.excludes(revision.BundleOf(rev)) || leavesRange && g.annotations(rev).Source == g.Source
}

// resolve picks the next bundle. It notes the conditions and warnings even beside an error.
func (g *gatherer) resolve(ctx context.Context) (chosen resolution, err error) {
	source := g.Extension.Spec.Source
	if source.Image != nil {
		return resolution{Bundle: revision.Bundle{Reference: source.Image.Ref}}, nil
	}
	if source.Catalog != nil {
		if err := g.readCatalogs(ctx); err != nil {
			g.Conditions = unknownConditions(g.known)
			return chosen, err
		}
	}
	chosen, err = g.chooseWithout(ctx, g.approvedSkips())
	g.Conditions, g.Available = chosen.Conditions, chosen.Available
	g.Warnings = append(g.Warnings, chosen.Warnings...)
	return chosen, err
}

func (g *gatherer) readCatalogs(ctx context.Context) (err error) {
	g.catalogs, err = g.Catalogs(ctx)
	if err != nil || len(g.Facts.Policies) == 0 {
		return err
	}
	var state []byte
	for _, c := range g.catalogs {
		state = fmt.Appendln(state, c.Name, c.Generation, c.Labels, c.Status.ResolvedSource, c.Index != nil)
	}
	g.CatalogsDigest = shortDigest(state)
	return nil
}

func (g *gatherer) chooseInCatalogs(ctx context.Context, failed []string) (chosen resolution, err error) {
	filter := *g.Extension.Spec.Source.Catalog
	filter.SkipVersions = slices.Concat(filter.SkipVersions, failed)
	if filter.Digest != "" {
		chosen, err = g.chooseByDigest(ctx, &filter)
	} else {
		chosen, err = choose(&filter, g.catalogs, g.known)
	}
	if g.Installed != nil && filter.UpgradeConstraintPolicy != v1.UpgradeConstraintPolicySelfCertified {
		g.Order.Follow(g.Installed.Version, chosen.Path)
	}
	return chosen, err
}

// chooseWithout picks from the catalogs or the chart's repository, with more versions to leave out than the spec names.
func (g *gatherer) chooseWithout(ctx context.Context, failed []string) (chosen resolution, err error) {
	if g.Extension.Spec.Source.Chart != nil {
		chosen, err = g.chooseChart(ctx, failed)
	} else {
		chosen, err = g.chooseInCatalogs(ctx, failed)
	}
	if err == nil {
		err = g.checkHops(ctx, &chosen)
	}
	for _, version := range failed {
		between := g.Installed != nil && g.Order.Compare(g.Installed.Version, version) < 0 &&
			g.Order.Compare(version, chosen.Bundle.Version) < 0
		if between && !slices.Contains(chosen.Skipped, version) {
			chosen.Skipped = append(chosen.Skipped, version)
		}
	}
	return chosen, err
}

// approvedSkips returns the failed versions that an approved upgrade leaves out, until that has rolled out.
func (g *gatherer) approvedSkips() (versions []string) {
	for _, rev := range g.History.Live() {
		inSpec := revision.IsPending(rev) && g.specApproves(rev, g.History)
		approved := inSpec || !revision.IsPending(rev) || len(revision.OwnApprovals(rev)) > 0
		// An approval covers one config, but once the upgrade has begun there is no going round it.
		covered := revision.HasBegun(rev) || inSpec || rev.Spec.Key.ConfigHash == g.ConfigHash ||
			g.annotations(rev).LaterConfig == g.ConfigHash
		if approved && covered && !revision.HasSucceeded(rev) && g.mayPassThrough(rev) {
			versions = append(versions, g.annotations(rev).Skipped...)
		}
	}
	return versions
}

// nameFailure gives a version to a failure of which a lost history has left only the digest.
func (g *gatherer) nameFailure() {
	for i, known := range g.Failures {
		if known.Version == "" && known.Digest == g.Next.Digest() {
			g.Failures[i].Package, g.Failures[i].Version = g.Next.Package, g.Next.Version
		}
	}
}

// tryDestination renders the last hop of an edit before the first begins, if the edit's config waits for that one.
// A config that does not fit would leave the operator at a version that nobody chose.
func (g *gatherer) tryDestination(ctx context.Context, last revision.Bundle) {
	configWaits := g.Next.Image != "" && g.ConfigHash != "" && g.defersConfig(g.Next)
	if g.Memo == nil || !configWaits || g.History.Live().With(g.contentOf(g.Next)) != nil {
		return
	}
	ahead := g.Facts
	var err error
	if ahead.Next, err = g.read(ctx, resolution{Bundle: last}); err == nil {
		_, err = Draft(ctx, g.Store, ahead, revision.Content{BundleDigest: ahead.Next.Digest(), ConfigHash: g.ConfigHash})
	}
	if err != nil {
		g.Next.Image, g.Resolving = "", errors.Is(err, applier.ErrPulling)
		g.Problem = cmp.Or(g.Problem, fmt.Errorf("%s, where the upgrade ends: %w", last.Version, err))
	}
}

// findSuccessor looks past the next version if that has failed, or if the spec's range rules out a version that has.
func (g *gatherer) findSuccessor(ctx context.Context) {
	hasHistory := g.isSettled() && (g.Installed.Recorded || g.History.Running() != nil)
	if g.Extension.Spec.Source.Image != nil || g.Next.Image == "" || !hasHistory {
		return
	}
	failed := g.failedVersions()
	if len(failed) == 0 || g.Next.Digest() != g.Installed.Digest() && !slices.Contains(failed, g.Next.Version) {
		return
	}
	chosen, err := g.chooseWithout(ctx, slices.Concat(g.approvedSkips(), failed))
	if err != nil || len(chosen.Skipped) == 0 || slices.Contains(failed, chosen.Bundle.Version) ||
		g.hasFailedElsewhere(chosen.Bundle) {
		return
	}
	g.Successor, err = g.read(ctx, chosen)
	if err != nil && !errors.Is(err, applier.ErrPulling) {
		g.warn("%s, which follows the failed version, cannot be read: %v", chosen.Bundle.Version, err)
	}
}

// read finds the chosen bundle's digest, version and needs: in the history if it can, else in the registry.
func (g *gatherer) read(ctx context.Context, chosen resolution) (_ Offer, err error) {
	offer := Offer{Bundle: chosen.Bundle, Path: chosen.Path, Skipped: chosen.Skipped}
	unread := Offer{Bundle: revision.Bundle{Reference: offer.Reference}, Path: offer.Path}
	if offer.Image == "" {
		offer.Image, err = g.pin(ctx, offer.Reference)
		if offer.Image == "" {
			return unread, err
		}
		if err != nil && !errors.Is(err, applier.ErrPulling) {
			g.warn("polling for a new image: %v", err)
		}
	}
	digest := offer.Digest()
	holds := func(rev *v1.ClusterExtensionRevision) bool { return revision.DigestOf(rev.Spec.Source.Image) == digest }
	var own registry.Fetched
	if rev := g.History.Last(holds); rev != nil && g.mayReuse(rev, offer.Bundle) {
		own.Member, _ = memberOf(rev) // Its warnings show once it runs.
		own.Version, own.Signer = revision.Version(rev), revision.BundleOf(rev).Signer
	} else if own, err = g.Images.Fetch(ctx, offer.Image); err != nil {
		return unread, err
	}
	// Only a bundle from a catalog waits for its dependencies, and only until its first write.
	if offer.Catalog != "" && !chosen.Rollback && !g.hasBegun(digest) {
		if offer.Missing, err = g.missing(ctx, own.Member.Listed(g.entry(ctx, &offer.Bundle)), true); err != nil {
			return unread, err
		}
	}
	offer.Signer, offer.Version = own.Signer, cmp.Or(offer.Version, own.Version)
	offer.Package = cmp.Or(offer.Package, own.Member.Package)
	if offer.Objection, err = g.askOperator(ctx, digest, offer.Version); err != nil {
		return unread, err
	}
	if len(offer.Path) == 0 || offer.Path[0] != offer.Version {
		offer.Path = []string{offer.Version}
	}
	return offer, nil
}

// pin returns a reference by digest. A tag keeps the digest that it has given a revision, unless it is polled.
func (g *gatherer) pin(ctx context.Context, reference string) (string, error) {
	known, maxAge := g.imageOf(reference), newTagAge
	if image := g.Extension.Spec.Source.Image; known != "" && image != nil && image.PollIntervalMinutes > 0 {
		maxAge = time.Duration(image.PollIntervalMinutes) * time.Minute
	} else if known != "" {
		return known, nil
	} else if chart := g.Extension.Spec.Source.Chart; chart != nil && g.Installed != nil && !g.hasOpenEdit() {
		maxAge = pollOf(chart) // An offer may wait for days, and nobody waits for it.
	}
	image, err := g.Images.Resolve(ctx, reference, maxAge)
	return cmp.Or(image, known), err
}

// entry returns what a bundle's catalog says of it, or nil.
func (g *gatherer) entry(ctx context.Context, bundle *revision.Bundle) *catalog.Bundle {
	if g.catalogs == nil && bundle.Catalog != "" {
		g.catalogs, _ = g.Catalogs(ctx) // Without them, the bundle's own word counts.
	}
	return entryIn(packageIn(g.catalogs, bundle.Catalog, bundle.Package), bundle)
}
