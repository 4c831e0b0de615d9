package steps

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/cucumber/godog"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The first webhook never answers. The second fails at once for one ConfigMap, which tells when both are in force.
const (
	hangName     = "hang-writes"
	hangWebhooks = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: hang.example.com
    clientConfig: {url: "%[2]s/hang", caBundle: %[3]s}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[4]q]}]
    matchConditions: [{name: real, expression: "!request.dryRun && has(request.options.fieldManager) && request.options.fieldManager == 'revisor'"}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
  - name: probe.example.com
    clientConfig: {url: "%[2]s/probe", caBundle: %[3]s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    matchConditions: [{name: probe, expression: "request.name == '%[1]s'"}]
    admissionReviewVersions: [v1]
    sideEffects: None
`
)

// These steps stop the controller in the middle of a request, so that it can be killed exactly there.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		held := make(chan struct{}, 1)
		sc.Step(`^writes to `+quoted+` hang$`, func(resource string) error { return w.hangWrites(resource, held) })
		sc.Step(`^the controller is killed in such a write$`, func() error {
			if err := w.eventually(func() error {
				select {
				case <-held:
					return nil
				default:
					return errors.New("no write hangs")
				}
			}); err != nil {
				return err
			}
			w.controller.Kill()
			return w.releaseWrites()
		})
	})
}

func (w *world) hangWrites(resource string, held chan<- struct{}) error {
	if _, err := w.localCluster(); err != nil {
		return err
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // Until it is read, the server does not see the client go.
		if request.URL.Path == "/hang" {
			select {
			case held <- struct{}{}:
			default:
			}
			<-request.Context().Done()
		}
		response.WriteHeader(http.StatusInternalServerError)
	}))
	w.cleanUp(func() error {
		defer server.Close()
		defer server.CloseClientConnections()
		return w.releaseWrites()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := w.apply(fmt.Sprintf(hangWebhooks, hangName, server.URL, base64.StdEncoding.EncodeToString(authority), resource)); err != nil {
		return err
	}
	return w.eventually(func() error {
		if err := w.probeHang(); err == nil || !strings.Contains(err.Error(), "probe.example.com") {
			return errors.Join(errors.New("the webhook is not in force"), err)
		}
		return nil
	})
}

func (w *world) releaseWrites() error {
	if err := w.client.Delete(w.ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: hangName}}); client.IgnoreNotFound(err) != nil {
		return err
	}
	return w.eventually(w.probeHang)
}

func (w *world) probeHang() error {
	return w.client.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: hangName, Namespace: operatorNamespace}}, client.DryRunAll)
}
