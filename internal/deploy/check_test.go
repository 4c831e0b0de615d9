package deploy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

// No API server can be made to report an old version, so this one knows nothing else.
func TestAnOldClusterIsRefusedWithBothVersions(t *testing.T) {
	for running, refused := range map[string]bool{
		"v1.29.14+7cf4c05": true, "v1.9.0": true, "v1.30.0": false, "v1.30.0-eks-036c24b": false, "v1.34.3": false, "v2.0.0": false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/version" {
				http.Error(w, "past the version check", http.StatusForbidden)
				return
			}
			fmt.Fprintf(w, `{"gitVersion": %q}`, running)
		}))
		want := "past the version check"
		if refused {
			want = "needs Kubernetes 1.30 or later (OpenShift 4.17), and the cluster runs " + running
		}
		if err := Check(t.Context(), &rest.Config{Host: server.URL}, "revisor-system"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", running, err, want)
		}
		server.Close()
	}
}
