package export

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// catalogHops is how many of a catalog's earlier versions are pinned. maxListed is the API's limit for a list.
	catalogHops = 16
	maxListed   = 64
)

// pin puts what has last rolled out in place of what the spec asks for.
func (m *Manifest) pin(ctx context.Context, from Sources, live *v1.ClusterExtension, history revision.History) error {
	stamp, installed := extension.InstalledOf(live), history.Installed()
	if revision.HasKey(installed) {
		stamp = new(revision.StampOf(installed))
		install, source := &m.Spec.Install, installed.Spec.Source
		install.CollisionProtection = installed.Spec.CollisionProtection
		install.CreateNamespace, install.UserRoles = source.CreateNamespace, source.UserRoles
	}
	if stamp == nil || stamp.Image == "" {
		return ErrNotInstalled
	}
	if revision.FailedVerification(installed) {
		return fmt.Errorf(`%s has failed its verification; run "revisor rollback %s", or mend it and run "revisor retry %[2]s"`,
			revision.Version(installed), live.Name)
	}
	if revision.IsWatched(installed) && revision.VerificationOf(installed).Awaited {
		m.note("has %s, whose verification has no verdict yet", revision.Version(installed))
	} else if condition.Of(live.Status.Conditions, v1.TypeVerified).Reason == v1.ReasonNotVerified {
		m.note("has %s, under which no custom resource has been verified", stamp.Version)
	}
	// What runs names a chart only by its reference, from which no source can be made.
	if chart := m.Spec.Source.Chart; stamp.IsManifests() && m.Spec.Source.Image == nil && stamp.Catalog == "" &&
		(chart == nil || !isFrom(chart, stamp.Bundle)) {
		return fmt.Errorf("it runs the chart %s, and its spec names another source; let that roll out, or put the source back",
			stamp.Reference)
	}
	if running := history.Running(); running != nil && revision.ContentOf(running) != stamp.Content() {
		m.note("has what last rolled out, and not %s, which has begun", extension.Describe(running))
	}
	inline, err := runningConfig(ctx, from, live, stamp.Config)
	if err != nil {
		return err
	}
	m.setInline(inline)
	if err := m.checkValues(ctx, from, live, stamp.Values); err != nil {
		return err
	}
	m.pinSource(ctx, from, live, history, stamp.Bundle)
	return nil
}

// checkValues makes sure that the sources of valuesFrom, which the manifest only names, still give the values that run.
func (m *Manifest) checkValues(ctx context.Context, from Sources, live *v1.ClusterExtension, running v1.ContentRef) error {
	pinned := live.DeepCopy()
	pinned.Spec.Config = m.Spec.Config
	switch digest, isSourced, err := extension.ValuesDigest(ctx, from.GetValues, pinned); {
	case !isSourced:
	case apierrors.IsForbidden(err):
		m.note("has a valuesFrom that you may not read, and that may have changed since its values rolled out")
	case err != nil:
		return err
	case digest != running.Digest:
		return errors.New("its valuesFrom no longer holds the values that run; let the new ones roll out, or put the old ones back")
	}
	return nil
}

// runningConfig takes the spec's if that is the one, since only an administrator may read the store.
func runningConfig(ctx context.Context, from Sources, live *v1.ClusterExtension, ref v1.ContentRef) ([]byte, error) {
	if ref.Name == "" {
		return nil, nil
	}
	if config := live.Spec.Config; config != nil && config.Inline != nil {
		if parsed, err := render.ParseConfig(config.Inline.Raw); err == nil && fingerprint.Digest(parsed.Canonical()) == ref.Digest {
			return config.Inline.Raw, nil
		}
	}
	inline, err := from.Stored(ctx, ref)
	if apierrors.IsForbidden(err) {
		return nil, errors.New("the config that runs is not the spec's, and is only in Revisor's Secrets, which you may not read")
	} else if err != nil {
		return nil, fmt.Errorf("reading the config that runs: %w", err)
	}
	return inline, nil
}

func (m *Manifest) pinSource(
	ctx context.Context, from Sources, live *v1.ClusterExtension, history revision.History, runs revision.Bundle,
) {
	order, source := history.Order(), &m.Spec.Source
	isEarlier := func(version string) bool { return order.Compare(version, runs.Version) < 0 }
	var hops []v1.HopDigest
	for _, rev := range slices.Backward(history.Worked().Only(revision.HasKey)) {
		version := revision.Version(rev)
		if isEarlier(version) && !hasHop(hops, version) && revision.BundleOf(rev).Package == runs.Package && len(hops) < maxListed {
			hops = append(hops, v1.HopDigest{Version: version, Digest: rev.Spec.Key.BundleDigest})
		}
	}
	// What was left out here is left out there, and what runs is not.
	skips := func(versions []string) []string {
		for _, rev := range history.Only(revision.HasSucceeded) {
			versions = append(versions, revision.AnnotationsOf(rev).Skipped...)
			if revision.FailedVerification(rev) && !hasHop(hops, revision.Version(rev)) {
				versions = append(versions, revision.Version(rev))
			}
		}
		for _, failed := range live.Status.FailedBundles {
			if failed.Version != "" && !hasHop(hops, failed.Version) {
				versions = append(versions, failed.Version)
			}
		}
		versions = slices.DeleteFunc(versions, func(version string) bool { return !isEarlier(version) })
		versions = slices.Compact(slices.SortedFunc(slices.Values(versions), order.Compare))
		return versions[max(0, len(versions)-maxListed):]
	}
	switch chart, filter := source.Chart, source.Catalog; {
	case runs.Catalog != "":
		if filter == nil || filter.PackageName != runs.Package {
			filter = &v1.CatalogFilter{PackageName: runs.Package}
		}
		filter.Version, filter.Digest, filter.SkipVersions = runs.Version, runs.Digest(), skips(filter.SkipVersions)
		filter.HopDigests = hops
		m.pinCatalogHops(ctx, from, filter, runs)
		*source = v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: filter}
	case chart != nil && isFrom(chart, runs):
		chart.Version, chart.Digest, chart.SkipVersions = runs.Version, runs.Digest(), skips(chart.SkipVersions)
		chart.PollIntervalMinutes, chart.HopDigests = 0, nil
		if chart.Step == v1.ChartStepMinor {
			chart.HopDigests = hops
		}
	default:
		*source = v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: runs.Image}}
	}
}

func isFrom(chart *v1.ChartSource, runs revision.Bundle) bool {
	name, err := registry.ParseChartName(chart.Repository, chart.Name)
	return err == nil && name.Has(runs.Reference)
}

func hasHop(hops []v1.HopDigest, version string) bool {
	return slices.ContainsFunc(hops, func(hop v1.HopDigest) bool { return hop.Version == version })
}

// pinCatalogHops adds the earlier versions that the history lacks, as the catalog has them today. It also drops the
// channels if an edit that waits has led them away from what runs.
func (m *Manifest) pinCatalogHops(ctx context.Context, from Sources, filter *v1.CatalogFilter, runs revision.Bundle) {
	catalogs, _ := from.Catalogs() // The note below covers that.
	at := slices.IndexFunc(catalogs, func(c catalog.Listed) bool { return c.Name == runs.Catalog && c.Index != nil })
	if at < 0 || catalogs[at].Index.Packages[runs.Package] == nil {
		m.note("pins only the hops that ran here, since the package cannot be read from the catalog %s", runs.Catalog)
		return
	}
	pkg := catalogs[at].Index.Packages[runs.Package]
	isFollowed := func(name string) bool {
		return len(filter.Channels) == 0 || slices.ContainsFunc(pkg.Channels, func(channel catalog.Channel) bool {
			return slices.Contains(filter.Channels, channel.Name) &&
				slices.ContainsFunc(channel.Entries, func(entry catalog.Entry) bool { return entry.Name == name })
		})
	}
	if !isFollowed(runs.Name) {
		filter.Channels = nil
	}
	earlier := slices.DeleteFunc(slices.Clone(pkg.Bundles), func(b catalog.Bundle) bool { // The newest come first.
		return revision.CompareVersions(b.Version.String(), runs.Version) >= 0 || !isFollowed(b.Name)
	})
	for _, b := range earlier[:min(len(earlier), catalogHops)] {
		version := b.Version.String()
		if hasHop(filter.HopDigests, version) || slices.Contains(filter.SkipVersions, version) || len(filter.HopDigests) == maxListed {
			continue
		}
		if image, err := from.Resolve(ctx, b.Image); err == nil {
			filter.HopDigests = append(filter.HopDigests, v1.HopDigest{Version: version, Digest: revision.DigestOf(image)})
		} else {
			m.note("does not pin the hop %s: %v", version, err)
		}
	}
}
