package steps

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// canary is a unique value that a user or an operator has stored.
type canary struct {
	place canaryPlace
	// kind is Secret, ConfigMap, PersistentVolumeClaim, or the plural of a custom resource.
	kind, name string
	// key is a key of data, or a field of spec.
	key, value string
	// how is the method of a write to a key, or the version at which a custom resource was written.
	how string
	// after is the number of actions before it was stored.
	after int
}

type canaryPlace string

const (
	customResource canaryPlace = "a custom resource"
	filledKey      canaryPlace = "a filled key"
	addedKey       canaryPlace = "an added key"
	earlierKey     canaryPlace = "a key from before adoption"
	// editedDefault is a value over the bundle's own. It is drift, unless it was there before Revisor was.
	editedDefault canaryPlace = "an edited default"
	ownedClaim    canaryPlace = "a claim that the Deployment owns"
)

// The ways to write a key. Each has the request and the field manager of the real program.
const (
	byApply           = "kubectl apply"
	byServerSideApply = "kubectl apply --server-side"
	byCreate          = "kubectl create"
	byEdit            = "kubectl edit"
	byReplace         = "kubectl replace"
	byOperator        = "the operator"
)

var fieldManagers = map[string]client.FieldOwner{
	byApply: "kubectl-client-side-apply", byServerSideApply: "kubectl", byCreate: "kubectl-create",
	byEdit: "kubectl-edit", byReplace: "kubectl-replace", byOperator: "manager",
}

func (c canary) where() string {
	if c.kind == kindSecret || c.kind == kindConfigMap {
		return fmt.Sprintf("%s in a %s", c.place, c.kind)
	}
	return string(c.place)
}

func (c canary) String() string {
	return fmt.Sprintf("%s of %s %s (%s, after action %d)", c.key, c.kind, c.name, c.how, c.after)
}

// encoded is the value as an object's data holds it.
func (c canary) encoded() string {
	if c.kind == kindSecret {
		return base64.StdEncoding.EncodeToString([]byte(c.value))
	}
	return c.value
}

func (x *canaryExtension) newCanary(place canaryPlace, kind, name, key, how string) canary {
	c := canary{place: place, kind: kind, name: name, key: key, how: how, after: x.actions}
	if c.value = x.vendor.newName("canary"); kind == kindSecret {
		c.value = x.newSecret("a user's Secret")
	}
	return c
}

func (x *canaryExtension) keep(c canary) {
	x.canaries = append(x.canaries, c)
	x.soak.count(canariesPlanted, c.where(), true)
}

func (x *canaryExtension) usersKeys(object objectShape) (keys []string) {
	for _, c := range x.canaries {
		if c.name == object.name {
			keys = append(keys, c.key)
		}
	}
	return keys
}

// plant stores a new canary in each place that the running bundle offers.
func (x *canaryExtension) plant() error {
	if x.running == nil {
		return nil
	}
	for _, kind := range []string{kindSecret, kindConfigMap} {
		if err := x.plantKeys(kind); err != nil {
			return err
		}
	}
	for _, crd := range x.running.crds {
		if err := x.plantResources(crd.plural); err != nil {
			return err
		}
	}
	return x.plantClaim()
}

func (x *canaryExtension) plantKeys(kind string) error {
	var toFill, toAdd []canary
	for _, object := range x.running.objects {
		if object.kind != kind {
			continue
		}
		if object.use != fillsKeys {
			toAdd = append(toAdd, canary{place: addedKey, name: object.name, key: x.vendor.newName("key")})
		}
		for _, key := range slices.Sorted(maps.Keys(object.data)) {
			if object.use != addsKeys && object.data[key] == "" && !slices.Contains(x.usersKeys(object), key) {
				toFill = append(toFill, canary{place: filledKey, name: object.name, key: key})
			}
		}
	}
	for _, vacant := range [][]canary{toFill, toAdd} {
		if len(vacant) == 0 {
			continue
		}
		at := pick(x.random, vacant)
		how := pick(x.random, []string{byApply, byServerSideApply, byEdit, byReplace, byOperator})
		if err := x.writeKey(x.newCanary(at.place, kind, at.name, at.key, how), ""); err != nil {
			return err
		}
	}
	return nil
}

// plantEarlier makes the objects of a bundle that do not exist yet, for it to adopt.
func (x *canaryExtension) plantEarlier(bundle bundleShape) error {
	for _, object := range bundle.objects {
		if err := x.client.Get(x.ctx, x.key(object.name), x.coreObject(object.kind, "")); !apierrors.IsNotFound(err) {
			if err != nil {
				return err
			}
			continue
		}
		keys := []string{x.vendor.newName("key")}
		for _, key := range slices.Sorted(maps.Keys(object.data)) {
			if object.data[key] == "" {
				keys = append(keys, key)
			}
		}
		how := pick(x.random, []string{byCreate, byCreate, byApply, byServerSideApply})
		c := x.newCanary(earlierKey, object.kind, object.name, pick(x.random, keys), how)
		if err := x.writeKey(c, object.secretType); err != nil {
			return err
		}
	}
	return nil
}

// editDefault overwrites a value that a bundle ships, while Revisor does not have the object yet.
func (x *canaryExtension) editDefault(bundle bundleShape) error {
	object := pick(x.random, bundle.objects)
	for _, key := range slices.Sorted(maps.Keys(object.data)) {
		if object.data[key] != "" {
			how := pick(x.random, []string{byEdit, byReplace})
			return x.writeKey(x.newCanary(editedDefault, object.kind, object.name, key, how), "")
		}
	}
	return nil
}

func (x *canaryExtension) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: x.name, Name: name}
}

func (x *canaryExtension) coreObject(kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": kind, "metadata": map[string]any{"namespace": x.name, "name": name},
	}}
}

// writeKey creates the object for a key from before adoption, with secretType if that is set.
func (x *canaryExtension) writeKey(c canary, secretType corev1.SecretType) error {
	data := map[string]any{c.key: c.encoded()}
	for _, other := range x.canaries {
		// An apply removes the keys of the last one that it lacks.
		if other.name == c.name && other.how == c.how && (c.how == byApply || c.how == byServerSideApply) {
			data[other.key] = other.encoded()
		}
	}
	object, manager := x.coreObject(c.kind, c.name), fieldManagers[c.how]
	if object.Object["data"] = data; secretType != "" {
		object.Object["type"] = string(secretType)
	}
	if c.how == byApply {
		applied, err := json.Marshal(object)
		if err != nil {
			return err
		}
		object.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(applied)})
	}
	var err error
	switch {
	case c.how == byServerSideApply:
		err = x.client.Apply(x.ctx, client.ApplyConfigurationFromUnstructured(object), manager, client.ForceOwnership)
	case c.place == earlierKey:
		err = x.client.Create(x.ctx, object, manager)
	case c.how == byApply || c.how == byEdit:
		err = x.client.Patch(x.ctx, object, client.Merge, manager)
	default:
		err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := x.client.Get(x.ctx, x.key(c.name), object); err != nil {
				return err
			}
			if err := unstructured.SetNestedField(object.Object, c.encoded(), "data", c.key); err != nil {
				return err
			}
			return x.client.Update(x.ctx, object, manager)
		})
	}
	if err != nil {
		return fmt.Errorf("storing %s: %w", c, err)
	}
	x.keep(c)
	return nil
}

func (x *canaryExtension) liveCRD(plural string) (*apiextensionsv1.CustomResourceDefinition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	return &crd, x.client.Get(x.ctx, client.ObjectKey{Name: plural + "." + fixture.Group}, &crd)
}

func resourceAt(version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: fixture.Group, Version: version, Resource: plural}
}

// plantResources stores a custom resource at each served version. It goes by the live CRD, which a rollback may keep.
func (x *canaryExtension) plantResources(plural string) error {
	crd, err := x.liveCRD(plural)
	if err != nil {
		return err
	}
	fieldsOf := func(version apiextensionsv1.CustomResourceDefinitionVersion) []string {
		return slices.Sorted(maps.Keys(version.Schema.OpenAPIV3Schema.Properties["spec"].Properties))
	}
	var stored []string
	for _, version := range crd.Spec.Versions {
		if version.Storage {
			stored = fieldsOf(version)
		}
	}
	for _, version := range crd.Spec.Versions {
		fields := slices.DeleteFunc(fieldsOf(version), func(field string) bool {
			return !strings.HasPrefix(field, usedField) || !slices.Contains(stored, field)
		})
		if !version.Served || len(fields) == 0 {
			continue
		}
		c := x.newCanary(customResource, plural, x.vendor.newName("resource"), pick(x.random, fields), version.Name)
		object := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": fixture.Group + "/" + version.Name, "kind": crd.Spec.Names.Kind,
			"metadata": map[string]any{"name": c.name}, "spec": map[string]any{c.key: c.value},
		}}
		// The API server takes a moment to follow a CRD. It would also hold a create for 2 s if the CRD is new.
		if err := x.eventually(func() error {
			written, err := x.soak.dynamic.Resource(resourceAt(version.Name, plural)).Namespace(x.name).
				Apply(x.ctx, c.name, object, metav1.ApplyOptions{FieldManager: "kubectl"})
			if err != nil {
				return err
			}
			if value, _, _ := unstructured.NestedString(written.Object, "spec", c.key); value != c.value {
				return fmt.Errorf("%s was not stored", c)
			}
			return nil
		}); err != nil {
			return err
		}
		x.keep(c)
	}
	return nil
}

const (
	kindClaim       = "PersistentVolumeClaim"
	claimAnnotation = "canary"
)

func (x *canaryExtension) plantClaim() error {
	var owner appsv1.Deployment
	if err := x.client.Get(x.ctx, x.key(x.running.deployment), &owner); err != nil {
		return err
	}
	c := x.newCanary(ownedClaim, kindClaim, x.vendor.newName("claim"), claimAnnotation, byOperator)
	if err := x.client.Create(x.ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: x.name, Name: c.name, Annotations: map[string]string{c.key: c.value},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "Deployment", Name: owner.Name, UID: owner.UID,
				Controller: new(x.random.IntN(2) == 0), BlockOwnerDeletion: new(x.random.IntN(2) == 0),
			}},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
			},
		},
	}, fieldManagers[byOperator]); err != nil {
		return err
	}
	x.keep(c)
	return nil
}

// canaryKey is a place that holds a value.
type canaryKey struct{ kind, name, key string }

func (c canary) isIn(stored map[canaryKey]string) bool {
	return stored[canaryKey{c.kind, c.name, c.key}] == c.encoded()
}

// checkCanaries reports each canary that cannot be read, and then forgets it, so that the run can find other losses.
func (x *canaryExtension) checkCanaries(action string) error {
	var stored map[canaryKey]string
	isLost := func(c canary) bool { return !c.isIn(stored) }
	// A read fails while the API server takes up a changed CRD. A loss is not read twice, since a repair might hide it.
	if err := x.eventually(func() (err error) {
		stored, err = x.readStored()
		return err
	}); err != nil {
		return err
	}
	for _, c := range x.canaries {
		if isLost(c) {
			x.soak.fail(x, fmt.Sprintf("%s loses %s", action, c.where()),
				fmt.Sprintf("%s holds %q, not %q", c, stored[canaryKey{c.kind, c.name, c.key}], c.encoded()))
		}
	}
	x.canaries = slices.DeleteFunc(x.canaries, isLost)
	return nil
}

func (x *canaryExtension) readStored() (map[canaryKey]string, error) {
	stored := map[canaryKey]string{}
	read := func(kind string, resource schema.GroupVersionResource, field string) error {
		list, err := x.soak.dynamic.Resource(resource).Namespace(x.name).List(x.ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, object := range list.Items {
			values, _, _ := unstructured.NestedStringMap(object.Object, field)
			for key, value := range values {
				if object.GetDeletionTimestamp() == nil {
					stored[canaryKey{kind, object.GetName(), key}] = value
				}
			}
		}
		return nil
	}
	if err := cmp.Or(read(kindSecret, corev1.SchemeGroupVersion.WithResource("secrets"), "data"),
		read(kindConfigMap, corev1.SchemeGroupVersion.WithResource("configmaps"), "data"),
		x.readClaims(stored)); err != nil {
		return nil, err
	}
	plurals := map[string]bool{}
	for _, c := range x.canaries {
		if c.place == customResource {
			plurals[c.kind] = true
		}
	}
	for plural := range plurals {
		crd, err := x.liveCRD(plural)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for _, version := range crd.Spec.Versions {
			unread := slices.ContainsFunc(x.canaries, func(c canary) bool {
				return c.kind == plural && !c.isIn(stored)
			})
			if unread && version.Served && crd.DeletionTimestamp == nil {
				if err := read(plural, resourceAt(version.Name, plural), "spec"); err != nil {
					return nil, err
				}
			}
		}
	}
	return stored, nil
}

// readClaims leaves out a claim whose owners are gone, so it need not wait for the garbage collector.
func (x *canaryExtension) readClaims(stored map[canaryKey]string) error {
	// The owners come first: a claim may be freed just before its owner goes, but never after.
	var deployments appsv1.DeploymentList
	var claims corev1.PersistentVolumeClaimList
	namespace := client.InNamespace(x.name)
	err := cmp.Or(x.client.List(x.ctx, &deployments, namespace), x.client.List(x.ctx, &claims, namespace))
	if err != nil {
		return err
	}
	alive := map[types.UID]bool{}
	for _, deployment := range deployments.Items {
		alive[deployment.UID] = true
	}
	for _, claim := range claims.Items {
		owned := slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return alive[owner.UID]
		})
		if claim.DeletionTimestamp == nil && (owned || len(claim.OwnerReferences) == 0) {
			stored[canaryKey{kindClaim, claim.Name, claimAnnotation}] = claim.Annotations[claimAnnotation]
		}
	}
	return nil
}
