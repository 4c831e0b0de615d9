package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// InstallCRDs applies the CRDs in folder, one to a file, and waits until they are served.
func InstallCRDs(ctx context.Context, config *rest.Config, folder string) error {
	client, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := installCRD(ctx, client.CustomResourceDefinitions(), file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func installCRD(ctx context.Context, crds apiextensionsclient.CustomResourceDefinitionInterface, file string) error {
	manifest, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var header metav1.PartialObjectMetadata
	if err := yaml.Unmarshal(manifest, &header); err != nil || header.Kind != "CustomResourceDefinition" {
		return err
	}
	if _, err := crds.Patch(ctx, header.Name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "kubectl"}); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		crd, err := crds.Get(ctx, header.Name, metav1.GetOptions{})
		return err == nil && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established), err
	})
}
