package steps

import (
	"fmt"

	"github.com/cucumber/godog"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// OpenShift's default catalog is the CatalogSource openshift-marketplace/community-operators, at the first of its tags.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^OpenShift's version is `+quoted+`$`, w.setOpenShiftVersion)
		sc.Step(`^the catalog image `+quoted+` is OpenShift's default catalog, with the tags `+quotedList+`$`,
			func(image, tags string) error { return w.addDefaultCatalog(image, unquote(tags)) })
	})
}

func (w *world) setOpenShiftVersion(version string) error {
	if err := w.apply("apiVersion: config.openshift.io/v1\nkind: ClusterVersion\nmetadata: {name: version}"); err != nil {
		return err
	}
	object := &unstructured.Unstructured{}
	object.SetAPIVersion("config.openshift.io/v1")
	object.SetKind("ClusterVersion")
	object.SetName("version")
	patch := fmt.Appendf(nil, `{"status": {"desired": {"version": %q}}}`, version)
	return w.client.Status().Patch(w.ctx, object, client.RawPatch(types.MergePatchType, patch))
}

func (w *world) addDefaultCatalog(image string, tags []string) error {
	repository, err := name.NewRepository(w.registry.Address + "/" + image)
	if err != nil {
		return err
	}
	latest, err := remote.Get(repository.Tag("latest"))
	if err != nil {
		return err
	}
	for _, tag := range tags {
		if err := remote.Tag(repository.Tag(tag), latest); err != nil {
			return err
		}
	}
	return w.apply(fmt.Sprintf(`apiVersion: v1
kind: Namespace
metadata: {name: openshift-marketplace}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: community-operators, namespace: openshift-marketplace}
spec: {sourceType: grpc, image: %q}`, repository.Tag(tags[0])))
}
