package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// stringData is written into data by the API server, but after an apply managedFields has it under this name.
const stringData = "stringData"

// ValueSections are the fields under which a Secret or a ConfigMap has its keys.
var ValueSections = []string{"data", "binaryData", stringData}

// BundleInstallers are the field managers of OLMv0 and OLMv1. What they wrote before an adoption came from a bundle.
var BundleInstallers = []string{"olm", "olm.install", "catalog", "operator-controller", "olm.operatorframework.io"}

// HoldsValues is true for Secrets and ConfigMaps.
func HoldsValues(kind schema.GroupKind) bool { return kind == kube.Secret || kind == kube.ConfigMap }

// origin is where a key's value came from.
type origin int

const (
	// unknown is a value that no installer holds. It is data, unless a manifest has the same.
	unknown origin = iota
	// applied is a value that Revisor or a bundle's former installer wrote, and nobody has changed.
	applied
	// generated is a certificate or a token, which its provider makes anew.
	generated
	// overlaid is a value that another has applied as stringData. That leaves the key with its former manager.
	overlaid
	// kept is a value that an earlier write has kept in place of a manifest's.
	kept
)

// value is one key of a live object.
type value struct {
	section, content string
	origin           origin
	// ours is true if our apply holds the key, so that leaving it out of the next one would remove it.
	ours bool
}

// valuesOf leaves out the empty keys, which are placeholders.
func valuesOf(live *unstructured.Unstructured) map[string]value {
	values, managers, keptKeys := map[string]value{}, managersOf(live), KeptKeys(live.GetAnnotations())
	for _, section := range ValueSections {
		contents, _, _ := unstructured.NestedStringMap(live.Object, section)
		for key, content := range contents {
			if content == "" {
				continue
			}
			v := value{section: section, content: content, origin: originOf(managers[key])}
			v.ours = slices.ContainsFunc(managers[key], func(m manager) bool { return m.name == v1.FieldManager })
			if slices.Contains(keptKeys, key) {
				v.origin = kept
			} else if !v.ours && isGenerated(live, key) {
				v.origin = generated
			}
			values[key] = v
		}
	}
	return values
}

// manager is a field manager that holds a key, and the section in which it wrote that.
type manager struct {
	name, section string
	isInstaller   bool
}

func originOf(managers []manager) origin {
	has := func(test func(manager) bool) bool { return slices.ContainsFunc(managers, test) }
	switch {
	case has(func(m manager) bool { return !m.isInstaller && m.section == stringData }):
		return overlaid
	case has(func(m manager) bool { return m.isInstaller && m.section != stringData }):
		return applied
	case has(func(m manager) bool { return strings.HasPrefix(m.name, v1.FieldManager+"-") }):
		return generated
	case len(managers) > 0 && !has(func(m manager) bool { return !m.isInstaller }):
		return applied // An installer's stringData, over which nobody has written.
	default:
		return unknown
	}
}

// managersOf returns who holds each key.
func managersOf(live *unstructured.Unstructured) map[string][]manager {
	managers := map[string][]manager{}
	// An adoption makes the former installer's keys ours. Whoever writes under its name after that is somebody else.
	adopted := live.GetAnnotations()[v1.ManifestDigestAnnotation] != ""
	for _, entry := range live.GetManagedFields() {
		isInstaller := entry.Manager == v1.FieldManager || !adopted && slices.Contains(BundleInstallers, entry.Manager)
		held := kube.FieldsOf(entry)
		for _, section := range ValueSections {
			for member := range held.WithPrefix(fieldpath.FieldNameElement(section)).Members.All() {
				if key := member.FieldName; key != nil {
					managers[*key] = append(managers[*key], manager{entry.Manager, section, isInstaller})
				}
			}
		}
	}
	return managers
}

func isCertificate(secret metav1.Object) bool {
	issuer, _ := webhook.IssuerOf(secret)
	return issuer != "" || secret.GetAnnotations()[v1.ServingCertForAnnotation] != ""
}

// isGenerated goes by names, since a restore from a backup changes who holds a key.
func isGenerated(live *unstructured.Unstructured, key string) bool {
	isOneOf := func(keys ...string) bool { return slices.Contains(keys, key) }
	switch {
	case isCertificate(live):
		return isOneOf(corev1.TLSCertKey, corev1.TLSPrivateKeyKey, webhook.AuthoritiesKey, webhook.OLMAuthorityKey,
			webhook.NextCertKey, webhook.NextPrivateKeyKey)
	case live.Object["type"] == string(corev1.SecretTypeServiceAccountToken):
		return isOneOf(corev1.ServiceAccountTokenKey, corev1.ServiceAccountRootCAKey, corev1.ServiceAccountNamespaceKey,
			revision.ServiceCAKey)
	default:
		return isOneOf(revision.InjectedKeys(live)...)
	}
}

// valueIn returns "" for a key that a manifest lacks, and for a manifest that is nil.
func valueIn(manifest *unstructured.Unstructured, key string) string {
	if manifest == nil {
		return ""
	}
	for _, section := range ValueSections {
		if content, _, _ := unstructured.NestedString(manifest.Object, section, key); content != "" {
			return content
		}
	}
	return ""
}

// StoredKeys returns the keys of a live Secret or ConfigMap whose values would be lost with it.
// A value that manifest, which may be nil, has too is no loss.
func StoredKeys(live, manifest *unstructured.Unstructured) (keys []string) {
	for key, v := range valuesOf(live) {
		if v.origin == kept || v.origin == overlaid || v.origin == unknown && v.content != valueIn(manifest, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// KeptKeys returns the keys whose stored values stand in place of the manifest's, given an object's annotations.
func KeptKeys(annotations map[string]string) []string {
	return strings.Fields(annotations[v1.KeptKeysAnnotation])
}

// KeepValues edits wanted so that applying it to a live Secret or ConfigMap changes no value that others have stored.
//
// shipped is the manifest that the object last got. It is nil if that is not known, as at an adoption. Only an edit
// to a value that it has is drift. The manifest gets live's resource version, so that a later edit is not lost either.
func KeepValues(wanted, live, shipped *unstructured.Unstructured) {
	wanted.SetResourceVersion(live.GetResourceVersion())
	var inPlace []string
	values := valuesOf(live)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		v, next := values[key], valueIn(wanted, key)
		if v.origin == applied && wasKeptWhole(live) {
			v.origin = unknown
		}
		if !v.stays(next, valueIn(shipped, key), shipped != nil) {
			continue
		}
		if next != "" {
			inPlace = append(inPlace, key)
		}
		for _, section := range ValueSections {
			unstructured.RemoveNestedField(wanted.Object, section, key)
		}
		// An apply that drops a whole section takes along the keys that no manager holds.
		section, _ := wanted.Object[v.section].(map[string]any)
		if section == nil {
			section = map[string]any{}
			wanted.Object[v.section] = section
		}
		if v.ours {
			section[key] = v.content
		}
	}
	if len(inPlace) > 0 {
		// Without this record, the next repair would take the value for an edit of the manifest's.
		kube.Annotate(wanted, v1.KeptKeysAnnotation, strings.Join(inPlace, " "))
	}
}

// ReleasedDigest is on an object that is kept only for its data.
// No manifest has it, so whoever wants the object writes it again.
const ReleasedDigest = "released"

// wasKeptWhole reports whether a chart's Secret has stayed for the values that the chart gave it. A reinstall may generate
// others, which would open nothing. A certificate is no such value, since it must suit the new caBundle.
func wasKeptWhole(live *unstructured.Unstructured) bool {
	marks := live.GetAnnotations()
	byPolicy := IsMarkedKeep(marks) && revision.ParseStamp(marks[v1.WrittenForAnnotation]).IsManifests()
	return live.GetKind() == kube.Secret.Kind && marks[v1.ManifestDigestAnnotation] == ReleasedDigest &&
		(byPolicy || marks[v1.GoesWithClaimsAnnotation] != "") && valueIn(live, corev1.TLSCertKey) == ""
}

// stays reports whether a value is kept from a manifest that has next for it, where the last one had shipped.
func (v value) stays(next, shipped string, shippedIsKnown bool) bool {
	switch {
	case v.origin == applied:
		return false
	case v.origin == kept, next == "":
		return true
	case v.origin == generated, shipped != "":
		return false
	default:
		return shippedIsKnown || v.content != next
	}
}

// ListKeys words the keys of a Secret or a ConfigMap, of which there may be thousands.
func ListKeys(keys []string) string {
	const shown = 5
	keys = slices.Sorted(slices.Values(keys))
	if len(keys) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(keys[:shown], ", "), len(keys)-shown)
	}
	return strings.Join(keys, ", ")
}
