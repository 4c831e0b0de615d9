package cli

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/deps"
)

// installWithDependencies also takes an extension that exists, if the command line asks for nothing that it lacks.
func (o *installOptions) installWithDependencies(cmd *cobra.Command, c *cluster, extension *v1.ClusterExtension) error {
	var existing v1.ClusterExtension
	if err := c.Get(cmd.Context(), client.ObjectKeyFromObject(extension), &existing); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil {
		if !o.asksNoMore(cmd, existing.Spec, extension.Spec) {
			return fmt.Errorf(`the extension %q exists already, with another spec; change it with "revisor upgrade", `+
				"or choose another --name", extension.Name)
		}
		*extension = existing
	}
	executor := newExecutor(cmd, c, o.registry, o.wait)
	steps, err := executor.PlanInstall(cmd.Context(), extension)
	if err := errors.Join(err, executor.Verify(extension)); err != nil {
		return fmt.Errorf("nothing was installed: %w", err)
	}
	if !o.dryRun {
		return withResult(cmd, c, *o.format, extension,
			func() error { return executor.Install(cmd.Context(), extension, steps) })
	}
	var created []*v1.ClusterExtension
	for _, step := range append(steps, deps.Step{Extension: extension}) {
		if step.Extension.UID == "" {
			created = append(created, step.Extension)
		}
	}
	return cmp.Or(*o.format, asYAML).printToApply(cmd, listOf(created))
}

// asksNoMore reports whether the flags would leave an existing spec as it is.
func (o *installOptions) asksNoMore(cmd *cobra.Command, existing, asked v1.ClusterExtensionSpec) bool {
	edited := existing.DeepCopy()
	if o.namespace != "" || o.suggestedNamespace {
		edited.Namespace = asked.Namespace
	}
	edited.Install.CreateNamespace = existing.Install.CreateNamespace || o.createNamespace
	edited.ServiceAccount = cmp.Or(asked.ServiceAccount, existing.ServiceAccount)
	switch {
	case existing.Source.SourceType != asked.Source.SourceType:
		return false
	case asked.Source.Chart != nil:
		edited.Source.Chart.Repository, edited.Source.Chart.Name = asked.Source.Chart.Repository, asked.Source.Chart.Name
	case asked.Source.Image != nil:
		edited.Source.Image.Ref = asked.Source.Image.Ref
	default:
		edited.Source.Catalog.PackageName = asked.Source.Catalog.PackageName
	}
	return o.spec.apply(cmd, edited) == nil && equality.Semantic.DeepEqual(*edited, existing)
}

func newExecutor(cmd *cobra.Command, c *cluster, registries *registryFlags, wait *waitFlags) *deps.Executor {
	return &deps.Executor{
		Cluster: c.Client, Registry: registries.client(), Waits: wait.wait,
		Catalogs: sync.OnceValues(func() ([]catalog.Listed, error) { return c.Catalogs(cmd.Context(), "") }),
		Say:      func(format string, args ...any) { say(cmd, format, args...) },
		Warn:     func(warnings ...string) { printWarnings(cmd, warnings) },
		Verify:   func(extension *v1.ClusterExtension) error { return registries.verifySpec(cmd, c, extension) },
		Follow: func(extension *v1.ClusterExtension) error {
			if extension.Status.Install == nil {
				sayInstalling(cmd, extension)
			} else {
				say(cmd, "%s asks for %s", extension.Name, sourceOf(extension))
			}
			return wait.follow(cmd, c, extension)
		},
		Await: func(extension *v1.ClusterExtension, done func(*v1.ClusterExtension) bool) error {
			return wait.watch(cmd.Context(), c, extension, func(state extensionState) (bool, error) {
				return state.extension == nil || done(state.extension), nil
			})
		},
	}
}
