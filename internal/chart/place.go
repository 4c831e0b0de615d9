package chart

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"

	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// clusterScoped is for want of a cluster to ask. By convention, so is any kind whose name begins with Cluster.
var clusterScoped = []string{
	"APIService", "CSIDriver", "CustomResourceDefinition", "DeviceClass", "FlowSchema", "GatewayClass", "IngressClass",
	"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace",
	"PersistentVolume", "PriorityClass", "PriorityLevelConfiguration", "RuntimeClass", "SecurityContextConstraints",
	"StorageClass", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	"VolumeAttributesClass", "VolumeSnapshotClass",
}

// placer knows which kinds are namespaced.
type placer struct {
	namespace string
	apis      discovery.ServerResourcesInterface
	// defined has the kinds of the output's own CRDs, and served what the cluster has answered.
	defined map[schema.GroupKind]bool
	served  map[schema.GroupVersion]*metav1.APIResourceList
}

// Place gives each namespaced object that has no namespace this one, and takes it from the others, as a client does
// when it sends them. apis is nil with no cluster.
func (o *Output) Place(namespace string, apis discovery.ServerResourcesInterface) error {
	p := placer{namespace, apis, map[schema.GroupKind]bool{}, map[schema.GroupVersion]*metav1.APIResourceList{}}
	var manifests []*json.RawMessage
	for i := range o.Objects {
		manifests = append(manifests, &o.Objects[i])
	}
	for i := range o.Hooks {
		manifests = append(manifests, &o.Hooks[i].Object)
	}
	for _, manifest := range manifests {
		p.define(*manifest)
	}
	for _, manifest := range manifests {
		var err error
		if *manifest, err = p.place(*manifest); err != nil {
			return err
		}
	}
	return nil
}

func (p placer) define(manifest []byte) {
	var crd struct {
		metav1.TypeMeta `json:",inline"`
		Spec            struct {
			Group string                                        `json:"group"`
			Names apiextensionsv1.CustomResourceDefinitionNames `json:"names"`
			Scope apiextensionsv1.ResourceScope                 `json:"scope"`
		} `json:"spec"`
	}
	if kjson.Unmarshal(manifest, &crd) == nil && crd.GroupVersionKind().GroupKind() == kube.CRD {
		kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
		p.defined[kind] = crd.Spec.Scope != apiextensionsv1.ClusterScoped
	}
}

// place decodes only the metadata, since a CRD's schema takes many times its size.
func (p placer) place(manifest []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(manifest, &fields); err != nil {
		return nil, fmt.Errorf("reading a manifest: %w", err)
	}
	head := &unstructured.Unstructured{Object: map[string]any{}}
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		var value any
		_ = kjson.Unmarshal(fields[key], &value) // Its reader has checked these.
		head.Object[key] = value
	}
	fingerprint.DropNulls(head.Object)
	if prefix := head.GetGenerateName(); head.GetName() == "" && prefix != "" {
		// Only an object whose name is known beforehand can be found again after a crash.
		head.SetName(prefix + strings.TrimPrefix(fingerprint.Digest(manifest), "sha256:")[:5])
	}
	namespaced, err := p.isNamespaced(head.GroupVersionKind())
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", head.GetKind(), head.GetName(), err)
	}
	namespace := cmp.Or(head.GetNamespace(), p.namespace)
	if !namespaced {
		namespace = ""
	}
	head.SetNamespace(namespace)
	if fields["metadata"], err = json.Marshal(head.Object["metadata"]); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (p placer) isNamespaced(kind schema.GroupVersionKind) (bool, error) {
	if namespaced, own := p.defined[kind.GroupKind()]; own {
		return namespaced, nil
	}
	usually := !slices.Contains(clusterScoped, kind.Kind) && !strings.HasPrefix(kind.Kind, "Cluster") &&
		kind.Group != "console.openshift.io"
	if p.apis == nil {
		return usually, nil
	}
	list, asked := p.served[kind.GroupVersion()]
	if !asked {
		var err error
		list, err = p.apis.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			return false, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), err)
		}
		p.served[kind.GroupVersion()] = list
	}
	api, err := kube.FindAPI(cmp.Or(list, &metav1.APIResourceList{}), kind)
	switch {
	case err == nil:
		return api.Namespaced, nil
	case revision.IsOptional(kind.GroupKind()):
		return usually, nil
	}
	return false, fmt.Errorf("the cluster does not serve this kind at %s; install what provides it first, "+
		"and name that in spec.dependsOn, or do without this object", kind.GroupVersion())
}
