package helm

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func releaseWith(t *testing.T, text string) (*releasev1.Release, *v1.ClusterExtensionRevision) {
	t.Helper()
	raw, err := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]string{"text": text},
		"metadata": map[string]any{"name": "a", "annotations": map[string]string{"meta.helm.sh/release-name": "widgets"}},
	})
	rev := &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{
		Key:    v1.RevisionKey{BundleDigest: "sha256:1", ConfigHash: "2"},
		Phases: []v1.Phase{{Name: "configuration", Objects: []v1.PhaseObject{{Object: &runtime.RawExtension{Raw: raw}}}}},
	}}
	chart, chartErr := chartOf(rev)
	manifest, manifestErr := manifestOf(rev)
	if err := errors.Join(err, chartErr, manifestErr); err != nil {
		t.Fatal(err)
	}
	return &releasev1.Release{Name: "widgets", Version: 3, Info: &releasev1.Info{}, Chart: chart, Manifest: manifest}, rev
}

// If a digest changed on the way, every restart would rewrite the object.
func TestReleaseGivesBackItsRevision(t *testing.T) {
	for _, text := range []string{"plain", "{{ .Values.x }} <no value>", "a\n---\n{\"b\": 1}\n", "\x7f\u0085\u0099\ufeff\u2028😀"} {
		release, want := releaseWith(t, text)
		var asHelmReads struct{ Data map[string]string }
		if err := yaml.Unmarshal([]byte(release.Manifest), &asHelmReads); err != nil || asHelmReads.Data["text"] != text {
			t.Errorf("YAML reads %q as %q: %v", text, asHelmReads.Data["text"], err)
		}
		got, err := revisionOf(release)
		if err != nil {
			t.Fatal(err)
		}
		_, wantDigest, _ := revision.Describe(want.Spec.Phases[0].Objects[0])
		_, gotDigest, _ := revision.Describe(got.Spec.Phases[0].Objects[0])
		if gotDigest != wantDigest || !strings.Contains(release.Manifest, wantDigest) || got.Spec.Key != want.Spec.Key || got.Spec.Revision != 3 {
			t.Errorf("%q came back as %+v", text, got.Spec)
		}
	}
}

func TestDamagedReleaseIsNotEnforced(t *testing.T) {
	for want, damage := range map[string]func(*releasev1.Release){
		"is empty":     func(r *releasev1.Release) { r.Manifest = "kind: ConfigMap\n" },
		"is not valid": func(r *releasev1.Release) { r.Manifest += "---\n{\"password\n" },
		"did not make": func(r *releasev1.Release) { r.Chart.Metadata.Annotations[recordAnnotation] = `{"format":2}` },
	} {
		release, _ := releaseWith(t, "")
		damage(release)
		if _, err := revisionOf(release); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "password") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
