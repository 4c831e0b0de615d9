package steps

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// OLMv1 does not run in these tests. The steps leave what it is documented to leave: its records, finalizers,
// owner references and field managers. The Deployment also gets the label "set-by", which no bundle has.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^OLMv1 has installed `+quoted+` as (revisions|a Helm release|an object set), within the range `+quoted+`( and with cert-manager)?$`,
			func(bundle, form, versions, certManager string) error {
				return newOLMv1(w, bundle).install(form, versions, certManager != "")
			})
		sc.Step(`^an early OLMv1 has begun to roll out `+quoted+` as its third revision$`, func(bundle string) error { return newOLMv1(w, bundle).beginUpgrade() })
		sc.Step(`^a stand-in CRD for the (namespaced|cluster-scoped) kind `+quoted+` of `+quoted+`$`, func(scope, kind, apiVersion string) error {
			return w.standInCRD(apiVersion, kind, scope == "namespaced")
		})

		// These are about the fixture "widgets", whoever installed it.
		var pods corev1.PodList
		uids := map[[2]string]string{{"Widget", "precious"}: "", {"Deployment", "widgets-operator"}: ""}
		sc.Step(`^a Widget is in use, and I note the operator as it runs$`, func() error {
			if err := cmp.Or(w.apply("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: precious}"),
				w.objectHas("Deployment", "widgets-operator", "{.status.availableReplicas}", "1")); err != nil {
				return err
			}
			for id := range uids {
				object, err := w.object(id[0], id[1])
				if err != nil {
					return err
				}
				uids[id] = string(object.GetUID())
			}
			return w.client.List(w.ctx, &pods, client.InNamespace(operatorNamespace))
		})
		sc.Step(`^no pod has restarted$`, func() error { return w.podsStillRun(pods.Items) })
		sc.Step(`^the Widget and the Deployment have kept their UIDs$`, func() (err error) {
			for id, uid := range uids {
				err = errors.Join(err, w.objectHas(id[0], id[1], "{.metadata.uid}{.metadata.deletionTimestamp}", uid))
			}
			return err
		})
	})
}

const olmInstaller = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: installer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: installer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: installer, namespace: operators}]
---
apiVersion: v1
kind: Namespace
metadata: {name: olmv1-system}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata:
  name: %[1]s
  finalizers: [olm.operatorframework.io/cleanup-unpack-cache, olm.operatorframework.io/cleanup-contentmanager-cache]
spec:
  namespace: operators
  serviceAccount: {name: installer}
  source: {sourceType: Catalog, catalog: {packageName: %[1]s, version: %[2]q}}
`

// standInCRD serves a kind with no schema and no controller.
func (w *world) standInCRD(apiVersion, kind string, namespaced bool) error {
	group, version, _ := strings.Cut(apiVersion, "/")
	scope := map[bool]string{true: "Namespaced", false: "Cluster"}[namespaced]
	if err := w.apply(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: %[5]s
  names: {plural: %[1]s, kind: %[4]s}
  versions:
    - name: %[3]s
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, strings.ToLower(kind)+"s", group, version, kind, scope)); err != nil {
		return err
	}
	return w.eventually(func() error {
		var list unstructured.UnstructuredList
		list.SetAPIVersion(apiVersion)
		list.SetKind(kind + "List")
		return w.client.List(w.ctx, &list)
	})
}

// rendered returns a fixture's objects.
func (w *world) rendered(bundle, provider string) ([]*unstructured.Unstructured, error) {
	line := fmt.Sprintf("revisor render %s --namespace %s --cert-provider %s -o json 2>/dev/null", strings.Replace(bundle, ":", "-", 1), operatorNamespace, provider)
	var list unstructured.UnstructuredList
	if err := w.run(line, ""); err != nil {
		return nil, err
	}
	if err := list.UnmarshalJSON([]byte(w.result.output)); err != nil {
		return nil, err
	}
	objects := make([]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects, nil
}

func addLabels(object metav1.Object, set labels.Set) {
	object.SetLabels(labels.Merge(object.GetLabels(), set))
}

func ownerReference(owner client.Object, apiVersion, kind string, controller bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: &controller}
}

type olmV1 struct {
	*world
	bundle    string
	extension *revisorv1.ClusterExtension
	// identity says which bundle is installed.
	identity map[string]string
}

func newOLMv1(w *world, bundle string) *olmV1 {
	name, version := packageAndVersion(bundle)
	return &olmV1{world: w, bundle: bundle, identity: map[string]string{
		revisorv1.PackageNameAnnotation: name, revisorv1.BundleNameAnnotation: name + ".v" + version,
		revisorv1.BundleVersionAnnotation: version, revisorv1.BundleReferenceAnnotation: w.image(bundle),
	}}
}

// beginUpgrade applies a revision that has not succeeded, with the pod template of OLMv1's early versions.
func (o *olmV1) beginUpgrade() (err error) {
	if o.extension, err = o.world.extension(o.identity[revisorv1.PackageNameAnnotation]); err != nil {
		return err
	}
	objects, err := o.rendered(o.bundle, "builtin")
	if err != nil {
		return err
	}
	for _, object := range objects {
		addLabels(object, revisorv1.OwnerLabels(o.extension.Name))
		unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "annotations", "olm.operatorNamespace")
	}
	rev := &revisorv1.ClusterExtensionRevision{ObjectMeta: o.recordMeta(3)}
	rev.Spec.Revision, rev.Spec.Phases = 3, []revisorv1.Phase{}
	if err := o.client.Create(o.ctx, rev); err != nil {
		return err
	}
	return o.applyAll(objects, []metav1.OwnerReference{ownerReference(rev, revisorv1.GroupVersion.String(), revisorv1.ClusterExtensionRevisionKind, true)})
}

func (o *olmV1) install(form, versions string, certManager bool) (err error) {
	name, version := packageAndVersion(o.bundle)
	if err := o.apply(fmt.Sprintf(olmInstaller, name, versions)); err != nil {
		return err
	}
	if o.extension, err = o.world.extension(name); err != nil {
		return err
	}
	o.extension.Status.Install = &revisorv1.InstallStatus{Bundle: revisorv1.BundleMetadata{Name: name + ".v" + version, Version: version}}
	if err := o.client.Status().Update(o.ctx, o.extension); err != nil {
		return err
	}
	objects, err := o.rendered(o.bundle, map[bool]string{true: "cert-manager", false: "builtin"}[certManager])
	if err != nil {
		return err
	}
	for _, object := range objects {
		addLabels(object, revisorv1.OwnerLabels(name))
		if object.GetKind() == "Deployment" {
			addLabels(object, labels.Set{"set-by": "olm"})
		}
		if strings.HasSuffix(object.GetKind(), "WebhookConfiguration") {
			object.SetNamespace(operatorNamespace) // A quirk of OLMv1's.
		}
	}
	switch form {
	case "revisions":
		return o.asRevisions(objects)
	case "an object set":
		return o.asObjectSet(objects)
	default:
		return o.asRelease(objects)
	}
}

func (o *olmV1) recordMeta(number int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: fmt.Sprint(o.extension.Name, "-", number), Labels: revisorv1.OwnerLabels(o.extension.Name), Annotations: maps.Clone(o.identity),
		Finalizers:      []string{revisorv1.TeardownFinalizer},
		OwnerReferences: []metav1.OwnerReference{ownerReference(o.extension, revisorv1.GroupVersion.String(), revisorv1.ClusterExtensionKind, true)},
	}
}

// asRevisions leaves an archived revision that still owns the ConfigMap "left-behind", and an active one.
func (o *olmV1) asRevisions(objects []*unstructured.Unstructured) error {
	leftBehind := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "left-behind", "namespace": operatorNamespace},
	}}
	addLabels(leftBehind, revisorv1.OwnerLabels(o.extension.Name))
	var formerOwners []metav1.OwnerReference
	for i, content := range [][]*unstructured.Unstructured{{leftBehind}, objects} {
		rev := &revisorv1.ClusterExtensionRevision{ObjectMeta: o.recordMeta(i + 1)}
		rev.Spec.Revision, rev.Spec.Phases = int64(i+1), []revisorv1.Phase{{Name: "deploy"}}
		if i == 0 {
			rev.Spec.LifecycleState, rev.Finalizers = revisorv1.LifecycleStateArchived, nil
		}
		for _, object := range content {
			rev.Spec.Phases[0].Objects = append(rev.Spec.Phases[0].Objects,
				revisorv1.PhaseObject{Object: &runtime.RawExtension{Object: object}, CollisionProtection: revisorv1.CollisionProtectionPrevent})
		}
		if err := o.client.Create(o.ctx, rev); err != nil {
			return err
		}
		rev.Status.Conditions = []metav1.Condition{
			{Type: revisorv1.TypeSucceeded, Status: metav1.ConditionTrue, Reason: revisorv1.ReasonSucceeded, LastTransitionTime: metav1.Now()},
		}
		owner := func(controller bool) metav1.OwnerReference {
			return ownerReference(rev, revisorv1.GroupVersion.String(), revisorv1.ClusterExtensionRevisionKind, controller)
		}
		if err := cmp.Or(o.client.Status().Update(o.ctx, rev), o.applyAll(content, append(formerOwners, owner(true)))); err != nil {
			return err
		}
		formerOwners = []metav1.OwnerReference{owner(false)}
	}
	return nil
}

func (o *olmV1) asObjectSet(objects []*unstructured.Unstructured) error {
	const kind = "ClusterObjectSet"
	if err := o.standInCRD(revisorv1.GroupVersion.String(), kind, false); err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.PartialObjectMetadata{ObjectMeta: o.recordMeta(1)})
	if err != nil {
		return err
	}
	set := &unstructured.Unstructured{Object: content}
	set.SetGroupVersionKind(revisorv1.GroupVersion.WithKind(kind))
	if err := o.client.Create(o.ctx, set); err != nil {
		return err
	}
	return o.applyAll(objects, []metav1.OwnerReference{ownerReference(set, revisorv1.GroupVersion.String(), kind, true)})
}

func (o *olmV1) applyAll(objects []*unstructured.Unstructured, owners []metav1.OwnerReference) error {
	for _, manifest := range objects {
		object := manifest.DeepCopy()
		object.SetOwnerReferences(owners)
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{"olm.operatorframework.io/revision": "2"}))
		if err := o.client.Apply(o.ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("olm.operatorframework.io")); err != nil {
			return err
		}
		if object.GetAPIVersion() == "cert-manager.io/v1" {
			if err := o.certify(object); err != nil {
				return err
			}
		}
	}
	return nil
}

// certify does cert-manager's part for an Issuer or a Certificate.
func (o *olmV1) certify(object *unstructured.Unstructured) error {
	object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}}
	if err := o.client.Status().Update(o.ctx, object); err != nil || object.GetKind() != "Certificate" {
		return err
	}
	return o.client.Create(o.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: object.GetName(), Namespace: operatorNamespace}, Type: corev1.SecretTypeTLS,
		StringData: map[string]string{corev1.TLSCertKey: "certificate", corev1.TLSPrivateKeyKey: "key"},
	})
}

// asRelease stores the release in two chunks.
func (o *olmV1) asRelease(objects []*unstructured.Unstructured) error {
	var manifest bytes.Buffer
	for _, object := range objects {
		manifest.WriteString("---\n# Source: bundle/templates/object.json\n")
		if err := json.NewEncoder(&manifest).Encode(object.Object); err != nil {
			return err
		}
		addLabels(object, labels.Set{"app.kubernetes.io/managed-by": "Helm"})
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{"meta.helm.sh/release-name": o.extension.Name}))
		object.SetOwnerReferences(o.recordMeta(1).OwnerReferences)
		if err := o.client.Create(o.ctx, object, client.FieldOwner("operator-controller")); err != nil {
			return err
		}
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	if err := errors.Join(json.NewEncoder(writer).Encode(map[string]string{"manifest": manifest.String()}), writer.Close()); err != nil {
		return err
	}
	chunks := slices.Collect(slices.Chunk(compressed.Bytes(), compressed.Len()/2+1))
	index := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: "sh.helm.release.v1." + o.extension.Name + ".v1", Namespace: "olmv1-system",
			Labels:      labels.Merge(o.identity, labels.Set{"owner": "operator-controller", "type": "index", "name": o.extension.Name, "status": "deployed", "version": "1"}),
			Annotations: map[string]string{revisorv1.BundleReferenceAnnotation: o.image(o.bundle)},
		},
		Type: "operatorframework.io/index.v1", Data: map[string][]byte{"chunk": chunks[0], "extraChunks": []byte(`["second-chunk"]`)},
	}
	delete(index.Labels, revisorv1.BundleReferenceAnnotation)
	return errors.Join(o.client.Create(o.ctx, index), o.client.Create(o.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "second-chunk", Namespace: index.Namespace}, Data: map[string][]byte{"chunk": chunks[1]},
	}))
}
