package steps

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/test/fixture"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	// patchedSecret is in every bundle, so that a config can always patch it.
	patchedSecret = "login"
)

// bundleShape is what a generated bundle holds. Nothing that a pushed shape refers to is changed again.
type bundleShape struct {
	version    string
	deployment string
	// selector is a label by which the Deployment picks its pods. Another one has the Deployment replaced.
	selector string
	// token is a secret among the operator's variables, or empty.
	token   string
	objects []objectShape
	crds    []crdShape
}

// objectShape is a Secret or a ConfigMap.
type objectShape struct {
	kind, name string
	secretType corev1.SecretType
	// data has the default of each key. A key without one is there for the user to fill.
	data map[string]string
	// use is what users do with the object. If they did everything to each, one canary would shield the others.
	use keyUse
}

type keyUse int

const (
	fillsKeys keyUse = iota
	addsKeys
	fillsAndAddsKeys
	keyUses
)

func (o objectShape) String() string { return o.kind + " " + o.name }

type crdShape struct {
	plural   string
	versions []versionShape // the oldest first
	storage  string
}

type versionShape struct {
	name   string
	served bool
	fields []string
}

func (b bundleShape) clone() bundleShape {
	b.objects, b.crds = slices.Clone(b.objects), slices.Clone(b.crds)
	for i := range b.objects {
		b.objects[i].data = maps.Clone(b.objects[i].data)
	}
	for i := range b.crds {
		b.crds[i].versions = slices.Clone(b.crds[i].versions)
		for j := range b.crds[i].versions {
			b.crds[i].versions[j].fields = slices.Clone(b.crds[i].versions[j].fields)
		}
	}
	return b
}

// fill is a fixture.Modifier.
func (b bundleShape) fill(bundle *fixture.Bundle) {
	bundle.CRDs, bundle.Objects = nil, nil
	bundle.CSV.Spec.InstallModes = append(bundle.CSV.Spec.InstallModes,
		v1alpha1.InstallMode{Type: v1alpha1.InstallModeTypeOwnNamespace, Supported: true})
	bundle.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = b.deployment
	bundle.Deployment().Selector.MatchLabels["part"] = b.selector
	bundle.Deployment().Template.Labels["part"] = b.selector
	if b.version != firstVersion {
		// Pods and roles hold no data, and would be much of an action's cost.
		bundle.Deployment().Replicas = new(int32(0))
		bundle.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions = nil
	}
	if b.token != "" {
		fixture.WithEnv("LICENSE_TOKEN", b.token)(bundle)
	}
	for _, object := range append([]objectShape{{kind: kindSecret, name: patchedSecret}}, b.objects...) {
		kind, name := metav1.TypeMeta{APIVersion: "v1", Kind: object.kind}, metav1.ObjectMeta{Name: object.name}
		if object.kind == kindConfigMap {
			configMap := &corev1.ConfigMap{TypeMeta: kind, ObjectMeta: name, Data: object.data}
			bundle.Objects = append(bundle.Objects, configMap)
			continue
		}
		secret := &corev1.Secret{TypeMeta: kind, ObjectMeta: name, Type: object.secretType, Data: map[string][]byte{}}
		for key, value := range object.data {
			secret.Data[key] = []byte(value)
		}
		bundle.Objects = append(bundle.Objects, secret)
	}
	for i, crd := range b.crds {
		fixture.WithCRD(crd.plural)(bundle)
		bundle.CRDs[i].Spec.Versions = nil
		for _, version := range slices.Backward(crd.versions) {
			bundle.CRDs[i].Spec.Versions = append(bundle.CRDs[i].Spec.Versions, version.definition(crd.storage))
		}
	}
}

func (v versionShape) definition(storage string) apiextensionsv1.CustomResourceDefinitionVersion {
	type schemas = map[string]apiextensionsv1.JSONSchemaProps
	fields := schemas{}
	for _, field := range v.fields {
		fields[field] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	}
	return apiextensionsv1.CustomResourceDefinitionVersion{
		Name: v.name, Served: v.served, Storage: v.name == storage,
		Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
			Type: "object", Properties: schemas{"spec": {Type: "object", Properties: fields}},
		}},
	}
}

// vendor makes the bundles of one package.
type vendor struct {
	pkg    string
	random *rand.Rand
	// newSecret returns a value that must never be shown.
	newSecret func(place string) string
	// usersKeys returns the keys in which users keep a value, so that a later version can ship them.
	usersKeys func(objectShape) []string

	releases, names int
	// dropped is the objects that a version has dropped or renamed, and that a later one may bring back.
	dropped []objectShape
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func (v *vendor) newName(prefix string) string {
	v.names++
	return fmt.Sprint(prefix, v.names)
}

func (v *vendor) newDefault(kind string) string {
	if kind == kindSecret {
		return v.newSecret("a bundle's Secret")
	}
	return v.newName("default")
}

func (v *vendor) newObject(kind string, use keyUse) objectShape {
	return objectShape{kind: kind, name: v.newName("object"), use: use, data: map[string]string{
		v.newName("key"): "", v.newName("key"): "", v.newName("key"): "", v.newName("key"): v.newDefault(kind),
	}}
}

// Users write only to the fields whose names begin with usedField, so that some changes to a CRD harm nothing.
const usedField, spareField = "used", "spare"

func (v *vendor) newCRD() crdShape {
	fields := []string{v.newName(usedField), v.newName(usedField), v.newName(spareField), v.newName(spareField)}
	versions := []versionShape{{"v1", true, fields}}
	return crdShape{plural: v.newName(v.pkg+"kind") + "s", storage: "v1", versions: versions}
}

const firstVersion = "1.0.0"

func (v *vendor) first() bundleShape {
	b := bundleShape{version: firstVersion, deployment: "operator", selector: "first", crds: []crdShape{v.newCRD()}}
	for _, kind := range []string{kindSecret, kindConfigMap} {
		b.objects = append(b.objects, v.newObject(kind, fillsKeys), v.newObject(kind, addsKeys))
	}
	return b
}

// next returns a new version that differs from base by up to three edits, and describes those.
func (v *vendor) next(base bundleShape) (next bundleShape, edits []string) {
	v.releases++
	next = base.clone()
	next.version, next.token = fmt.Sprintf("1.%d.0", v.releases), ""
	if v.random.IntN(4) == 0 {
		next.token = v.newSecret("a bundle's variable")
	}
	// Each bundle has at most one edit of a CRD, so that the steps by which a version retires each get a release.
	for _, edit := range []func(*bundleShape) string{v.editObjects, v.editCRDs, v.editAnythingButCRDs} {
		if description := edit(&next); description != "" {
			edits = append(edits, description)
		}
	}
	return next, edits
}

// The edits describe what they did, and return "" if they found nothing to do.

func (v *vendor) editAnythingButCRDs(b *bundleShape) string {
	switch v.random.IntN(6) {
	case 0:
		b.deployment = v.newName("operator")
		return "rename the Deployment"
	case 1:
		b.selector = v.newName("part")
		return "change the Deployment's selector"
	case 2, 3:
		return v.editObjects(b)
	default:
		return ""
	}
}

func (v *vendor) editObjects(b *bundleShape) string {
	choice := v.random.IntN(12)
	if len(b.objects) == 0 || choice < 2 {
		return v.addObject(b)
	}
	i := v.random.IntN(len(b.objects))
	object, before := &b.objects[i], b.objects[i]
	switch {
	case choice == 2:
		v.dropped, b.objects = append(v.dropped, before), slices.Delete(b.objects, i, i+1)
		return fmt.Sprint("drop ", before)
	case choice == 3:
		object.name, object.data = v.newName("object"), maps.Clone(before.data)
		v.dropped = append(v.dropped, before)
		return fmt.Sprintf("rename %s to %s", before, object.name)
	case choice == 4 && object.kind == kindSecret:
		object.secretType = corev1.SecretType(v.newName("example.com/type"))
		return fmt.Sprint("change the type of ", before)
	default:
		return v.editKeys(object)
	}
}

func (v *vendor) addObject(b *bundleShape) string {
	if len(v.dropped) > 0 && v.random.IntN(3) > 0 {
		back := pick(v.random, v.dropped)
		if !slices.ContainsFunc(b.objects, func(o objectShape) bool { return o.name == back.name }) {
			back.data = maps.Clone(back.data)
			b.objects = append(b.objects, back)
			return fmt.Sprint("bring back ", back)
		}
	}
	added := v.newObject(pick(v.random, []string{kindSecret, kindConfigMap}), keyUse(v.random.IntN(int(keyUses))))
	b.objects = append(b.objects, added)
	return fmt.Sprint("add ", added)
}

func (v *vendor) editKeys(object *objectShape) string {
	// A key may be one that only users have had so far.
	keys := slices.Concat(slices.Sorted(maps.Keys(object.data)), v.usersKeys(*object), []string{v.newName("key")})
	key := pick(v.random, keys)
	value, shipped := object.data[key]
	switch choice := v.random.IntN(6); {
	case shipped && choice == 0:
		delete(object.data, key)
		return fmt.Sprintf("drop %s of %s", key, object)
	case shipped && choice == 1:
		renamed := v.newName("key")
		delete(object.data, key)
		object.data[renamed] = value
		return fmt.Sprintf("rename %s of %s to %s", key, object, renamed)
	case choice < 4 && (!shipped || value != ""):
		object.data[key] = ""
		return fmt.Sprintf("ship %s of %s empty", key, object)
	default:
		object.data[key] = v.newDefault(object.kind)
		return fmt.Sprintf("ship a new default for %s of %s", key, object)
	}
}

func (v *vendor) editCRDs(b *bundleShape) string {
	choice := v.random.IntN(16)
	if len(b.crds) == 0 || choice == 0 {
		b.crds = append(b.crds, v.newCRD())
		return "add the CRD " + b.crds[len(b.crds)-1].plural
	}
	i := v.random.IntN(len(b.crds))
	crd, plural := &b.crds[i], b.crds[i].plural
	switch {
	case choice == 1:
		b.crds = slices.Delete(b.crds, i, i+1)
		return "drop the CRD " + plural
	case choice < 5:
		return plural + ": " + v.editFields(crd)
	case choice < 13:
		return plural + ": " + v.editVersions(crd)
	default:
		return ""
	}
}

func (v *vendor) editFields(crd *crdShape) string {
	versions, where := crd.versions, "every version"
	if i := v.random.IntN(len(versions)); v.random.IntN(3) == 0 {
		versions, where = versions[i:i+1], versions[i].name
	}
	var dropped, added []string
	choice := v.random.IntN(3)
	if fields := versions[0].fields; choice > 0 && len(fields) > 0 {
		dropped = []string{pick(v.random, fields)}
	}
	if choice < 2 {
		added = []string{v.newName(pick(v.random, []string{usedField, spareField}))}
	}
	for i := range versions {
		kept := slices.DeleteFunc(versions[i].fields, func(f string) bool { return slices.Contains(dropped, f) })
		versions[i].fields = slices.Concat(kept, added)
	}
	return fmt.Sprintf("drop the fields %v and add %v in %s", dropped, added, where)
}

// editVersions takes the next step in the life of an API, and now and then skips one.
func (v *vendor) editVersions(crd *crdShape) string {
	oldest, newest := &crd.versions[0], crd.versions[len(crd.versions)-1]
	switch choice := v.random.IntN(6); {
	case len(crd.versions) == 1 || len(crd.versions) == 2 && choice == 0:
		added := versionShape{v.newName("v"), true, slices.Clone(newest.fields)}
		crd.versions = append(crd.versions, added)
		if v.random.IntN(3) > 0 {
			crd.storage = added.name
		}
		return fmt.Sprintf("add %s, and store %s", added.name, crd.storage)
	case choice == 1 || !oldest.served && choice == 2:
		description := "drop " + oldest.name
		crd.versions, crd.storage = crd.versions[1:], newest.name
		return description + ", and store " + crd.storage
	case oldest.served:
		oldest.served, crd.storage = false, newest.name
		return fmt.Sprintf("stop serving %s, and store %s", oldest.name, crd.storage)
	default:
		oldest.fields = nil
		return "drop every field of the unserved " + oldest.name
	}
}
