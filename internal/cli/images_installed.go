package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/settings"
)

// The functions here find the images of extensions that are installed.

func (f *sourceFlags) contents(cmd *cobra.Command, c *cluster, from *registry.Client) preview.Contents {
	controller, _ := settings.Read(cmd.Context(), c) // Without them the usual namespace counts, and the read says what is wrong.
	env := sync.OnceValues(func() (preview.Env, error) { return f.registry.follow(cmd, c).previews(cmd, c) })
	return preview.Contents{Store: applier.NewStore(c, controller.Namespace), Registry: from, Env: env}
}

// imageUses also serves an extension under the Helm applier, which has no revisions.
func (c *cluster) imageUses(ctx context.Context, contents preview.Contents, state extensionState) ([]preview.ImageUse, error) {
	name, installed := state.extension.Name, extension.InstalledOf(state.extension)
	if len(state.revisions.Live()) > 0 || installed == nil {
		return contents.ImageUses(ctx, state.extension, state.revisions)
	}
	var deployments appsv1.DeploymentList
	err := c.List(ctx, &deployments, client.InNamespace(state.extension.Spec.Namespace), client.MatchingLabels(v1.OwnerLabels(name)))
	var uses []preview.ImageUse
	for i := range deployments.Items {
		bundle.EachImage(&deployments.Items[i].Spec.Template.Spec, func(image string) string {
			uses = append(uses, preview.ImageUse{Extension: name, Version: installed.Version, State: preview.ImageRunning, Image: image})
			return image
		})
	}
	return uses, err
}

// printAllImages answers who runs an image. One extension that cannot be read fails the command, after the others' rows.
func (f *sourceFlags) printAllImages(cmd *cobra.Command, format dataFormat) error {
	c, err := f.cluster.connect(cmd)
	if err != nil {
		return err
	}
	extensions, histories, err := c.Fleet(cmd.Context())
	if err != nil {
		return err
	}
	contents := f.contents(cmd, c, f.registry.follow(cmd, c).client())
	var all []preview.ImageUse
	var unread error
	for i, each := range extensions {
		uses, err := c.imageUses(cmd.Context(), contents, extensionState{&extensions[i], histories[each.Name]})
		if err != nil {
			unread = cmp.Or(unread, fmt.Errorf("the images of %s are missing: %w", each.Name, err))
		}
		all = append(all, uses...)
	}
	if format.structured() {
		return cmp.Or(format.print(cmd.OutOrStdout(), listOf(all)), unread)
	}
	rows := [][]string{{"EXTENSION", "REVISION", "VERSION", "STATE", "IMAGE"}}
	for _, use := range all {
		rows = append(rows, []string{use.Extension, strconv.FormatInt(use.Revision, 10), use.Version, string(use.State), use.Image})
	}
	return cmp.Or(printTable(cmd.OutOrStdout(), rows), unread)
}

// addExtension adds the bundles that run or are about to, and the images that the extension's config has put in their place.
func (f *sourceFlags) addExtension(cmd *cobra.Command, c *cluster, state extensionState) error {
	ctx, contents := cmd.Context(), f.contents(cmd, c, f.inventory.Client)
	for _, r := range state.revisions.Live() {
		if err := f.addBundleOf(ctx, contents, r); err != nil {
			return err
		}
	}
	if len(state.revisions.Live()) == 0 {
		if err := f.addInstalledBundle(ctx, state.extension); err != nil {
			return err
		}
	}
	uses, err := c.imageUses(ctx, contents, state)
	var pending []string
	for _, use := range uses {
		f.inventory.Add(use.Image)
		if use.State == preview.ImagePending {
			pending = append(pending, use.Image)
		}
	}
	if len(pending) > 0 {
		printWarnings(cmd, []string{"these do not run yet, and belong to a revision that waits: " + strings.Join(pending, ", ")})
	}
	return err
}

func (f *sourceFlags) addBundleOf(ctx context.Context, contents preview.Contents, rev *v1.ClusterExtensionRevision) error {
	image := rev.Spec.Source.Image
	content, err := contents.Bundle(ctx, rev)
	if err != nil {
		return err
	}
	if err := f.inventory.Client.Verify(ctx, image); err != nil {
		return err
	}
	reference := cmp.Or(rev.Annotations[v1.BundleReferenceAnnotation], image)
	if content.MediaType != v1.MediaTypeRegistry {
		return f.inventory.AddChart(ctx, registry.PulledChart{Bundle: content, Image: image, Reference: reference})
	}
	f.inventory.AddBundle(reference, image, content)
	return nil
}

// addInstalledBundle is for a Helm release, which has no revisions.
func (f *sourceFlags) addInstalledBundle(ctx context.Context, live *v1.ClusterExtension) error {
	installed := extension.InstalledOf(live)
	if installed == nil {
		return fmt.Errorf(`%[1]s has installed nothing yet; "revisor status %[1]s" says why`, live.Name)
	}
	pulled, files, err := f.inventory.Client.PullSignedBundle(ctx, installed.Image)
	if err != nil {
		return err
	}
	content, err := bundle.Parse(files)
	if err == nil {
		f.inventory.AddBundle(installed.Reference, pulled.Pinned, content)
	}
	return err
}
