package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// A source's digest names the only content at which an extension may come to rest. It is looked for before the first
// hop, since a way that cannot end there would leave the operator at a version that nobody chose.

// ErrOtherDigest marks a source whose version and digest do not go together.
var ErrOtherDigest = errors.New("the digest does not match")

// digestIn returns the digest that a catalog or chart source asks for, or "".
func digestIn(source v1.SourceConfig) string {
	switch {
	case source.Catalog != nil:
		return source.Catalog.Digest
	case source.Chart != nil:
		return source.Chart.Digest
	}
	return ""
}

// bundles returns all that the extension has: the installed one, then those that ran, then the rest, the newest first.
func (g *gatherer) bundles() (all []revision.Bundle) {
	if g.known.installed != nil {
		all = append(all, *g.known.installed)
	}
	all = append(all, g.known.ran...)
	for _, rev := range slices.Backward(g.History.Except(revision.HasSucceeded)) {
		all = append(all, *revision.BundleOf(rev))
	}
	return all
}

func withDigest(bundles []revision.Bundle, digest string) *revision.Bundle {
	if at := slices.IndexFunc(bundles, func(b revision.Bundle) bool { return b.Digest() == digest }); at >= 0 {
		return &bundles[at]
	}
	return nil
}

func outsideRange(field, version string, wanted catalog.Range) error {
	return fmt.Errorf("%w: %s.digest is that of version %s, but %[2]s.version is %[4]q; correct one of them",
		ErrOtherDigest, field, version, wanted)
}

// findDigest returns the chart that has the spec's digest. A registry serves it wherever its tag has moved.
func (c chartChooser) findDigest(ctx context.Context) (*revision.Bundle, error) {
	found := withDigest(c.bundles(), c.source.Digest)
	if found == nil || !c.chart.Has(found.Reference) || c.versionOf(found) == nil {
		written, err := c.versionOfDigest(ctx)
		if err != nil {
			return nil, fmt.Errorf("looking for spec.source.chart.digest: %w", err)
		}
		version, err := catalog.ParseChartVersion(written)
		if err != nil {
			return nil, err
		}
		found = &revision.Bundle{
			Reference: c.chart.Reference(written), Image: c.chart.Image(written, c.source.Digest),
			Package: c.source.Name, Version: version.String(),
		}
	}
	if !c.query.Range.Holds(*c.versionOf(found)) {
		return nil, outsideRange("spec.source.chart", found.Version, c.query.Range)
	}
	return found, nil
}

// versionOfDigest pulls the chart, so that no hop begins on the way to one that cannot be had.
func (c chartChooser) versionOfDigest(ctx context.Context) (string, error) {
	if !c.chart.IsIndexed() {
		fetched, err := c.Images.Fetch(ctx, c.chart.Image("", c.source.Digest))
		return fetched.Version, err
	}
	version, exact := c.query.Range.Exact()
	if !exact {
		releases, err := c.releases(ctx, Listing{MaxAge: awaitedChartPoll})
		at := slices.IndexFunc(releases, func(r catalog.Release) bool { return r.Digest == c.source.Digest })
		if at < 0 {
			return "", cmp.Or(err, fmt.Errorf("%w: the index gives it for no version of %s; it may have been published "+
				"again with other content; set spec.source.chart.version to the one that is meant", ErrOtherDigest, c.chart))
		}
		version = releases[at].Version
	}
	_, err := c.Images.Fetch(ctx, c.chart.Image(version.String(), c.source.Digest))
	return version.String(), err
}

// aimAt has the query end at the version with a digest, as far as that can be told without a registry. It returns the
// bundle itself if that has run.
func (c *chooser) aimAt(digest string, catalogs []catalog.Catalog) (ran *revision.Bundle, _ error) {
	had := c.ran
	if c.installed != nil {
		had = slices.Concat([]revision.Bundle{*c.installed}, had)
	}
	ran = withDigest(had, digest)
	entry := c.listed(cmp.Or(ran, c.digested))
	for _, from := range catalogs {
		for _, b := range cmp.Or(from.Index.Packages[c.query.Package], &catalog.Package{}).Bundles {
			if revision.DigestOf(b.Image) == digest && (entry == nil || !c.query.Range.Holds(entry.Version)) {
				entry = &b
			}
		}
	}
	version, known := c.query.Range.Exact()
	if entry != nil {
		version, known = entry.Version, true
		if !c.query.Range.Holds(version) {
			return nil, outsideRange("spec.source.catalog", version.String(), c.query.Range)
		}
	}
	if known {
		c.query = c.query.EndingAt(version)
	}
	return ran, nil
}

// chooseByDigest is choose for a filter with a digest. A catalog may name its images by tag, so it may ask the registry.
func (g *gatherer) chooseByDigest(ctx context.Context, filter *v1.CatalogFilter) (resolution, error) {
	known := g.known
	known.digested = withDigest(g.bundles(), filter.Digest)
	chosen, err := g.chooseAndCompare(ctx, filter, known)
	if !errors.Is(err, ErrOtherDigest) || known.digested != nil || chosen.Last.Reference == "" {
		return chosen, err
	}
	wanted, _ := catalog.ParseRange(filter.Version) // The choice has gone by it.
	if _, exact := wanted.Exact(); exact {
		return chosen, err
	}
	// The digest may be that of an earlier version in the range.
	fetched, fetchErr := g.Images.Fetch(ctx, registry.Scope(chosen.Last.Reference)+"@"+filter.Digest)
	if fetchErr != nil {
		return chosen, err
	}
	known.digested = &revision.Bundle{Package: filter.PackageName, Version: fetched.Version}
	return g.chooseAndCompare(ctx, filter, known)
}

func (g *gatherer) chooseAndCompare(ctx context.Context, filter *v1.CatalogFilter, known known) (resolution, error) {
	chosen, err := choose(filter, g.catalogs, known)
	if err != nil {
		return chosen, err
	}
	last := cmp.Or(chosen.Last, chosen.Bundle)
	if had := known.digested; had != nil && had.Reference == last.Reference {
		last.Image = had.Image
	}
	if last.Image == "" {
		last.Image, err = g.Images.Resolve(ctx, last.Reference, newTagAge)
		if last.Image == "" {
			return chosen, err
		}
	}
	if last.Digest() != filter.Digest {
		return chosen, fmt.Errorf("%w: spec.source.catalog.digest is %s, but %s %s is the image %s; if it has been "+
			"published again and you trust that, set the new digest", ErrOtherDigest, filter.Digest, last.Package,
			last.Version, last.Image)
	}
	chosen.Last = last
	if len(chosen.Path) < 2 {
		chosen.Bundle = last
	}
	return chosen, nil
}
