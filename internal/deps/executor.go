package deps

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// Executor installs and upgrades what an extension needs.
type Executor struct {
	Cluster  access.Client
	Registry *registry.Client
	Catalogs func() ([]catalog.Listed, error)
	Say      func(format string, args ...any)
	Warn     func(warnings ...string)
	// Verify holds an extension's bundles to the command's signature policy.
	Verify func(*v1.ClusterExtension) error
	// Follow shows an extension's rollout.
	Follow func(*v1.ClusterExtension) error
	// Await watches an extension until it is done or gone.
	Await func(extension *v1.ClusterExtension, done func(*v1.ClusterExtension) bool) error
	// Waits is false if Follow and Await return at once.
	Waits bool

	// unreachable is set once an optional pull has failed, so that the others do not each wait in turn.
	unreachable bool
}

// A Step is an extension to create, to give another version, or only to wait for.
type Step struct {
	catalog.Dependency
	// Extension is as the step leaves it. It has no UID if it is to be created.
	Extension *v1.ClusterExtension
	// live is the extension in the cluster, if the step upgrades it.
	live *v1.ClusterExtension
}

// PlanInstall returns the steps that install what an extension needs. It upgrades nothing, and writes nothing.
func (x *Executor) PlanInstall(ctx context.Context, wanted *v1.ClusterExtension) ([]Step, error) {
	hops, err := x.hopsOf(ctx, wanted, nil)
	if err != nil || len(hops) == 0 {
		return nil, err
	}
	return x.stepsFor(ctx, wanted, hops[0], false)
}

// Install takes the steps, and creates the extension unless it exists. So it can be run again for one that waits.
func (x *Executor) Install(ctx context.Context, wanted *v1.ClusterExtension, steps []Step) error {
	// It is tried first, since only its spec is the user's and can be refused.
	if wanted.UID == "" {
		if err := x.Cluster.Create(ctx, wanted.DeepCopy(), client.DryRunAll); err != nil {
			return err
		}
	}
	_, err := x.take(ctx, wanted, append(steps, Step{Extension: wanted}))
	return err
}

// Upgrade gives each hop of an upgrade what it needs, in turn, since hops may need one exact version after another.
// It calls save to write the extension's own spec, and reports whether the extension has all that it needs.
func (x *Executor) Upgrade(
	ctx context.Context, wanted *v1.ClusterExtension, history revision.History, save func() error,
) (bool, error) {
	hops, err := x.hopsOf(ctx, wanted, history)
	var steps []Step
	if err == nil && len(hops) > 0 {
		steps, err = x.stepsFor(ctx, wanted, hops[0], true)
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("nothing was changed: %w", err)
	case wanted.Spec.Source.Image != nil || len(hops) == 0:
		if done, err := x.take(ctx, wanted, steps); err != nil {
			return false, err
		} else if !done && x.Waits {
			return false, fmt.Errorf("%s is unchanged, since an image would not wait for what it needs", wanted.Name)
		}
		return true, save()
	}
	// A package waits for what it needs, which may in turn need it. So its own spec goes first.
	if err := save(); err != nil {
		return false, err
	}
	order, from := revision.Order{}, InstalledVersion(wanted)
	for _, hop := range hops {
		order.Follow(from, []string{hop.Bundle.Version.String()})
		from = hop.Bundle.Version.String()
	}
	for ; ; hops = hops[1:] {
		done, err := x.take(ctx, wanted, steps)
		if err == nil && !done {
			x.Say(`%s waits for these. Once they run, "revisor upgrade %[1]s --with-dependencies" adds what later versions need.`, wanted.Name)
		}
		if !done || len(hops) == 1 {
			return done, err
		}
		runs, err := x.awaitVersion(wanted, order, hops[0].Bundle.Version.String())
		if runs == "" {
			x.Say("More upgrades follow %s, and may need more. Once that runs: revisor upgrade %s --with-dependencies",
				hops[0].Bundle.Version, wanted.Name)
			return true, err // Following the extension says why it has stopped.
		}
		steps = nil
		if order.Compare(runs, hops[1].Bundle.Version.String()) < 0 {
			if steps, err = x.stepsFor(ctx, wanted, hops[1], true); err != nil {
				return false, err
			}
		}
	}
}

// awaitVersion returns an extension's version once that is the given one or later. It returns "" if the extension
// stops before, or if the command does not wait.
func (x *Executor) awaitVersion(
	wanted *v1.ClusterExtension, order revision.Order, version string,
) (runs string, err error) {
	err = x.Await(wanted, func(now *v1.ClusterExtension) bool {
		if installed := InstalledVersion(now); order.Compare(installed, version) >= 0 {
			runs = installed
			return true
		}
		progressing := condition.Of(now.Status.Conditions, v1.TypeProgressing)
		stalled := meta.IsStatusConditionTrue(now.Status.Conditions, v1.TypeStalled)
		stopped := stalled || progressing.Status == metav1.ConditionFalse
		return stopped && progressing.ObservedGeneration == now.Generation
	})
	return runs, err
}

// take writes all steps before it follows any, since they may need each other.
// It reports whether each has come to its version.
func (x *Executor) take(ctx context.Context, wanted *v1.ClusterExtension, steps []Step) (done bool, err error) {
	for _, step := range steps {
		if step.Bundle != nil {
			x.Say("%s needs %s %s", step.NeededBy, step.Package.Name, step.Bundle.Version)
		}
		if step.Extension.UID == "" {
			err = x.Cluster.Create(ctx, step.Extension, access.FieldOwner)
		} else if step.live != nil {
			x.Warn(x.leftBehind(ctx, step, append(steps, Step{Extension: wanted}))...)
			_, err = x.Cluster.Edit(ctx, step.live, step.Extension.Spec.DeepCopyInto)
			step.live.DeepCopyInto(step.Extension)
		}
		if err != nil {
			return false, err
		}
	}
	done = true
	for _, step := range steps {
		if err := x.Follow(step.Extension); err != nil {
			return false, err
		}
		var now v1.ClusterExtension
		if err := x.Cluster.Get(ctx, client.ObjectKeyFromObject(step.Extension), &now); err != nil {
			return false, err
		}
		if step.Bundle != nil && revision.CompareVersions(InstalledVersion(&now), step.Bundle.Version.String()) < 0 {
			done = false
		}
	}
	return done, nil
}

// leftBehind says which extensions, other than those of the steps, need the version that a step leaves.
func (x *Executor) leftBehind(ctx context.Context, step Step, steps []Step) []string {
	history, err := x.Cluster.Revisions(ctx, step.live)
	next := history.Running().DeepCopy()
	if next == nil {
		return Warnings(nil, err)
	}
	next.Spec.Key.BundleDigest = ""
	next.Annotations[v1.BundleReferenceAnnotation] = step.Bundle.Image
	next.Annotations[v1.BundleNameAnnotation] = step.Bundle.Name
	next.Annotations[v1.BundleVersionAnnotation] = step.Bundle.Version.String()
	losses, err := Losses(ctx, x.Cluster, step.live.Name, history.Running(), next)
	return Warnings(slices.DeleteFunc(losses, func(loss extension.Loss) bool {
		return slices.ContainsFunc(steps, func(other Step) bool { return other.Extension.Name == loss.Extension })
	}), err)
}

// InstalledVersion returns the version in an extension's status, or "".
func InstalledVersion(e *v1.ClusterExtension) string {
	if e.Status.Install == nil {
		return ""
	}
	return e.Status.Install.Bundle.Version
}
