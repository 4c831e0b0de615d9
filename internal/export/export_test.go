package export

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func extensionWith(inline string) *v1.ClusterExtension {
	live := &v1.ClusterExtension{Spec: v1.ClusterExtensionSpec{
		Namespace: "ops", Config: &v1.ExtensionConfig{Inline: &apiextensionsv1.JSON{Raw: []byte(inline)}},
	}}
	live.Name = "db"
	return live
}

func textOf(m Manifest, err error) string {
	encoded, _ := json.Marshal(m) //nolint:errchkjson // A test would show it.
	return fmt.Sprint(string(encoded), m.Notes, err)
}

func TestNoSecretIsExported(t *testing.T) {
	for inline, wants := range map[string][]string{
		`{"deploymentConfig":{"env":[{"name":"DB_PASSWORD","value":"hunter2"},{"name":"LEVEL","value":"debug"}]}}`: {
			`"secretKeyRef":{"key":"DB_PASSWORD","name":"db-config"}`, `"value":"debug"`, "needs the Secret ops/db-config",
		},
		`{"values":{"auth":{"password":"hunter2","user":"ann"},"big":9007199254740993,"gone":null},"valuesFrom":[{"configMapRef":{"name":"base"}}]}`: {
			`{"name":"base"}},{"secretRef":{"key":"values.yaml","name":"db-config"}}]`, `9007199254740993,"gone":null`,
			"values.yaml: auth.password", "needs the ConfigMap ops/base",
		},
		`{"patches":[{"target":{"kind":"Secret"},"patch":"stringData: {a: hunter2}"}]}`: {`"paused":true`, "is paused"},
	} {
		got := textOf(Spec(extensionWith(inline)))
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "paused") != strings.Contains(inline, "patches") {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestPinningTakesWhatRunsAndNotTheSpec(t *testing.T) {
	live := extensionWith(`{"values":{"replicas":9}}`)
	live.Spec.Source.Chart = &v1.ChartSource{Repository: "oci://example.com/charts", Name: "db", Version: "3.x", Step: v1.ChartStepMinor}
	live.Spec.Rollout.PinnedRevision = 2
	var history revision.History
	for i, version := range []string{"1.0.0", "1.1.0", "3.0.0", "1.1.0"} {
		rev := &v1.ClusterExtensionRevision{}
		rev.Annotations = map[string]string{
			v1.SucceededAnnotation: "true", v1.BundleVersionAnnotation: version, v1.BundleReferenceAnnotation: "example.com/charts/db:" + version,
		}
		rev.Spec.Revision, rev.Spec.Key.BundleDigest, rev.Spec.LifecycleState = int64(i+1), "d"+version, v1.LifecycleStateActive
		rev.Spec.Source = v1.RevisionSource{Image: "example.com/charts/db@d" + version, Config: v1.ContentRef{Name: "stored"}}
		history = append(history, rev)
	}
	for want, stored := range map[string]error{
		`"version":"1.1.0","digest":"d1.1.0","hopDigests":[{"version":"1.0.0","digest":"d1.0.0"}],"step":"Minor"}},"config":{"configType":"Inline","inline":{"values":{"replicas":2}}}}}`: nil,
		"which you may not read": apierrors.NewForbidden(schema.GroupResource{}, "stored", nil),
	} {
		from := Sources{Stored: func(context.Context, v1.ContentRef) ([]byte, error) {
			return []byte(`{"values":{"replicas":2}}`), stored
		}}
		if got := textOf(Pinned(t.Context(), from, live, history)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	failed := &v1.Verification{State: v1.VerificationFailed}
	from := Sources{Stored: func(context.Context, v1.ContentRef) ([]byte, error) { return nil, nil }}
	for _, c := range []struct {
		at    int
		watch *v1.Verification
		want  string
	}{
		{0, failed, `"digest":"d1.1.0","step":"Minor","skipVersions":["1.0.0"]`},
		{3, failed, "1.1.0 has failed its verification"},
		{3, &v1.Verification{State: v1.VerificationWatching, Awaited: true}, "has no verdict yet"},
	} {
		history[c.at].Status.Verification = c.watch
		if got := textOf(Pinned(t.Context(), from, live, history)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
		history[c.at].Status.Verification = nil
	}

	history[3].Spec.Source.Output.Digest, live.Spec.Source.Chart.Repository = "output", "oci://mirror.example.com"
	if got := textOf(Pinned(t.Context(), Sources{}, live, history)); !strings.Contains(got, "its spec names another source") {
		t.Errorf("a chart that the spec no longer names was exported as %s", got)
	}
}
