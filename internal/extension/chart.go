package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	defaultChartPoll = 30 * time.Minute
	// awaitedChartPoll is for a repository that has yet to get the version that is asked for.
	awaitedChartPoll = time.Minute
)

// Charts reads the repositories of charts.
type Charts interface {
	// Releases may return applier.ErrPulling. Beside another error, it may give its last answer.
	Releases(context.Context, Listing) ([]catalog.Release, error)
}

// Listing asks for the versions of a chart.
type Listing struct {
	Chart registry.ChartName
	// Only, if it is one version, says that no other is needed.
	Only catalog.Range
	// An answer may be given again until MaxAge is over, or until the extension's Source changes.
	MaxAge time.Duration
	Source string
	// Optional is true if nothing waits for the answer, so that a failure is not tried again before MaxAge is over.
	Optional bool
}

func pollOf(source *v1.ChartSource) time.Duration {
	const aYear = 365 * 24 * 60 // More minutes could overflow.
	return cmp.Or(time.Duration(min(source.PollIntervalMinutes, aYear))*time.Minute, defaultChartPoll)
}

// chartChooser holds what one choice of a chart's version goes by.
type chartChooser struct {
	*gatherer
	source *v1.ChartSource
	chart  registry.ChartName
	query  catalog.ChartQuery
	// named is the chart that the spec names by its version or digest. It is nil for a range.
	named *revision.Bundle
}

// chooseChart is choose for a chart. It leaves out the failed versions.
func (g *gatherer) chooseChart(ctx context.Context, failed []string) (chosen resolution, err error) {
	c := chartChooser{gatherer: g, source: g.Extension.Spec.Source.Chart}
	chosen.Conditions = append(chosen.Conditions, condition.Unknown(v1.TypeUpgradeAvailable, v1.ReasonUnresolved,
		"the chart's versions are not known"))
	if c.Preview && c.isPinned() {
		return chosen, nil // A rollback does not wait for a repository that hangs.
	}
	if c.chart, err = registry.ParseChartName(c.source.Repository, c.source.Name); err != nil {
		return chosen, err
	}
	if c.query, err = catalog.ChartQueryFor(c.source); err != nil {
		return chosen, err
	}
	c.query.Failed = failed
	c.query.Installed = c.versionOf(g.known.installed)
	c.query.Begun = c.versionOf(revision.BundleOf(g.History.Running()))
	if _, exact := c.query.Range.Exact(); exact || c.source.Digest != "" {
		c.observe(policy.NotPolled)
		c.named, err = c.findNamed(ctx)
	}
	if err != nil {
		return chosen, err
	}
	releases, err := c.list(ctx)
	if err != nil {
		c.Unlisted = err
		c.keepOffers(&chosen, err)
		return chosen, err
	}
	route, err := c.route(releases)
	if err != nil && c.named == nil && len(failed) == 0 {
		if sooner, _ := c.releases(ctx, Listing{MaxAge: awaitedChartPoll}); sooner != nil {
			releases = sooner
			route, err = c.route(releases)
		}
	}
	if c.named == nil {
		c.observe(digestOfVersions(releases))
	}
	if err != nil {
		return chosen, fmt.Errorf("%s: %w", c.chart, err)
	}
	for _, hop := range route {
		chosen.Path = append(chosen.Path, hop.Version)
	}
	chosen.Bundle, chosen.Hops, chosen.Last = route[0], route, route[len(route)-1]
	c.addOffers(ctx, &chosen, releases)
	return chosen, c.followEarlierWave(ctx, &chosen.Bundle)
}

// versionOf is nil for no bundle, and for one that is not a version of this chart.
func (c chartChooser) versionOf(bundle *revision.Bundle) *catalog.Version {
	if bundle == nil || bundle.Package != c.source.Name {
		return nil
	}
	version, err := catalog.ParseChartVersion(bundle.Version)
	if err != nil {
		return nil
	}
	return &version
}

func (c chartChooser) releases(ctx context.Context, listing Listing) ([]catalog.Release, error) {
	listing.Chart, listing.Source = c.chart, c.Source
	return c.Charts.Releases(ctx, listing)
}

// fromHistory returns the chart that the extension has for a version, or nil. So a version keeps the content that it
// was first given, however often it is published again, and going back to it needs no repository.
func (c chartChooser) fromHistory(wanted catalog.Range) *revision.Bundle {
	for _, bundle := range c.bundles() {
		if version := c.versionOf(&bundle); version != nil && wanted.Names(*version) && c.chart.Has(bundle.Reference) {
			return &bundle
		}
	}
	return nil
}

// bundleOf returns the chart to run for a release.
func (c chartChooser) bundleOf(release catalog.Release) revision.Bundle {
	version := release.Version.String()
	if had := c.fromHistory(catalog.RangeOf(release.Version)); had != nil && c.versionOf(had).String() == version {
		return *had
	}
	return revision.Bundle{Reference: release.Reference, Package: c.source.Name, Version: version}
}

func (c chartChooser) findNamed(ctx context.Context) (*revision.Bundle, error) {
	if c.source.Digest != "" {
		return c.findDigest(ctx)
	}
	if had := c.fromHistory(c.query.Range); had != nil {
		return had, nil
	}
	releases, err := c.releases(ctx, Listing{Only: c.query.Range, MaxAge: awaitedChartPoll})
	if releases == nil {
		return nil, err
	}
	route, err := catalog.ChartQuery{Range: c.query.Range}.Route(releases)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.chart, err)
	}
	return new(c.bundleOf(route[0])), nil
}

// list returns the repository's versions, or none if the way is known without them.
func (c chartChooser) list(ctx context.Context) ([]catalog.Release, error) {
	if c.named != nil && (c.named.Image != "" && c.hasBegun(c.named.Digest()) || !c.query.PassesThrough(*c.versionOf(c.named))) {
		return nil, nil
	}
	releases, err := c.releases(ctx, Listing{MaxAge: pollOf(c.source)})
	if releases == nil {
		return nil, err
	}
	if err != nil {
		c.warnOnce("polling for new versions: " + err.Error())
		c.pollFails = true
	}
	return releases, nil
}

func (g *gatherer) warnOnce(warning string) {
	if !slices.Contains(g.Warnings, warning) {
		g.Warnings = append(g.Warnings, warning)
	}
}

// route returns the charts that the extension goes through. There is at least one.
func (c chartChooser) route(releases []catalog.Release) (bundles []revision.Bundle, _ error) {
	if c.named != nil {
		end := *c.versionOf(c.named)
		c.query.Range, releases = catalog.RangeOf(end), append([]catalog.Release{{Version: end}}, c.preferPinned(releases)...)
	}
	route, err := c.query.Route(releases)
	if err != nil {
		return nil, err
	}
	for _, release := range route {
		bundles = append(bundles, c.bundleOf(release))
	}
	switch {
	case c.named != nil:
		return append(bundles[:max(0, len(bundles)-1)], *c.named), nil
	case len(route) == 0:
		if had := c.known.installed; !c.chart.Has(had.Reference) {
			c.warnOnce(fmt.Sprintf("it stays at %s from %s, since %s leads no further", had.Version, had.Reference, c.chart))
		}
		return []revision.Bundle{*c.known.installed}, nil
	}
	return bundles, nil
}

// preferPinned leaves out the other patches of each minor version for which hopDigests names one that may run.
func (c chartChooser) preferPinned(releases []catalog.Release) []catalog.Release {
	isPinned := func(release catalog.Release) bool {
		names := func(text string) bool { return strings.TrimPrefix(text, "v") == release.Version.String() }
		return slices.ContainsFunc(c.source.HopDigests, func(hop v1.HopDigest) bool { return names(hop.Version) }) &&
			!slices.ContainsFunc(slices.Concat(c.source.SkipVersions, c.query.Failed), names)
	}
	pinned := slices.DeleteFunc(slices.Clone(releases), func(release catalog.Release) bool { return !isPinned(release) })
	return slices.DeleteFunc(slices.Clone(releases), func(release catalog.Release) bool {
		return !isPinned(release) && slices.ContainsFunc(pinned, func(other catalog.Release) bool {
			return other.Version.Major == release.Version.Major && other.Version.Minor == release.Version.Minor
		})
	})
}

// observe tells the policies which versions the extension has seen, so that a later wave cannot go by having polled first.
func (c chartChooser) observe(digest string) {
	if len(c.Facts.Policies) > 0 {
		c.CatalogsDigest = digest
	}
}

func digestOfVersions(releases []catalog.Release) string {
	var versions []byte
	for _, release := range releases {
		versions = fmt.Appendln(versions, release.Version)
	}
	return shortDigest(versions)
}

// followEarlierWave gives an upgrade that nobody asked for the content that a lower wave of its policies runs as
// that version. Otherwise a version that is published again would reach a later wave untried.
func (c chartChooser) followEarlierWave(ctx context.Context, next *revision.Bundle) error {
	if next.Image != "" || len(c.Facts.Policies) == 0 || c.Installed == nil || c.hasOpenEdit() {
		return nil
	}
	others, err := c.Extensions(ctx)
	ownWave, _ := policy.WaveOf(c.Extension) // Status tells of a bad label.
	for i := range others {
		theirs := InstalledOf(&others[i])
		sharesPolicy := slices.ContainsFunc(c.Facts.Policies, func(p policy.Policy) bool { return p.Selects(&others[i]) })
		wave, _ := policy.WaveOf(&others[i])
		if sharesPolicy && wave < ownWave && theirs != nil && theirs.Reference == next.Reference && theirs.Image != "" {
			next.Image = c.chart.Image(next.Version, theirs.Digest())
		}
	}
	return err
}

// addOffers says what the repository has beyond the installed version. For a named version it looks only for that.
func (c chartChooser) addOffers(ctx context.Context, chosen *resolution, releases []catalog.Release) {
	if releases == nil && !c.Preview {
		var err error
		if releases, err = c.releases(ctx, Listing{MaxAge: pollOf(c.source), Optional: true}); err != nil {
			c.keepOffers(chosen, err)
			return
		}
	}
	if len(releases) == 0 {
		return
	}
	upgrade := condition.False(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is held back")
	if held := c.query.Above(*c.versionOf(&chosen.Last), releases); len(held) > 0 {
		why := fmt.Sprintf("spec.source.chart.version is %q", c.source.Version)
		if c.source.Digest != "" {
			why = "spec.source.chart.digest is set"
		}
		upgrade = condition.True(v1.TypeUpgradeAvailable, v1.ReasonOutsideVersionRange,
			fmt.Sprintf("%s is available, but %s", held[len(held)-1].Version, why))
	}
	if c.pollFails && upgrade.Reason == v1.ReasonUpToDate {
		upgrade = chosen.Conditions[0]
	}
	var deprecated string
	if releases[0].Deprecated { // Helm goes by the newest version too.
		deprecated = "the chart " + c.source.Name + " is deprecated"
	}
	chosen.Conditions = append(chosen.Conditions[:0], upgrade, deprecation(v1.TypeDeprecated, deprecated))
	if c.query.Installed == nil {
		return
	}
	if above := c.query.Above(*c.query.Installed, releases); len(above) > 0 {
		chosen.Available = &v1.AvailableVersions{
			Next: above[0].Version.String(), Latest: above[len(above)-1].Version.String(),
		}
		if c.Order.Compare(chosen.Bundle.Version, c.known.installed.Version) > 0 {
			chosen.Available.Next = chosen.Bundle.Version
		}
	}
}

// keepOffers words a listing that has no answer. One that is only slow, as after a restart, changes nothing in status.
func (c chartChooser) keepOffers(chosen *resolution, cause error) {
	status := c.Extension.Status
	if !errors.Is(cause, applier.ErrPulling) || status.ObservedGeneration != c.Extension.Generation {
		chosen.Conditions[0].Message += ": " + cause.Error()
		return
	}
	chosen.Conditions, chosen.Available = nil, status.Available
	for _, kind := range []string{v1.TypeUpgradeAvailable, v1.TypeDeprecated} {
		if old := meta.FindStatusCondition(status.Conditions, kind); old != nil {
			chosen.Conditions = append(chosen.Conditions, *old)
		}
	}
}

// restsUnlisted reports whether a problem is only that no upgrade can be looked for. All that was asked for runs then,
// so the extension is as ready as it was before the controller lost its list of versions.
func (g *gatherer) restsUnlisted(problem error) bool {
	if g.Unlisted == nil || !errors.Is(problem, g.Unlisted) || g.Preview || g.Installed == nil || !g.Installed.Recorded {
		return false
	}
	configured := revision.Content{BundleDigest: g.running().BundleDigest, ConfigHash: g.ConfigHash}
	if g.hasOpenEdit() || g.configWaits() || g.heldFailure(configured) != nil || g.isAutoRollback(g.History.Running()) {
		return false
	}
	if !errors.Is(problem, applier.ErrPulling) {
		g.warn("polling for new versions: %v", problem)
	}
	return true
}
