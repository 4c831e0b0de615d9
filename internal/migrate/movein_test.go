package migrate

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func TestKept(t *testing.T) {
	at := func(version string, ours, succeeded bool) *v1.ClusterExtensionRevision {
		rev := &v1.ClusterExtensionRevision{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			v1.PackageNameAnnotation: "widgets", v1.BundleVersionAnnotation: version, v1.BundleReferenceAnnotation: "example.com/widgets:" + version,
		}}}
		if ours {
			rev.Spec.Key.BundleDigest = "sha256:1"
		}
		if succeeded {
			rev.Annotations[v1.SucceededAnnotation] = "true"
		}
		return rev
	}
	theirs := at("1.0.0", false, true)
	for _, test := range []struct {
		name, versions, want string
		history              revision.History
	}{
		{"a new extension", "", "", nil},
		{"any version is allowed", "", "1.0.0", revision.History{theirs}},
		{"our revision is rolling out", ">=1", "1.0.0", revision.History{theirs, at("1.0.0", true, false)}},
		{"our revision has succeeded", ">=1", "", revision.History{theirs, at("1.0.0", true, true)}},
		{"their upgrade was under way", "", "2.0.0", revision.History{theirs, at("2.0.0", false, false)}},
		{"the spec rules it out", "2.x", "", revision.History{theirs}},
	} {
		extension := &v1.ClusterExtension{}
		extension.Spec.Source.Catalog = &v1.CatalogFilter{PackageName: "widgets", Version: test.versions}
		var got string
		if kept := Kept(extension, test.history); kept != nil {
			got = kept.Version
		}
		if got != test.want {
			t.Errorf("%s: kept %q, want %q", test.name, got, test.want)
		}
	}
}

// What is taken over is deleted if the bundle lacks it, so an operator's own objects must be left.
func TestWasInstalled(t *testing.T) {
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: "widgets"}}
	release := map[string]string{"meta.helm.sh/release-name": "widgets"}
	for name, test := range map[string]struct {
		meta metav1.ObjectMeta
		want bool
	}{
		"owned by a revision":     {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "olm.operatorframework.io/v1"}}}, true},
		"already taken":           {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: v1.FieldManager}}}, true},
		"of the release":          {metav1.ObjectMeta{Annotations: release}, true},
		"with copied labels":      {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "manager"}}}, false},
		"with copied annotations": {metav1.ObjectMeta{Annotations: release, OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1"}}}, false},
	} {
		if got := wasInstalled(&metav1.PartialObjectMetadata{ObjectMeta: test.meta}, extension); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
