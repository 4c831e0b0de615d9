package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/settings"
)

type listOptions struct {
	selector         string
	watch, noHeaders bool

	format  *dataFormat
	cluster *clusterFlags
	// stopped is true while no controller is running.
	stopped bool
}

func newListCommand() *cobra.Command {
	o := &listOptions{}
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the extensions, what is on offer for them, and what is wrong",
		Example: "  revisor list\n  revisor list -l team=payments -w\n  revisor list -o wide",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	addSelectorFlag(cmd, &o.selector)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "go on, with a line for each change")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the headings")
	o.format, o.cluster = addDataFormat(cmd, asWide, asName), addClusterFlags(cmd)
	return cmd
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "",
		"only the extensions with these labels, such as team=a,tier!=test")
}

func (o *listOptions) run(cmd *cobra.Command) error {
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	c, err := o.cluster.connect(cmd)
	if err != nil {
		return err
	}
	visible, limited, err := c.Extensions(cmd.Context())
	if err != nil {
		return err
	}
	o.stopped = c.warnIfStopped(cmd)
	var extensions []*v1.ClusterExtension
	for i := range visible {
		if selector.Matches(labels.Set(visible[i].Labels)) {
			extensions = append(extensions, forOutput(&visible[i]))
		}
	}
	switch {
	case o.watch:
	case o.format.structured():
		return o.format.print(cmd.OutOrStdout(), listOf(extensions))
	case len(extensions) == 0:
		cmd.PrintErrln("No extensions found.")
		return nil
	}
	table := newTable(cmd.OutOrStdout())
	if *o.format == "" {
		const namespace, age = 1, 5
		table = newFittedTable(cmd.OutOrStdout(), age, namespace)
	}
	var rows [][]string
	if !o.noHeaders && (*o.format == "" || *o.format == asWide) {
		headings := o.columns("NAME", "NAMESPACE", "VERSION", "AVAILABLE", "STATE", "AGE", "SOURCE", "OFFER", "NOTE")
		rows = append(rows, headings)
	}
	for _, extension := range extensions {
		if !o.format.structured() {
			rows = append(rows, o.row(extension, false))
		} else if err := o.printDocument(cmd, extension); err != nil {
			return err
		}
	}
	if err := table(rows); err != nil || !o.watch {
		return err
	}
	scopes := []fields.Selector{fields.Everything()}
	if limited {
		scopes = nil
		for _, extension := range visible {
			scopes = append(scopes, fields.OneTermEqualSelector("metadata.name", extension.Name))
		}
	}
	changes := c.watchExtensions(selector, scopes)
	return o.follow(cmd.Context(), c, changes, extensions, func(extension *v1.ClusterExtension, gone bool) error {
		if o.format.structured() {
			return o.printDocument(cmd, extension)
		}
		return table([][]string{o.row(extension, gone)})
	})
}

// printDocument prints one extension of a stream.
func (o *listOptions) printDocument(cmd *cobra.Command, extension *v1.ClusterExtension) error {
	if *o.format == asYAML {
		_, _ = fmt.Fprintln(cmd.OutOrStdout(), "---") // The next write fails too.
	}
	return o.format.print(cmd.OutOrStdout(), extension)
}

// follow shows each change that the format would tell from the last.
func (o *listOptions) follow(
	ctx context.Context, c *cluster, changes <-chan extensionChange, first []*v1.ClusterExtension, show func(*v1.ClusterExtension, bool) error,
) error {
	gist := func(extension *v1.ClusterExtension, gone bool) string {
		if *o.format != "" && *o.format != asWide {
			return fmt.Sprint(extension.ResourceVersion, gone)
		}
		const age = 5
		return fmt.Sprint(slices.Delete(o.row(extension, gone), age, age+1))
	}
	shown, latest := map[string]string{}, map[string]extensionChange{}
	for _, extension := range first {
		shown[extension.Name] = gist(extension, false)
	}
	controller := time.NewTicker(rereadInterval)
	defer controller.Stop()
	for {
		var due []extensionChange
		select {
		case <-ctx.Done():
			return nil
		case change := <-changes:
			latest[change.extension.Name] = change
			due = append(due, change)
		case <-controller.C:
			if stopped, err := settings.IsStopped(ctx, c); err == nil && stopped != o.stopped {
				o.stopped = stopped
				due = slices.Collect(maps.Values(latest))
			}
		}
		for _, change := range due {
			if now := gist(change.extension, change.gone); now != shown[change.extension.Name] {
				shown[change.extension.Name] = now
				if err := show(change.extension, change.gone); err != nil {
					return err
				}
			}
		}
	}
}

// columns drops the source, unless the format is wide.
func (o *listOptions) columns(cells ...string) []string {
	const source = 6
	if *o.format == asWide {
		return cells
	}
	return slices.Delete(cells, source, source+1)
}

func (o *listOptions) row(extension *v1.ClusterExtension, gone bool) []string {
	if *o.format == asName {
		return []string{"clusterextension." + v1.GroupVersion.Group + "/" + extension.Name}
	}
	available := string(condition.Of(extension.Status.Conditions, v1.TypeAvailable).Status)
	state, note := stateOf(extension), o.format.note(o.format.notesOn(extension)...)
	if o.stopped {
		available, state, note = string(metav1.ConditionUnknown), "Unknown", noController
	}
	if gone {
		available, state, note = "", "Gone", ""
		if o.selector != "" {
			note = "deleted, or no longer selected"
		}
	}
	offer := ptr.Deref(extension.Status.Available, v1.AvailableVersions{})
	return o.columns(extension.Name, extension.Spec.Namespace, versionOf(extension), available, state,
		ageOf(extension.CreationTimestamp), sourceOf(extension), offer.Latest, note)
}

type extensionChange struct {
	extension *v1.ClusterExtension
	gone      bool
}

// watchExtensions tells of each extension as it is, and then of each change, until the program ends.
// It outlasts a broken connection.
func (c *cluster) watchExtensions(selector labels.Selector, scopes []fields.Selector) <-chan extensionChange {
	changes := make(chan extensionChange)
	for _, scope := range scopes {
		within := func(raw metav1.ListOptions) *client.ListOptions {
			return &client.ListOptions{
				LabelSelector: selector, FieldSelector: scope, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw,
			}
		}
		_, _, watcher, _ := watchtools.NewIndexerInformerWatcher(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list := &v1.ClusterExtensionList{}
				return list, c.List(ctx, list, within(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.Watch(ctx, &v1.ClusterExtensionList{}, within(options))
			},
		}, &v1.ClusterExtension{})
		go func() {
			for event := range watcher.ResultChan() {
				extension, _ := event.Object.(*v1.ClusterExtension) // Nothing else is watched.
				changes <- extensionChange{forOutput(extension.DeepCopy()), event.Type == watch.Deleted}
			}
		}()
	}
	return changes
}

// forOutput makes an extension what kubectl would print.
func forOutput(extension *v1.ClusterExtension) *v1.ClusterExtension {
	extension.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionKind))
	extension.ManagedFields = nil
	return extension
}
