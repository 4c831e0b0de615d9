package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Lint returns the faults for which any API server would refuse some objects, as far as they show with none to ask.
func Lint(ctx context.Context, objects []*unstructured.Unstructured) error {
	var faults []error
	for _, object := range objects {
		found := append(lintKind(object.GroupVersionKind()), lintPods(object)...)
		if object.GroupVersionKind().GroupKind() == crdKind {
			found = lintCRD(ctx, object)
		}
		for _, fault := range found {
			faults = append(faults, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), fault))
		}
	}
	return errors.Join(faults...)
}

// lintKind knows only Kubernetes' own kinds, and leaves alone one that is newer than this program.
func lintKind(kind schema.GroupVersionKind) []error {
	typed, _ := scheme.Scheme.New(kind)
	if lifecycle, ok := typed.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		if _, minor := lifecycle.APILifecycleRemoved(); minor <= int(kube.LeastVersion.Minor()) {
			return []error{fmt.Errorf("Kubernetes 1.%d has removed %s; use the kind's current apiVersion", minor, kind.GroupVersion())}
		}
	}
	for known := range scheme.Scheme.KnownTypes(kind.GroupVersion()) {
		if typed == nil && strings.EqualFold(known, kind.Kind) {
			return []error{fmt.Errorf("the kind is spelled %s", known)}
		}
	}
	return nil
}

// lintCRD takes the API server's own steps for a new CRD.
func lintCRD(ctx context.Context, manifest *unstructured.Unstructured) []error {
	const shown = 5
	given, err := AsCRD(manifest)
	if err != nil {
		return []error{err}
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(given)
	var internal apiextensions.CustomResourceDefinition
	err = apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(given, &internal, nil)
	if err != nil {
		return []error{err}
	}
	var faults []error
	for _, fault := range validation.ValidateCustomResourceDefinition(ctx, &internal) {
		faults = append(faults, fault)
	}
	return faults[:min(len(faults), shown)]
}

func lintPods(object *unstructured.Unstructured) (faults []error) {
	template := revision.PodTemplate(object)
	if template == nil || object.GetKind() == "DeploymentConfig" { // Its triggers fill in the images.
		return nil
	}
	for _, container := range revision.Containers(template) {
		if image, _ := container["image"].(string); image == "" {
			faults = append(faults, fmt.Errorf("the container %v has no image; give it one", container["name"]))
		}
	}
	if object.GroupVersionKind().Group != "apps" {
		return faults
	}
	var given metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &given) // One that cannot be read stays empty.
	own, _, _ := unstructured.NestedStringMap(template, "metadata", "labels")
	switch selector, err := metav1.LabelSelectorAsSelector(&given); {
	case err != nil:
		faults = append(faults, fmt.Errorf("spec.selector: %w", err))
	case selector.Empty():
		faults = append(faults, errors.New("spec.selector is empty; give it labels of the pod template"))
	case !selector.Matches(labels.Set(own)):
		faults = append(faults, fmt.Errorf("the selector %q does not match its pods' labels %q; make them agree",
			selector, labels.Set(own)))
	}
	return faults
}
