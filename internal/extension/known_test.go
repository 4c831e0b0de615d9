package extension

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Extensions in users' clusters and backups hold this text, so every later version must read it.
func TestInstalledBundleAnnotationFormat1(t *testing.T) {
	const stored = `{"format":1,"reference":"r/w:1","image":"r/w@sha256:a","package":"w","name":"w.v1.0.0","version":"1.0.0","catalog":"c"}`
	want := Bundle{Reference: "r/w:1", Image: "r/w@sha256:a", Package: "w", Name: "w.v1.0.0", Version: "1.0.0", Catalog: "c"}
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.InstalledBundleAnnotation: stored}}}

	known := KnownOf(extension, nil)
	if known.Installed == nil || *known.Installed != want || known.imageOf("r/w:1") != want.Image {
		t.Errorf("read %+v", known.Installed)
	}
	if got := want.Note(); got != stored {
		t.Errorf("wrote %s", got)
	}
}
