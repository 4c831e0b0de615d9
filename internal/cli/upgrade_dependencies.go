package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	ext "github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// dependentUpgrade gives each hop of an upgrade what it needs, in turn. Hops may need one exact version after another.
type dependentUpgrade struct {
	*dependencyPlanner
	wait *waitFlags
	// wanted is the extension as it will be.
	wanted *v1.ClusterExtension
}

// step is an extension to create, or to give another version.
type step struct {
	catalog.Dependency
	extension *v1.ClusterExtension
	upgrade   bool
	version   string
}

// result returns the extension as the step leaves it.
func (s step) result() *v1.ClusterExtension {
	extension := s.extension.DeepCopy()
	if s.upgrade {
		extension.Spec.Source.Catalog.Version = s.version
	}
	return extension
}

// run calls edit to save the extension's own spec. It reports whether the extension has all that it needs.
func (u dependentUpgrade) run(edit func() error) (bool, error) {
	root, err := u.root(u.wanted)
	var steps []step
	if err == nil {
		steps, err = u.stepsFor(root)
	}
	if err != nil {
		return false, fmt.Errorf("nothing was changed: %w", err)
	}
	if u.wanted.Spec.Source.Image != nil {
		if done, err := u.take(steps); err != nil {
			return false, err
		} else if !done && u.wait.wait {
			return false, fmt.Errorf("%s is unchanged, since an image would not wait for them", u.wanted.Name)
		}
		return true, edit()
	}
	// A package waits for what it needs, which may in turn need it.
	path, err := u.path(u.wanted)
	if err == nil {
		err = edit()
	}
	for i := 0; err == nil; i++ {
		if done, err := u.take(steps); !done || err != nil || i == len(path)-1 {
			return done, err
		}
		var runs string
		if runs, err = u.await(path[i].Bundle.Version.String()); runs == "" {
			return true, err // Following the extension says why it has stopped.
		}
		if steps = nil; revision.CompareVersions(runs, path[i+1].Bundle.Version.String()) < 0 {
			steps, err = u.stepsFor(catalog.Member{Package: root.Package, Bundle: u.complete(path[i+1])})
		}
	}
	return false, err
}

// await returns the extension's version once that is the given one or later, or "" if it stops before.
func (u dependentUpgrade) await(version string) (runs string, err error) {
	if u.wait.wait {
		err = u.wait.watch(u.cmd.Context(), u.cluster, u.wanted, func(state extensionState) (bool, error) {
			if state.extension == nil {
				return true, nil
			}
			if revision.CompareVersions(installedVersion(state.extension), version) >= 0 {
				runs = installedVersion(state.extension)
			}
			conditions := state.extension.Status.Conditions
			progressing := condition.Of(conditions, v1.TypeProgressing)
			stopped := progressing.Status == metav1.ConditionFalse || meta.IsStatusConditionTrue(conditions, v1.TypeStalled)
			return runs != "" || stopped && progressing.ObservedGeneration == state.extension.Generation, nil
		})
	}
	if runs == "" {
		say(u.cmd, "More upgrades follow %s, and may need more. Once that runs: revisor upgrade %s --with-dependencies", version, u.wanted.Name)
	}
	return runs, err
}

func (u dependentUpgrade) stepsFor(hop catalog.Member) (steps []step, _ error) {
	existing, _, err := u.cluster.extensions(u.cmd.Context())
	if err != nil {
		return nil, err
	}
	plan, err := u.plan(hop, u.wanted, existing, true)
	for _, dependency := range plan {
		next := step{Dependency: dependency}
		at := slices.IndexFunc(existing, func(e v1.ClusterExtension) bool { return runsPackage(e, dependency.Package.Name) })
		if at < 0 {
			next.extension, err = extensionFor(dependency, u.wanted, existing)
		} else {
			next.extension, next.upgrade = &existing[at], true
			next.version, err = u.versionFor(dependency, next.extension)
		}
		if err == nil {
			err = u.registry.verifySpec(u.cmd, u.cluster, next.result())
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, next)
	}
	return steps, err
}

func runsPackage(extension v1.ClusterExtension, name string) bool {
	members := ext.InstalledBy([]v1.ClusterExtension{extension})
	return len(members) > 0 && members[0].Package == name
}

// versionFor returns the narrowest spec.source.catalog.version that takes an extension to a dependency's version, or its own if that does.
func (u dependentUpgrade) versionFor(dependency catalog.Dependency, extension *v1.ClusterExtension) (string, error) {
	target := dependency.Bundle.Version.String()
	refuse := func(why string) error {
		return fmt.Errorf("%s needs %s %s, but the extension %q %s", dependency.NeededBy, dependency.Package.Name, target, extension.Name, why)
	}
	switch rollout := extension.Spec.Rollout; {
	case extension.Spec.Source.Catalog == nil:
		return "", refuse("runs an image; upgrade it first")
	case rollout.PinnedRevision != 0:
		return "", refuse("is pinned; unpin it first")
	case rollout.Paused:
		return "", refuse("is paused; resume it first")
	}
	trial, why := extension.DeepCopy(), "cannot get there; upgrade it first"
	filter := trial.Spec.Source.Catalog
	for _, filter.Version = range []string{filter.Version, target, fmt.Sprintf(">=%s <=%s", installedVersion(extension), target)} {
		if path, err := u.path(trial); err != nil {
			why = "cannot get there: " + err.Error()
		} else if path[len(path)-1].Bundle.Version.String() == target {
			return filter.Version, nil
		}
	}
	return "", refuse(why)
}

// take reports whether each step has come to its version.
func (u dependentUpgrade) take(steps []step) (done bool, _ error) {
	ctx := u.cmd.Context()
	for _, s := range steps {
		say(u.cmd, "%s needs %s %s", s.NeededBy, s.Package.Name, s.Bundle.Version)
		var err error
		if s.extension.UID == "" {
			err = u.cluster.Create(ctx, s.extension, client.FieldOwner(commandLineManager))
		} else if s.upgrade {
			printWarnings(u.cmd, u.leftBehind(s, steps))
			_, err = u.cluster.edit(ctx, s.extension, func(spec *v1.ClusterExtensionSpec) { spec.Source.Catalog.Version = s.version })
		}
		if err != nil {
			return false, err
		}
	}
	done = true
	for _, s := range steps {
		say(u.cmd, "%s asks for %s", s.extension.Name, sourceOf(s.extension))
		err := u.wait.follow(u.cmd, u.cluster, s.extension)
		if err == nil {
			err = u.cluster.Get(ctx, client.ObjectKeyFromObject(s.extension), s.extension)
		}
		if err != nil {
			return false, err
		}
		done = done && revision.CompareVersions(installedVersion(s.extension), s.Bundle.Version.String()) >= 0
	}
	if !done {
		say(u.cmd, "%s waits for these. Once they run, \"revisor upgrade %[1]s --with-dependencies\" adds what later versions need.", u.wanted.Name)
	}
	return done, nil
}

// leftBehind says which extensions outside the upgrade need the version that a step leaves.
func (u dependentUpgrade) leftBehind(s step, steps []step) []string {
	state, err := u.cluster.read(u.cmd.Context(), s.extension.Name)
	next := state.revisions.Running().DeepCopy()
	if err != nil || next == nil {
		return nil
	}
	next.Spec.Key.BundleDigest, next.Annotations[v1.BundleReferenceAnnotation] = "", s.Bundle.Image
	next.Annotations[v1.BundleNameAnnotation], next.Annotations[v1.BundleVersionAnnotation] = s.Bundle.Name, s.Bundle.Version.String()
	return slices.DeleteFunc(u.cluster.unmet(u.cmd.Context(), state, next), func(warning string) bool {
		needy, _, _ := strings.Cut(warning, " ")
		return needy == u.wanted.Name || slices.ContainsFunc(steps, func(other step) bool { return other.extension.Name == needy })
	})
}
