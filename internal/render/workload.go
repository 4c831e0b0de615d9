package render

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

// editWorkload gives any object that makes pods the edits of a bundle's Deployment. They are made on a typed copy, and
// only the fields that they change are written back: the types would drop what they lack, and add empty fields.
func (in *installation) editWorkload(o *unstructured.Unstructured, trustedCA string) error {
	template := revision.PodTemplate(o)
	deployment := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{Kind: o.GetKind()},
		ObjectMeta: metav1.ObjectMeta{Name: o.GetName(), Namespace: o.GetNamespace(), Annotations: o.GetAnnotations()},
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template, &deployment.Spec.Template); err != nil {
		if reflect.ValueOf(in.Proxy).IsZero() && in.Config.DeploymentConfig == nil && in.RewriteImage == nil {
			return nil // There is nothing to add, and the API server's dry run names the field.
		}
		return fmt.Errorf("its pod template is not valid, as when text lacks its quotes: %w", err)
	}
	before := unstructuredOf(&deployment.Spec.Template)
	if err := in.editDeployment(deployment, trustedCA); err != nil {
		return err
	}
	writeChanges(template, before, unstructuredOf(&deployment.Spec.Template))
	if in.configures(deployment) && len(deployment.Annotations) > 0 {
		o.SetAnnotations(deployment.Annotations)
	}
	return nil
}

// configures reports whether deploymentConfig applies to a workload. Its resources and its node selector are meant for
// the operator, and would keep a DaemonSet from its nodes.
func (in *installation) configures(workload *appsv1.Deployment) bool {
	return in.Config.DeploymentConfig != nil && (workload.Kind == "Deployment" || workload.Kind == "StatefulSet")
}

// writeChanges makes in manifest the changes that lead from before, which is its typed copy, to after.
func writeChanges(manifest, before, after map[string]any) {
	for key := range mergedKeys(before, after) {
		switch next, kept := after[key]; {
		case reflect.DeepEqual(before[key], next):
		case kept:
			manifest[key] = withChanges(manifest[key], before[key], next)
		default:
			delete(manifest, key)
		}
	}
}

func withChanges(manifest, before, after any) any {
	switch after := after.(type) {
	case map[string]any:
		own, isMap := manifest.(map[string]any)
		if old, wasMap := before.(map[string]any); isMap && wasMap {
			writeChanges(own, old, after)
			return own
		}
	case []any:
		own, _ := manifest.([]any)
		old, _ := before.([]any)
		for i := range min(len(own), len(old), len(after)) {
			if reflect.DeepEqual(old[i], after[i]) {
				after[i] = own[i]
			} else if name := nameOf(old[i]); name != "" && name == nameOf(after[i]) {
				after[i] = withChanges(own[i], old[i], after[i])
			}
		}
	}
	return after
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// ownProxy returns the proxy variables that a chart or a plain manifest has given a container. They come from the
// user's values, so they outrank the cluster's as deploymentConfig's do. An OLM bundle's are only its authors' defaults.
func (in *installation) ownProxy(workload *appsv1.Deployment, container *corev1.Container) (own []corev1.EnvVar, _ error) {
	if in.bundle.MediaType == v1.MediaTypeRegistry {
		return nil, nil
	}
	names := []string{proxy.HTTPProxyVariable, proxy.HTTPSProxyVariable, proxy.NoProxyVariable}
	for _, variable := range container.Env {
		if !slices.Contains(names, strings.ToUpper(variable.Name)) {
			continue
		}
		value, err := in.valueOf(workload.Namespace, variable)
		if err != nil {
			return nil, err
		}
		if value != "" {
			own = append(own, variable)
		}
	}
	if len(own) > 0 && in.Proxy.HTTPProxy+in.Proxy.HTTPSProxy != "" {
		in.warn("%s: container %q has its own %s, which outranks the cluster's", describe(workload), container.Name,
			own[0].Name)
	}
	return own, nil
}
