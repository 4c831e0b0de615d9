package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Release is one version of a chart in its repository.
type Release struct {
	Version   Version
	Reference string
	// Digest and Deprecated are known only from an index.
	Digest     string
	Deprecated bool
}

// ParseChartVersion reads a chart's version, which may begin with a v.
func ParseChartVersion(text string) (Version, error) {
	return ParseVersion(strings.TrimPrefix(text, "v"))
}

// SortReleases puts the newest first, and keeps the first of each version.
func SortReleases(releases []Release) []Release {
	slices.SortStableFunc(releases, func(a, b Release) int { return b.Version.compare(a.Version) })
	return slices.CompactFunc(releases, func(a, b Release) bool { return a.Version.compare(b.Version) == 0 })
}

// ChartQuery asks for the way through a chart's releases. Any may follow any other, so there is no graph to search.
type ChartQuery struct {
	Range Range
	// Minor passes through the newest patch of each minor version, also those below the Range.
	Minor bool
	// Installed is the version that has rolled out, and Begun one that is rolling out. Either may be nil.
	Installed, Begun *Version
	// Skip lists versions that are never chosen. Another patch stands in for one of them.
	Skip []string
	// Failed lists versions to leave out with no stand-in, since a step that is left out needs approval.
	Failed []string
}

// ChartQueryFor reads an extension's chart source.
func ChartQueryFor(source *v1.ChartSource) (ChartQuery, error) {
	versions, err := ParseRange(source.Version)
	if err != nil {
		return ChartQuery{}, fmt.Errorf("spec.source.chart.version: %w", err)
	}
	return ChartQuery{Range: versions, Minor: source.Step == v1.ChartStepMinor, Skip: source.SkipVersions}, nil
}

// Route returns the releases that the query leads through, in order, from those that SortReleases gave. At rest that
// is the installed one. It may also be empty, with no error, if the installed version stays.
// It leads down only to a version that the range names.
func (q ChartQuery) Route(releases []Release) ([]Release, error) {
	end := find(releases, func(r Release) bool {
		return q.isInstalled(r) && q.Range.Holds(r.Version) || q.wants(r) && !q.skips(r) && !isAmong(r.Version, q.Failed)
	})
	mayStay := q.Installed != nil && q.Range.Holds(*q.Installed)
	switch {
	case mayStay && (end == nil || end.Version.compare(*q.Installed) < 0):
		return nil, nil
	case end == nil:
		return nil, q.refusal(releases)
	case q.Installed != nil && end.Version.compare(*q.Installed) < 0 && !q.Range.Names(end.Version):
		return nil, fmt.Errorf("%s is older than the installed %s; set version to %[1]q to downgrade", end.Version,
			q.Installed)
	case !q.PassesThrough(end.Version):
		return []Release{*end}, nil
	}
	// Steps may lead into the range, but none leads out of it again.
	route, within := append(q.stepsTo(end.Version, releases), *end), mayStay
	for i, step := range route {
		if within && !q.wants(step) {
			return route[:i], nil
		}
		within = q.wants(step)
	}
	return route, nil
}

// PassesThrough reports whether other releases may lie on the way to a version.
func (q ChartQuery) PassesThrough(end Version) bool {
	return q.Minor && q.Installed != nil && compareMinors(*q.Installed, end) < 0
}

// stepsTo returns a release of each minor version from the installed one to before the end, the oldest first.
func (q ChartQuery) stepsTo(end Version, releases []Release) (steps []Release) {
	for _, r := range releases {
		if len(r.Version.Pre) > 0 || q.skips(r) || compareMinors(r.Version, end) >= 0 {
			continue
		}
		switch last := len(steps) - 1; {
		case last < 0 || compareMinors(r.Version, steps[last].Version) != 0:
			steps = append(steps, r)
		case q.wants(r) && !q.wants(steps[last]):
			steps[last] = r
		}
	}
	slices.Reverse(steps)
	return slices.DeleteFunc(steps, func(r Release) bool {
		// A patch of the minor version that is being left must not call a rollout back.
		overtaken := q.Begun != nil && compareMinors(r.Version, *q.Begun) < 0
		return r.Version.compare(*q.Installed) <= 0 || overtaken || isAmong(r.Version, q.Failed)
	})
}

// Above returns the releases that would follow a version if there were no range.
func (q ChartQuery) Above(version Version, releases []Release) []Release {
	q.Range, q.Installed, q.Begun, q.Failed = Range{}, &version, nil, nil
	route, _ := q.Route(releases) // With no range, the version can always stay.
	return slices.DeleteFunc(route, q.isInstalled)
}

func (q ChartQuery) isInstalled(r Release) bool {
	return q.Installed != nil && r.Version.compare(*q.Installed) == 0
}

// wants takes a pre-release only for a range that names one, as Helm does.
func (q ChartQuery) wants(r Release) bool {
	return q.Range.Holds(r.Version) && (q.Range.text != "" || len(r.Version.Pre) == 0)
}

func (q ChartQuery) skips(r Release) bool { return isAmong(r.Version, q.Skip) }

func (q ChartQuery) refusal(releases []Release) error {
	var all, skipped []string
	for _, r := range releases {
		all = append(all, r.Version.String())
		if q.wants(r) {
			skipped = append(skipped, r.Version.String())
		}
	}
	has := cmp.Or(firstFew(all, ", ", 15), "none")
	switch {
	case len(skipped) > 0:
		return fmt.Errorf("%s is in spec.source.chart.skipVersions; remove it there, or ask for another version",
			firstFew(skipped, ", ", 15))
	case q.Range.text == "":
		return fmt.Errorf("no version is a release; it has %s; ask for a pre-release by its version", has)
	}
	return fmt.Errorf("no version matches %q; it has %s", q.Range, has)
}

func compareMinors(a, b Version) int {
	return cmp.Or(cmp.Compare(a.Major, b.Major), cmp.Compare(a.Minor, b.Minor))
}

func isAmong(version Version, versions []string) bool {
	return slices.ContainsFunc(versions, func(text string) bool { return Range{text: text}.Names(version) })
}
