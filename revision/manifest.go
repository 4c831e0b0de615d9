package revision

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// IdentityOf names an object.
func IdentityOf(object *unstructured.Unstructured) v1.ObjectIdentity {
	return v1.ObjectIdentity{
		APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(),
		Name: object.GetName(),
	}
}

// Describe returns the identity and the manifest digest of a phase's entry, without reading the store.
func Describe(entry v1.PhaseObject) (v1.ObjectIdentity, string, error) {
	if entry.Ref != nil {
		return entry.Ref.Target, entry.Ref.Digest, nil
	}
	identity, err := identify(entry)
	if err != nil {
		return identity, "", err
	}
	canonical, err := fingerprint.Canonical(entry.Object.Raw)
	return identity, fingerprint.Digest(canonical), err
}

// identify is Describe without the digest, which takes most of the time.
func identify(entry v1.PhaseObject) (v1.ObjectIdentity, error) {
	if entry.Ref != nil {
		return entry.Ref.Target, nil
	}
	if entry.Object == nil {
		return v1.ObjectIdentity{}, errors.New("an entry has neither object nor ref")
	}
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(entry.Object.Raw, &header); err != nil {
		return v1.ObjectIdentity{}, fmt.Errorf("reading an inline object: %w", err)
	}
	identity := v1.ObjectIdentity{
		APIVersion: header.APIVersion, Kind: header.Kind, Namespace: header.Namespace, Name: header.Name,
	}
	if identity.APIVersion == "" || identity.Kind == "" || identity.Name == "" {
		return identity, fmt.Errorf("%s: an object needs apiVersion, kind and metadata.name", identity)
	}
	return identity, nil
}

// AsCRD reads a manifest as a CustomResourceDefinition, and leaves the manifest as it is.
func AsCRD(manifest *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, crd); err != nil {
		return nil, fmt.Errorf("the manifest is not a valid CRD: %w", err)
	}
	return crd, nil
}

// Encode returns an object as JSON that means the same to a YAML parser, which is how the API server reads an apply.
func Encode(object *unstructured.Unstructured) ([]byte, error) {
	rest, err := json.Marshal(object.Object)
	var encoded []byte
	// JSON may hold these as they are, but YAML refuses them or takes them for a line break. Text in a wrong encoding
	// is full of them.
	notYAML := func(r rune) bool { return r >= 0x7f && (r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff) }
	for at := bytes.IndexFunc(rest, notYAML); at >= 0; at = bytes.IndexFunc(rest, notYAML) {
		r, size := utf8.DecodeRune(rest[at:])
		encoded, rest = fmt.Appendf(append(encoded, rest[:at]...), `\u%04x`, r), rest[at+size:]
	}
	if encoded == nil {
		return rest, err
	}
	return append(encoded, rest...), nil
}

// Normalize changes a rendered object, in place, into the manifest that a revision records. It adds the owner
// labels, and removes what the server sets and what other controllers fill in, which an apply would fight over.
func Normalize(object *unstructured.Unstructured, extension string) {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	if labels == nil {
		labels = map[string]string{}
	}
	maps.Copy(labels, v1.OwnerLabels(extension))
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, v1.ManifestDigestAnnotation)

	name, namespace := object.GetName(), object.GetNamespace()
	delete(object.Object, "metadata")
	delete(object.Object, "status")
	object.SetName(name)
	object.SetNamespace(namespace)
	object.SetLabels(labels)
	if len(annotations) > 0 {
		object.SetAnnotations(annotations)
	}
	fingerprint.DropNulls(object.Object)

	switch object.GroupVersionKind().GroupKind().String() {
	case "ClusterRole." + rbacGroup:
		if _, aggregated := object.Object["aggregationRule"]; aggregated {
			delete(object.Object, "rules")
		}
	case "ConfigMap":
		for _, key := range InjectedKeys(object) {
			unstructured.RemoveNestedField(object.Object, "data", key)
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		dropInjectedCABundle(object)
	case "Secret":
		foldStringData(object)
	}
}

func dropInjectedCABundle(crd *unstructured.Unstructured) {
	path := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	caBundle, _, _ := unstructured.NestedString(crd.Object, path...)
	injected := caBundle == "" || caBundle == "Cg==" // A newline is the usual placeholder.
	for _, injector := range []string{v1.InjectCAFromAnnotation, "cert-manager.io/inject-ca-from",
		"service.beta.openshift.io/inject-cabundle"} {
		injected = injected || crd.GetAnnotations()[injector] != ""
	}
	if injected {
		unstructured.RemoveNestedField(crd.Object, path...)
	}
}

// foldStringData moves stringData into data. The server never returns stringData, so drift in it could not be seen.
func foldStringData(secret *unstructured.Unstructured) {
	plain, found, err := unstructured.NestedStringMap(secret.Object, "stringData")
	if !found || err != nil {
		return // The API server names a malformed field better than we could.
	}
	for key, value := range plain {
		if unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data",
			key) != nil {
			return
		}
	}
	delete(secret.Object, "stringData")
}

// Entries returns the objects of all phases of a revision, which may be nil.
func Entries(rev *v1.ClusterExtensionRevision) (entries []v1.PhaseObject) {
	if rev != nil {
		for _, phase := range rev.Spec.Phases {
			entries = append(entries, phase.Objects...)
		}
	}
	return entries
}

// EntriesAndHooks is Entries, and then the manifests of the revision's hooks.
func EntriesAndHooks(rev *v1.ClusterExtensionRevision) []v1.PhaseObject {
	entries := Entries(rev)
	if rev != nil {
		for _, hook := range rev.Spec.Hooks {
			entries = append(entries, hook.Manifest)
		}
	}
	return entries
}

// Identities names the objects of a revision, without reading the store.
func Identities(rev *v1.ClusterExtensionRevision) (identities []v1.ObjectIdentity) {
	for _, entry := range Entries(rev) {
		identity, _ := identify(entry) // The checks report an entry that cannot be read.
		identities = append(identities, identity)
	}
	return identities
}

// ServiceCAKey is where OpenShift puts the authority of its services' certificates.
const ServiceCAKey = "service-ca.crt"

// InjectedKeys returns the keys that a ConfigMap asks OpenShift to fill with authorities.
func InjectedKeys(object *unstructured.Unstructured) (keys []string) {
	if object.GetLabels()["config.openshift.io/inject-trusted-cabundle"] == "true" {
		keys = append(keys, "ca-bundle.crt")
	}
	if object.GetAnnotations()["service.beta.openshift.io/inject-cabundle"] == "true" {
		keys = append(keys, ServiceCAKey)
	}
	return keys
}
