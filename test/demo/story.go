package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/fixture"
)

const exampleProxy = "http://proxy.example.com:3128"

func (d *demo) showExample(ctx context.Context) error {
	const extension = "widgets"
	first, err := d.publishExample(ctx, "1.0.0")
	if err != nil {
		return err
	}
	second, err := d.publishExample(ctx, "1.1.0", fixture.WithCRD("gadgets"))
	if err != nil {
		return err
	}

	heading("Install the example operator, version 1.0.0")
	if err := d.install(ctx, extension, first, nil); err != nil {
		return err
	}
	if err := d.showRevisions(ctx, extension, 1); err != nil {
		return err
	}

	heading("Upgrade it to 1.1.0")
	if err := d.edit(ctx, extension, func(spec *v1.ClusterExtensionSpec) { spec.Source.Image.Ref = second }); err != nil {
		return err
	}
	if err := d.showRevisions(ctx, extension, 2); err != nil {
		return err
	}
	if err := d.showProxyChange(ctx, extension, 3); err != nil {
		return err
	}
	return d.showFailedUpgrade(ctx, extension)
}

func (d *demo) showFailedUpgrade(ctx context.Context, extension string) error {
	broken, err := d.publishExample(ctx, "1.2.0", fixture.WithCRD("gadgets"), fixture.WithUnpullableImage())
	if err != nil {
		return err
	}
	heading("Upgrade it to 1.2.0, whose operator image does not exist")
	if err := d.show(ctx, "revisor", "upgrade", extension, broken, "--wait=false"); err != nil {
		return err
	}
	if err := d.await(ctx, extension, func(e *v1.ClusterExtension) bool {
		return slices.ContainsFunc(e.Status.Conditions, func(c metav1.Condition) bool { return strings.Contains(c.Message, "ImagePullBackOff") })
	}); err != nil {
		return err
	}
	if err := d.show(ctx, "revisor", "status", extension); err != nil {
		return err
	}

	heading("Roll it back")
	if err := d.show(ctx, "revisor", "rollback", extension, "--timeout="+stepTimeout.String()); err != nil {
		return err
	}
	return d.showRevisions(ctx, extension, 5)
}

func (d *demo) showBundle(ctx context.Context, location string) error {
	heading("Install " + location)
	image := d.registry.Address + "/bundle:latest"
	if err := d.publish(ctx, location, image); err != nil {
		return err
	}
	parsed, config, err := inspect(ctx, image)
	if err != nil {
		return err
	}
	var inline *v1.ExtensionConfig
	if config != nil {
		fmt.Printf("It cannot watch all namespaces, so its config is %s\n", config)
		inline = &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: config}}
	}
	if err := d.install(ctx, parsed.Package, image, inline); err != nil {
		return err
	}
	if err := d.showRevisions(ctx, parsed.Package, 1); err != nil {
		return err
	}
	return d.showProxyChange(ctx, parsed.Package, 2)
}

func (d *demo) showProxyChange(ctx context.Context, extension string, revision int64) error {
	heading("Restart the controller with HTTPS_PROXY=" + exampleProxy)
	if err := d.startController("HTTPS_PROXY=" + exampleProxy); err != nil {
		return err
	}
	if err := d.showRevisions(ctx, extension, revision); err != nil {
		return err
	}
	fmt.Println()
	return d.show(ctx, "kubectl", "-n", namespace, "set", "env", "deployments", "--all", "--list")
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d *demo) publishExample(ctx context.Context, version string, modifiers ...fixture.Modifier) (image string, err error) {
	example, err := fixture.New("widgets", version, modifiers...)
	if err != nil {
		return "", err
	}
	folder, image := filepath.Join(d.dir, "widgets-"+version), d.registry.Address+"/widgets:"+version
	if err := example.WriteDir(folder); err != nil {
		return "", err
	}
	return image, d.publish(ctx, folder, image)
}

// publish puts a folder or an image in the demo's registry. The controller lacks the user's credentials and proxy.
func (d *demo) publish(ctx context.Context, location, image string) error {
	if _, err := os.Stat(location); err == nil {
		if output, err := d.command(ctx, "revisor", "push", location, image).CombinedOutput(); err != nil {
			return fmt.Errorf("revisor push: %w\n%s", err, output)
		}
		return nil
	}
	from, err := name.ParseReference(location, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%s is neither a folder nor an image of the form registry/repository:tag", location)
	}
	to, err := name.NewTag(image)
	if err != nil {
		return err
	}
	content, err := remote.Get(from, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return err
	}
	return remote.Push(to, content, remote.WithContext(ctx))
}
