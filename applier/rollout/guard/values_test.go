package guard

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	// absent stands for a key that a manifest lacks, and noManifest for one that is not known.
	absent     = "absent"
	noManifest = "no manifest"
)

func secretWith(key, content string) *unstructured.Unstructured {
	if content == noManifest {
		return nil
	}
	secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret"}}
	if content != absent {
		secret.Object["data"] = map[string]any{key: content}
	}
	return secret
}

// liveSecret has the value "live", which is held by managers such as "kubectl" or "kubectl/stringData".
func liveSecret(key string, annotations map[string]string, managers ...string) *unstructured.Unstructured {
	secret := secretWith(key, "live")
	secret.SetResourceVersion("7")
	secret.SetAnnotations(annotations)
	var entries []metav1.ManagedFieldsEntry
	for _, manager := range managers {
		name, section, found := strings.Cut(manager, "/")
		if !found {
			section = "data"
		}
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: name, FieldsV1: metav1.NewFieldsV1(fmt.Sprintf(`{"f:%s":{"f:%s":{}}}`, section, key)),
		})
	}
	secret.SetManagedFields(entries)
	return secret
}

func TestKeepValues(t *testing.T) {
	const key = "tls.key"
	recorded := map[string]string{v1.KeptKeysAnnotation: key}
	issued := map[string]string{"olmcahash": "hash"}
	for name, test := range map[string]struct {
		live          *unstructured.Unstructured
		shipped, next string
		// want is what the apply has for the key, and wantRecord whether it notes that the key is kept.
		want       string
		wantRecord bool
	}{
		"our own value changes":             {liveSecret(key, nil, "revisor"), "live", "new", "new", false},
		"our own value is dropped":          {liveSecret(key, nil, "revisor"), "live", absent, absent, false},
		"an edit of ours is drift":          {liveSecret(key, nil, "kubectl-edit"), "old", "old", "old", false},
		"also at an upgrade":                {liveSecret(key, nil, "kubectl-edit"), "old", "new", "new", false},
		"unless that has no value for it":   {liveSecret(key, nil, "kubectl-edit"), "old", "", absent, false},
		"a filled key stays":                {liveSecret(key, nil, "kubectl-edit"), "", "", absent, false},
		"a default does not replace it":     {liveSecret(key, nil, "kubectl-edit"), "", "new", absent, true},
		"nor an added key":                  {liveSecret(key, nil, "operator"), absent, "new", absent, true},
		"nor take one that is the same":     {liveSecret(key, nil, "operator"), absent, "live", absent, true},
		"nor does the repair after that":    {liveSecret(key, recorded, "kubectl-edit"), "new", "new", absent, true},
		"a rollback needs no record":        {liveSecret(key, recorded, "kubectl-edit"), "new", "", absent, false},
		"a key that nobody holds stays":     {liveSecret(key, nil), "", "new", absent, true},
		"adoption keeps a value":            {liveSecret(key, nil, "kubectl-create"), noManifest, "", absent, false},
		"also against a default":            {liveSecret(key, nil, "helm"), noManifest, "new", absent, true},
		"adoption takes an equal value":     {liveSecret(key, nil, "kubectl-create"), noManifest, "live", "live", false},
		"what OLM wrote was a bundle's":     {liveSecret(key, nil, "catalog"), noManifest, "new", "new", false},
		"stringData over our placeholder":   {liveSecret(key, nil, "revisor", "argocd/stringData"), "", absent, "live", false},
		"stringData against a default":      {liveSecret(key, nil, "revisor", "argocd/stringData"), "", "new", "live", true},
		"a certificate is not wiped":        {liveSecret(key, issued, "olm"), noManifest, "", absent, false},
		"but a manifest may bring its own":  {liveSecret(key, nil, "revisor-certs"), "", "new", "new", false},
		"a restored manifest is ours again": {liveSecret(key, nil, "velero"), "live", "live", "live", false},
	} {
		wanted := secretWith(key, test.next)
		KeepValues(wanted, test.live, secretWith(key, test.shipped))
		got, found, _ := unstructured.NestedString(wanted.Object, "data", key)
		if !found {
			got = absent
		}
		if record := slices.Contains(KeptKeys(wanted.GetAnnotations()), key); got != test.want || record != test.wantRecord {
			t.Errorf("%s: got %q with the record %t, want %q and %t", name, got, record, test.want, test.wantRecord)
		}
		if wanted.GetResourceVersion() != "7" {
			t.Errorf("%s: the apply would not conflict with a later edit", name)
		}
	}
}

func TestStoredKeys(t *testing.T) {
	certificate := map[string]string{v1.ServingCertForAnnotation: "service"}
	for name, test := range map[string]struct {
		live     *unstructured.Unstructured
		manifest string
		want     bool
	}{
		"ours":                          {liveSecret("key", nil, "revisor"), noManifest, false},
		"ours, and applied by another":  {liveSecret("key", nil, "revisor", "kubectl"), noManifest, false},
		"ours, as stringData":           {liveSecret("key", nil, "revisor/stringData"), noManifest, false},
		"an edit of our stringData":     {liveSecret("key", nil, "revisor/stringData", "kubectl-edit"), noManifest, true},
		"another's":                     {liveSecret("key", nil, "kubectl-create"), "", true},
		"another's stringData":          {liveSecret("key", nil, "revisor", "kubectl/stringData"), "live", true},
		"OLM's, before an adoption":     {liveSecret("key", nil, "olm"), noManifest, false},
		"under OLM's name, after it":    {liveSecret("key", map[string]string{v1.ManifestDigestAnnotation: "a"}, "olm"), noManifest, true},
		"nobody's":                      {liveSecret("key", nil), noManifest, true},
		"restored as the manifest has":  {liveSecret("key", nil, "velero"), "live", false},
		"kept, though our apply has it": {liveSecret("key", map[string]string{v1.KeptKeysAnnotation: "key"}, "revisor"), "live", true},
		"a restored certificate":        {liveSecret("tls.key", certificate, "velero"), noManifest, false},
		"a key beside a certificate":    {liveSecret("key", certificate, "kubectl-edit"), noManifest, true},
		"a user's own certificate":      {liveSecret("tls.key", nil, "kubectl-create"), noManifest, true},
		"an empty key":                  {secretWith("key", ""), noManifest, false},
	} {
		if got := StoredKeys(test.live, secretWith("key", test.manifest)); len(got) > 0 != test.want {
			t.Errorf("%s: got %q, want stored: %t", name, got, test.want)
		}
	}
}
