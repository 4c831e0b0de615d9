package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// Installed is the bundle and config that last rolled out.
type Installed struct {
	revision.Stamp
	// Recorded is true if a revision of Revisor's stands for it. After a restore, a deleted history, an orphaning
	// uninstall or a move from another installer none does, and only then do the other fields count.
	Recorded bool
	// Inputs is its config, or nil if that is lost.
	Inputs *applier.Config
	// Unusable is true if it cannot be rendered again.
	Unusable bool
	// OtherWorkloads is true if rendering it again may change its workloads, as another proxy does. It is set only during
	// a restore, and while the proxy is in doubt.
	OtherWorkloads bool
	// Absent is true if none of its workloads exists, as in a new cluster.
	Absent bool
}

// InstalledOf returns what an extension's annotation says that it runs, or nil.
func InstalledOf(extension *v1.ClusterExtension) *revision.Stamp {
	return revision.ParseStamp(extension.Annotations[v1.InstalledBundleAnnotation])
}

// Note returns the next value of that annotation. Another revision of the same bundle and config changes nothing.
func Note(facts Facts, history revision.History) string {
	old, noted := facts.Extension.Annotations[v1.InstalledBundleAnnotation], InstalledOf(facts.Extension)
	if facts.isBeingRestored() {
		return old // Until the revisions are back, the objects of a stuck rollout would pass for what is installed.
	}
	var stamp revision.Stamp
	if rev := history.Installed(); revision.HasKey(rev) {
		stamp = revision.StampOf(rev)
	} else if found := facts.Installed; found != nil {
		// A revision that is restored in the middle of its rollout speaks for itself, and the note is the way back.
		if noted == nil || history.Live().With(found.Content()) == nil {
			stamp = found.Stamp
		}
	}
	if stamp.Reference == "" || noted != nil && noted.Bundle == stamp.Bundle && noted.ConfigHash == stamp.ConfigHash &&
		noted.RolledBackFrom == stamp.RolledBackFrom && noted.Output == stamp.Output {
		return old
	}
	stamp.NotedFor = facts.Extension.UID
	return stamp.String()
}

// unrecorded holds another bundle until what is installed has a revision again. Without one there would be no risks to
// compare, no operator to ask, and no way back. Only a change that somebody wants may go on if that cannot be had.
func unrecorded(facts Facts, goal revision.Content) *Hold {
	installed, running := facts.Installed, facts.running()
	if installed != nil && installed.ConfigHash != "" && running.ConfigHash == "" && len(facts.Next.Path) > 1 {
		return &Hold{Gate: v1.GateHistory, Reason: v1.ReasonBlocked, Blocks: true, Message: fmt.Sprintf(
			"the config of %s is lost, and the spec's may be meant only for %s; ask for the next version, %s, with a config that fits it",
			installed.Version, facts.Next.destination(), facts.Next.Version)}
	}
	if installed == nil || installed.Recorded || running.ConfigHash == "" || running.BundleDigest != installed.Digest() {
		return nil
	}
	failing := installed.Unusable || slices.ContainsFunc(facts.History.Live(), func(rev *v1.ClusterExtensionRevision) bool {
		return revision.ContentOf(rev) == running && revision.IsStalled(rev)
	})
	if failing && (facts.wasAsked() || facts.isApproved(goal)) {
		return nil
	}
	return &Hold{Gate: v1.GateHistory, Reason: v1.ReasonRollingOut, Message: fmt.Sprintf(
		"%s waits until %s, which was found running, has a revision again; if that fails, ask for %[1]s by its version",
		facts.Next.Version, installed.Version)}
}

// findInstalled reads the history, or else the traces that outlast it.
func (g *gatherer) findInstalled(ctx context.Context) error {
	if rev := g.History.Installed(); revision.HasKey(rev) {
		g.Installed = &Installed{Stamp: revision.StampOf(rev), Recorded: true}
		return nil
	}
	stamps, err := g.traces(ctx)
	if err != nil {
		return fmt.Errorf("looking for what runs already: %w", err)
	}
	// An upgrade that another installer had begun has changed objects, so it is finished unless the spec rules it out.
	former := g.History.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return revision.HasSucceeded(rev) || !revision.HasKey(rev) && !g.excludes(revision.BundleOf(rev))
	})
	if revision.HasKey(former) {
		former = nil // It has moved in since.
	}
	if former != nil {
		reference := revision.BundleOf(former).Reference
		stamps = slices.DeleteFunc(stamps, func(stamp revision.Stamp) bool { return stamp.Reference != reference })
		if len(stamps) == 0 {
			stamps = append(stamps, revision.StampOf(former))
		}
	}
	if len(stamps) == 0 {
		needsApproval := func(rev *v1.ClusterExtensionRevision) bool { return g.annotations(rev).NeedsApproval }
		g.Unidentified = len(g.workloads) > 0 && !g.UnderHelm && len(g.History.Except(needsApproval)) == 0
		return nil
	}
	g.Installed = &Installed{Stamp: slices.MaxFunc(stamps, revision.CompareStamps)}
	g.Installed.Absent = g.workloads != nil && len(g.workloads) == 0
	if g.Installed.Image == "" && g.Installed.Reference != "" {
		g.Installed.Image, err = g.Images.Resolve(ctx, g.Installed.Reference, newTagAge)
		if err != nil && !g.excludes(&g.Installed.Bundle) {
			return err
		}
	}
	return g.findInstalledConfig(ctx, former)
}

// traces returns the stamp on the extension, and those on its objects unless a revision says what they have.
func (g *gatherer) traces(ctx context.Context) (stamps []revision.Stamp, err error) {
	noted := InstalledOf(g.Extension)
	if noted != nil {
		stamps = append(stamps, *noted)
	}
	if running := g.History.Running(); g.Workloads == nil || revision.HasKey(running) {
		return stamps, nil
	}
	var texts []string
	g.workloads, texts, err = g.Workloads(ctx, g.Extension)
	if err != nil || len(g.workloads) == 0 {
		return stamps, err
	}
	repositories, err := g.repositories(ctx, noted)
	for _, text := range texts {
		// Whoever may write to an object can forge its stamp, so a stamp must not bring in an image from elsewhere.
		stamp := revision.ParseStamp(text)
		if stamp != nil && repositories[registry.Scope(stamp.Image)] && repositories[registry.Scope(stamp.Reference)] {
			stamps = append(stamps, *stamp)
		}
	}
	return stamps, err
}

// repositories returns those from which the extension's source takes bundles, or has taken one.
func (g *gatherer) repositories(ctx context.Context, noted *revision.Stamp) (map[string]bool, error) {
	var images []string
	if noted != nil {
		images = append(images, noted.Image)
	}
	switch source := g.Extension.Spec.Source; {
	case source.Image != nil:
		images = append(images, source.Image.Ref)
	case source.Chart != nil:
		chart, _ := registry.ParseChartName(source.Chart.Repository, source.Chart.Name) // Resolving says what is wrong.
		images = append(images, chart.Reference("0.0.0"))
	default:
		catalogs, err := g.Catalogs(ctx)
		selector, selectorErr := catalog.NewSelector(source.Catalog.Selector)
		if err := errors.Join(err, selectorErr); err != nil {
			return nil, err
		}
		for _, c := range selector.Select(catalogs).Loaded {
			for _, bundle := range cmp.Or(c.Index.Packages[source.Catalog.PackageName], &catalog.Package{}).Bundles {
				images = append(images, bundle.Image)
			}
		}
	}
	repositories := map[string]bool{}
	for _, image := range images {
		repositories[registry.Scope(image)] = true
	}
	delete(repositories, "")
	return repositories, nil
}

// findInstalledConfig looks in the spec, the history and the store. former is another installer's revision, or nil.
func (g *gatherer) findInstalledConfig(ctx context.Context, former *v1.ClusterExtensionRevision) (err error) {
	installed := g.Installed
	same := g.History.Live().Last(func(rev *v1.ClusterExtensionRevision) bool {
		return revision.HasKey(rev) && rev.Spec.Key.BundleDigest == installed.Digest() &&
			(installed.ConfigHash == "" || installed.ConfigHash == rev.Spec.Key.ConfigHash)
	})
	if same != nil {
		installed.ConfigHash = same.Spec.Key.ConfigHash
	}
	var config applier.Config
	switch wasRelease := former != nil && former.Spec.Source.Image != ""; {
	case g.Config != nil && installed.ConfigHash == g.ConfigHash:
		config = *g.Config
	case same != nil:
		config, err = applier.ConfigOf(ctx, g.Store, same)
	case installed.ConfigHash != "" || wasRelease:
		config = installOptions(g.Extension)
		if installed.Config.Name != "" {
			config.Inline, err = g.Store.GetOwn(ctx, g.Extension.Name, installed.Config)
		}
		if installed.Values.Name != "" && err == nil {
			config.Values, err = g.Store.GetOwn(ctx, g.Extension.Name, installed.Values)
		}
	case g.Config == nil, former == nil && g.Config.Inline != nil && g.excludes(&installed.Bundle):
		return nil // The spec's config may be meant only for the bundle that the spec asks for.
	default:
		config = *g.Config
	}
	if kube.IsTransient(err) {
		return err
	}
	hash, hashErr := config.Hash()
	if errors.Join(err, hashErr) != nil || installed.ConfigHash != "" && installed.ConfigHash != hash {
		g.warn("%s runs with a config that is no longer stored, so it gets no repair and no new proxy; "+
			"put that config back in the spec, or let the spec's change roll out", installed.Version)
		return nil
	}
	installed.Inputs, installed.ConfigHash = &config, hash
	return nil
}

// tryInstalled finds out whether what runs without a revision can be given one, and whether that would change it.
func (g *gatherer) tryInstalled(ctx context.Context) {
	running := g.running()
	if g.Memo == nil || g.Installed == nil || g.Installed.Recorded || g.History.Live().With(running) != nil {
		return
	}
	mayLoseProxy := len(g.workloads) > 0 && (g.isBeingRestored() || g.ProxyDoubt != "")
	g.Installed.OtherWorkloads = mayLoseProxy
	wantsAnother := g.Next.Digest() != running.BundleDigest &&
		(g.wasAsked() || g.Extension.Spec.Rollout.ApprovedVersion != "")
	if running.BundleDigest == "" || running.ConfigHash == "" || !wantsAnother && !mayLoseProxy {
		return
	}
	draft, err := Draft(ctx, g.Store, g.Facts, running)
	g.Installed.OtherWorkloads = mayLoseProxy && (err != nil || g.changesWorkloads(draft))
	g.Installed.Unusable = err != nil && !errors.Is(err, applier.ErrPulling)
}
