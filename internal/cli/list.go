package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the extensions",
		Example: "  revisor list\n  revisor list -o wide",
		Args:    cobra.NoArgs,
	}
	format, flags := addDataFormat(cmd, asWide), addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		var extensions v1.ClusterExtensionList
		if err := c.List(cmd.Context(), &extensions); err != nil {
			return err
		}
		if format.structured() {
			for i := range extensions.Items {
				extensions.Items[i].SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionKind))
			}
			return format.print(cmd.OutOrStdout(), listOf(extensions.Items))
		}
		if len(extensions.Items) == 0 {
			cmd.PrintErrln("No extensions found.")
			return nil
		}
		rows := [][]string{{"NAME", "NAMESPACE", "VERSION", "AVAILABLE", "STATE", "AGE", "SOURCE"}}
		for _, extension := range extensions.Items {
			rows = append(rows, []string{
				extension.Name, extension.Spec.Namespace, installedVersion(&extension),
				string(condition.Of(extension.Status.Conditions, v1.TypeAvailable).Status),
				stateOf(&extension), ageOf(extension.CreationTimestamp), sourceOf(&extension),
			})
		}
		return format.printTable(cmd.OutOrStdout(), rows, 6)
	}
	return cmd
}

func installedVersion(extension *v1.ClusterExtension) string {
	if extension.Status.Install == nil {
		return ""
	}
	return extension.Status.Install.Bundle.Version
}

// stateOf is the reason of Progressing, with whatever else holds the extension where it is.
func stateOf(extension *v1.ClusterExtension) string {
	reason := condition.Of(extension.Status.Conditions, v1.TypeProgressing).Reason
	states := []string{cmp.Or(reason, "Unknown")}
	if extension.Spec.Rollout.Paused && reason != v1.ReasonPaused {
		states = append(states, v1.ReasonPaused)
	}
	if extension.Spec.Rollout.PinnedRevision != 0 {
		states = append(states, "Pinned")
	}
	if reason != v1.ReasonAwaitingApproval && meta.IsStatusConditionTrue(extension.Status.Conditions, v1.TypeUpgradeAvailable) {
		states = append(states, v1.TypeUpgradeAvailable)
	}
	return strings.Join(states, ",")
}

func sourceOf(extension *v1.ClusterExtension) string {
	source := extension.Spec.Source
	switch {
	case source.Image != nil:
		return source.Image.Ref
	case source.Catalog == nil:
		return string(source.SourceType)
	}
	text := strings.TrimSpace("package " + source.Catalog.PackageName + " " + source.Catalog.Version)
	if len(source.Catalog.Channels) > 0 {
		text += " in channel " + strings.Join(source.Catalog.Channels, ", ")
	}
	return text
}
