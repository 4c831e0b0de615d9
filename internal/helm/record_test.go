package helm

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func releaseWith(t *testing.T, text string, annotations ...string) (*releasev1.Release, *v1.ClusterExtensionRevision) {
	t.Helper()
	marks := map[string]string{"meta.helm.sh/release-name": "widgets"}
	for _, key := range annotations {
		marks[key] = "keep"
	}
	raw, err := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]string{"text": text},
		"metadata": map[string]any{"name": "a", "annotations": marks},
	})
	rev := &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{
		Key:    v1.RevisionKey{BundleDigest: "sha256:1", ConfigHash: "2"},
		Phases: []v1.Phase{{Name: "configuration", Objects: []v1.PhaseObject{{Object: &runtime.RawExtension{Raw: raw}}}}},
	}}
	release, releaseErr := releaseOf(rev)
	if err := errors.Join(err, releaseErr); err != nil {
		t.Fatal(err)
	}
	release.Name, release.Version, release.Info.LastDeployed = "widgets", 3, time.Unix(1000, 0)
	return release, rev
}

// If a digest changed on the way, every restart would rewrite the object.
func TestReleaseGivesBackItsRevision(t *testing.T) {
	for _, text := range []string{"plain", "{{ .Values.x }} <no value>", "a\n---\n{\"b\": 1}\n", "\x7f\u0085\u0099\ufeff\u2028😀"} {
		release, want := releaseWith(t, text)
		var asHelmReads struct{ Data map[string]string }
		if err := yaml.Unmarshal([]byte(strings.TrimPrefix(release.Manifest, barrier)), &asHelmReads); err != nil || asHelmReads.Data["text"] != text {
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

func TestAnEarlierReleaseGainsTheBarrier(t *testing.T) {
	release, _ := releaseWith(t, "")
	want := release.Manifest
	release.Manifest = strings.TrimPrefix(want, barrier)
	if err := modernize(release); err != nil || release.Manifest != want || !strings.HasPrefix(want, barrier) {
		t.Errorf("got %s: %v", release.Manifest, err)
	}
}

func TestOnlyTheManifestGainsTheResourcePolicy(t *testing.T) {
	for _, own := range [][]string{nil, {resourcePolicyAnnotation}} {
		release, want := releaseWith(t, "", own...)
		if !strings.Contains(release.Manifest, `"helm.sh/resource-policy":"keep"`) {
			t.Errorf("helm uninstall would delete %s", release.Manifest)
		}
		got, err := revisionOf(release)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := revision.Entries(got)[0].Object.Raw, revision.Entries(want)[0].Object.Raw; string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
		if created := revision.StampOf(got).Created; created != 1000 {
			t.Errorf("the stamp has the time %d", created)
		}
	}
}
