package steps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cucumber/godog"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// These registries serve the images of the scenario's own, each in its own difficult way.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		serve := func(variable string, handler http.HandlerFunc) {
			server := httptest.NewServer(handler)
			w.vars[variable] = server.Listener.Addr().String()
			w.cleanUp(func() error {
				server.CloseClientConnections()
				server.Close()
				return nil
			})
		}

		sc.Step(`^a registry at (\w+) with a private CA in `+quoted+` and the login "(\w+):([^"]+)"$`, w.servePrivateRegistry)

		var hanging atomic.Int64
		sc.Step(`^a registry at (\w+) that never answers$`, func(variable string) {
			serve(variable, func(_ http.ResponseWriter, request *http.Request) {
				hanging.Add(1)
				<-request.Context().Done()
			})
		})
		sc.Step(`^(\d+) requests hang$`, func(count int64) error {
			return w.eventually(func() error {
				if got := hanging.Load(); got < count {
					return fmt.Errorf("only %d requests hang", got)
				}
				return nil
			})
		})

		sc.Step(`^a registry at (\w+) that answers (\d+) to its first (\d+) requests for a manifest$`, func(variable string, status int, count int64) {
			var seen atomic.Int64
			serve(variable, func(writer http.ResponseWriter, request *http.Request) {
				if strings.Contains(request.URL.Path, "/manifests/") && seen.Add(1) <= count {
					writer.WriteHeader(status)
					return
				}
				w.registry.ServeHTTP(writer, request)
			})
		})

		// This is how a feature sees which image the controller chose, when the image itself is out of reach.
		sc.Step(`^a registry at (\w+) that has no images$`, func(variable string) { serve(variable, http.NotFound) })

		sc.Step(`^the kubeconfig `+quoted+` of the ServiceAccount `+quoted+`$`, w.writeAccountKubeconfig)
	})
}

func (w *world) servePrivateRegistry(variable, folder, user, password string) error {
	authority, err := forwardproxy.NewAuthority("registry CA")
	if err != nil {
		return err
	}
	server, err := authority.Serve(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if gotUser, gotPassword, _ := request.BasicAuth(); gotUser != user || gotPassword != password {
			writer.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			writer.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.registry.ServeHTTP(writer, request)
	}))
	if err != nil {
		return err
	}
	w.cleanUp(func() error { server.Close(); return nil })
	w.vars[variable] = server.Address
	if err := os.MkdirAll(filepath.Join(w.dir, folder), 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.dir, folder, "ca.crt"), []byte(authority.PEM), 0o600)
}

func (w *world) writeAccountKubeconfig(file, name string) error {
	local, err := w.localCluster()
	if err != nil {
		return err
	}
	var request authenticationv1.TokenRequest
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name}}
	if err := w.client.SubResource("token").Create(w.ctx, account, &request); err != nil {
		return err
	}
	config := rest.CopyConfig(local.Config())
	config.BearerToken = request.Status.Token
	return cluster.WriteKubeconfig(config, filepath.Join(w.dir, file))
}
