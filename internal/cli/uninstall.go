package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
)

func newUninstallCommand() *cobra.Command {
	var crds v1.CRDPolicy
	var orphan, yes bool
	cmd := &cobra.Command{
		Use:   "uninstall EXTENSION",
		Short: "Remove an operator, keeping the data that it managed",
		Long: "Uninstall deletes the ClusterExtension and shows the teardown. Namespaces, volume claims, and CRDs that\n" +
			"still have objects stay, unless --crds says otherwise.",
		Example: `  revisor uninstall argocd

  # Delete the custom resources too, while their operator can still clean up after them
  revisor uninstall argocd --crds Delete`,
	}
	addChoice(cmd, &crds, "crds", "", "what becomes of the CRDs (default: spec.uninstall.crds)", v1.CRDPolicyKeepIfUsed, v1.CRDPolicyKeep, v1.CRDPolicyDelete)
	cmd.Flags().BoolVar(&orphan, "orphan", false, "leave everything running")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "on a terminal, do not ask before deleting custom resources")
	cmd.MarkFlagsMutuallyExclusive("crds", "orphan")
	wait, flags := addWaitFlags(cmd, true), onExtension(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		extension := state.extension
		policy := extension.Spec.Uninstall
		policy.CRDs = cmp.Or(crds, policy.CRDs)
		if cmd.Flags().Changed("orphan") {
			policy.Orphan = orphan
		}
		if policy.CRDs == v1.CRDPolicyDelete && !policy.Orphan && !yes {
			if err := confirm(cmd, "Delete every custom resource of "+extension.Name+"?"); err != nil {
				return err
			}
		}
		owned := &metav1.PartialObjectMetadataList{}
		owned.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
		if err := c.List(ctx, owned, client.MatchingLabels(v1.OwnerLabels(extension.Name))); err != nil {
			cmd.PrintErrf("warning: cannot tell which CRDs are kept: %v\n", err)
		}
		if _, err := c.edit(ctx, extension, func(spec *v1.ClusterExtensionSpec) { spec.Uninstall = policy }); err != nil {
			return err
		}
		if err := c.Delete(ctx, extension, client.Preconditions{UID: &extension.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		say(cmd, "Uninstalling %s", extension.Name)
		if !wait.wait {
			return nil
		}
		view := newProgressView(cmd.OutOrStdout(), 0)
		if err := wait.followTeardown(ctx, c, extension, view); err != nil {
			return err
		}
		if policy.Orphan {
			view.screen.Printf(terminal.Green, "%s is no longer managed. All its objects stay, and its operator keeps running.", extension.Name)
			return nil
		}
		for _, crd := range owned.Items {
			if why := c.whyKept(ctx, crd.Name, policy.CRDs); why != "" {
				view.screen.Printf(terminal.Yellow, "Kept CustomResourceDefinition %s: %s", crd.Name, why)
			}
		}
		view.screen.Printf(terminal.Green, "%s is uninstalled.", extension.Name)
		return nil
	}
	return cmd
}

func (f *waitFlags) followTeardown(ctx context.Context, c *cluster, extension *v1.ClusterExtension, view *progressView) error {
	var last extensionState
	err := f.watch(ctx, c, extension, func(state extensionState) (bool, error) {
		if last = state; state.extension == nil {
			view.draw(nil)
			return true, nil
		}
		if progressing := conditionOf(state.extension.Status.Conditions, v1.TypeProgressing); progressing.ObservedGeneration == state.extension.Generation {
			view.draw(paragraph(terminal.Faint, "  … ", progressing.Message))
		}
		return false, nil
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("%w: %s\nThe uninstall goes on; see \"revisor status %s\"", err, waitingFor(last), extension.Name)
	}
	return err
}

// whyKept returns "" for a CRD that has gone.
func (c *cluster) whyKept(ctx context.Context, name string, policy v1.CRDPolicy) string {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := c.Get(ctx, client.ObjectKey{Name: name}, &crd); apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil {
		return ""
	} else if err != nil {
		return "perhaps; it cannot be read: " + err.Error()
	}
	why := "spec.uninstall.crds is Keep"
	if policy != v1.CRDPolicyKeep {
		why = c.describeUse(ctx, &crd)
	}
	if conversion := crd.Spec.Conversion; conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter {
		why += "; its conversion webhook has gone, so only the stored version can be read until a reinstall"
	}
	return why
}

func (c *cluster) describeUse(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) string {
	var version string
	for _, v := range crd.Spec.Versions {
		if v.Served && (v.Storage || version == "") {
			version = v.Name
		}
	}
	objects := &metav1.PartialObjectMetadataList{}
	objects.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version, Kind: crd.Spec.Names.Kind + "List"})
	if err := c.List(ctx, objects, client.Limit(1)); err != nil {
		return "its objects cannot be listed: " + err.Error()
	}
	if len(objects.Items) == 0 {
		return "it had objects, or they could not be listed, when the operator was removed"
	}
	first := v1.ObjectIdentity{Kind: crd.Spec.Names.Kind, Namespace: objects.Items[0].Namespace, Name: objects.Items[0].Name}
	if objects.RemainingItemCount != nil {
		return fmt.Sprintf("it still has %s and %d more", first, *objects.RemainingItemCount)
	}
	return "it still has " + first.String()
}
