package olmv0

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func (o *OLM) syncPlans(ctx context.Context) error {
	var plans v1alpha1.InstallPlanList
	err := o.catalog.List(ctx, &plans)
	for _, plan := range plans.Items {
		if !plan.Spec.Approved || plan.Status.Phase == v1alpha1.InstallPlanPhaseComplete || len(plan.Status.BundleLookups) == 0 {
			continue
		}
		if failure := o.carryOut(ctx, plan.Namespace, plan.Status.BundleLookups[0]); failure != nil {
			err = errors.Join(err, fmt.Errorf("InstallPlan %s/%s: %w", plan.Namespace, plan.Name, failure))
			continue
		}
		plan.Status.Phase = v1alpha1.InstallPlanPhaseComplete
		err = errors.Join(err, o.catalog.Status().Update(ctx, &plan))
	}
	return err
}

func (o *OLM) manifestsOf(ctx context.Context, image string) (manifests []*unstructured.Unstructured, _ error) {
	files, err := o.registry.PullBundle(ctx, image)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(files[name])); strings.HasPrefix(name, "manifests/"); {
			manifest := &unstructured.Unstructured{}
			if err := decoder.Decode(manifest); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			manifests = append(manifests, manifest)
		}
	}
	return manifests, err
}

// carryOut creates the CSV, the bundle's other objects and the generated roles. It overwrites what has their names.
func (o *OLM) carryOut(ctx context.Context, namespace string, lookup v1alpha1.BundleLookup) error {
	manifests, err := o.manifestsOf(ctx, lookup.Path)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(manifests, func(m *unstructured.Unstructured) bool { return m.GetKind() == v1alpha1.ClusterServiceVersionKind })
	var shipped csv
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifests[at].Object, &shipped); err != nil {
		return err
	}
	owner := &csv{ObjectMeta: named(namespace, shipped.Name)}
	if err := put(ctx, o.catalog, owner, func() {
		owner.Spec, owner.Spec.Replaces = shipped.Spec, lookup.Replaces
		owner.Annotations = labels.Merge(labels.Merge(owner.Annotations, shipped.Annotations), labels.Set{propertiesAnnotation: lookup.Properties})
	}); err != nil {
		return err
	}
	for _, manifest := range slices.Delete(manifests, at, at+1) {
		if err := o.putBundled(ctx, owner, manifest); err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("%s %s: %w", manifest.GetKind(), manifest.GetName(), err)
		}
	}
	return o.putPermissions(ctx, owner)
}

func (o *OLM) putBundled(ctx context.Context, owner *csv, manifest *unstructured.Unstructured) error {
	namespaced, err := o.catalog.IsObjectNamespaced(manifest)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(manifest.GroupVersionKind())
	if object.SetName(manifest.GetName()); namespaced {
		object.SetNamespace(owner.Namespace)
	}
	return put(ctx, o.catalog, object, func() {
		for key, value := range manifest.Object {
			if key != "metadata" && key != "status" {
				object.Object[key] = value
			}
		}
		label(object, manifest.GetLabels(), managed)
		annotations := labels.Merge(object.GetAnnotations(), manifest.GetAnnotations())
		switch {
		case object.GetKind() == "CustomResourceDefinition":
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(owner.Namespace + owner.Name)) // A hash takes every write.
			annotations[fmt.Sprintf("operatorframework.io/installed-alongside-%x", hash.Sum64())] = owner.Namespace + "/" + owner.Name
		case object.GroupVersionKind().Group == rbacv1.GroupName, object.GetKind() == "ServiceAccount":
		case namespaced:
			own(object, owner)
		default:
			label(object, ownerLabels(owner))
		}
		object.SetAnnotations(annotations)
	})
}

func roleName(owner *csv, permission v1alpha1.StrategyDeploymentPermissions) string {
	return hashedName(owner.Name+"-"+permission.ServiceAccountName, map[string]any{"name": owner.Name, "permission": permission})
}

func clusterRoleName(owner *csv, permission v1alpha1.StrategyDeploymentPermissions) string {
	return hashedName(owner.Name, map[string]any{"name": owner.Name, "namespace": owner.Namespace, "permission": permission})
}

func permissionLabels(owner *csv, permission v1alpha1.StrategyDeploymentPermissions) labels.Set {
	return labels.Merge(labels.Merge(managed, ownerLabels(owner)), labels.Set{"olm.permissions.hash": hashOf(permission)})
}

func (o *OLM) putPermissions(ctx context.Context, owner *csv) (err error) {
	strategy := owner.Spec.InstallStrategy.StrategySpec
	for i, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		if account := (&corev1.ServiceAccount{ObjectMeta: named(owner.Namespace, permission.ServiceAccountName)}); account.Name != "default" {
			err = errors.Join(err, put(ctx, o.catalog, account, func() { own(account, owner) }))
		}
		role := named("", clusterRoleName(owner, permission))
		if i < len(strategy.Permissions) {
			role = named(owner.Namespace, roleName(owner, permission))
		}
		err = errors.Join(err, grant(ctx, o.catalog, role, permission.Rules, accounts(owner.Namespace, permission.ServiceAccountName), func(object metav1.Object) {
			if label(object, permissionLabels(owner, permission)); role.Namespace != "" {
				own(object, owner)
			}
		}))
	}
	return err
}
