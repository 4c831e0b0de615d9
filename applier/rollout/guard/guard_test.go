package guard

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// These need answers that a real API server gives only in a race, or with a broken webhook.
func TestRemoveWhenAReadFails(t *testing.T) {
	const (
		discovered = `{"kind": "APIResourceList", "resources": [{"name": "%s", "kind": "%s"}]}`
		widgets    = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
				"versions": [{"name": "v1", "served": true, "storage": true}]},
			"status": {"conditions": [{"type": "Established", "status": "True"}]}}`
		deadWebhook = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 500,
			"message": "conversion webhook for example.com/v1, Kind=Widget failed"}`
	)
	crd := Object{ObjectIdentity: v1.ObjectIdentity{APIVersion: "apiextensions.k8s.io/v1", Kind: kube.CRD.Kind, Name: "it"}}
	secret := Object{ObjectIdentity: v1.ObjectIdentity{APIVersion: "v1", Kind: "Secret", Namespace: "ops", Name: "it"}}
	secret.AtOnce = true
	secretsAnd := func(widgetList string) map[string]string {
		return map[string]string{
			"v1": fmt.Sprintf(discovered, "secrets", "Secret"), "widgets": widgetList,
			"customresourcedefinitions": `{"items": [` + widgets + `]}`,
		}
	}
	for name, test := range map[string]struct {
		object Object
		// answers are by the last part of a path. Any other request gets 404.
		answers map[string]string
		fails   bool
		// propagation is that of the delete, or "" for none.
		propagation string
	}{
		"the object's whole API is gone": {object: crd},
		"a CRD's objects are not found, though it is": {
			object: crd, fails: true,
			answers: map[string]string{"v1": fmt.Sprintf(discovered, "customresourcedefinitions", kube.CRD.Kind), "it": widgets},
		},
		"all that a certificate may own is known": {object: secret, answers: secretsAnd(`{}`), propagation: "Background"},
		"some of it cannot be listed":             {object: secret, answers: secretsAnd(deadWebhook), propagation: "Orphan"},
	} {
		deletes := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				body, _ := io.ReadAll(r.Body)
				deletes <- string(body)
			}
			if path.Base(r.URL.Path) == "widgets" &&
				(!r.URL.Query().Has("limit") || !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList")) {
				t.Errorf("%s: %s asks for more than a page of metadata", name, r.URL)
			}
			w.Header().Set("Content-Type", "application/json")
			answer := test.answers[path.Base(r.URL.Path)]
			switch answer {
			case "":
				w.WriteHeader(http.StatusNotFound)
			case deadWebhook:
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = fmt.Fprint(w, answer)
		}))
		g, err := New(&rest.Config{Host: server.URL, QPS: -1}, &kube.Writer{})
		if err != nil {
			t.Fatal(err)
		}
		verdict, err := g.Begin(Scope{Cause: Replacement}).Remove(t.Context(), nil, test.object)
		server.Close()
		close(deletes)
		sent := <-deletes
		if (err != nil) != test.fails || verdict.Keeps() != test.fails ||
			(sent == "") != (test.propagation == "") || !strings.Contains(sent, test.propagation) {
			t.Errorf("%s: got %+v, %v, and the delete %q", name, verdict, err, sent)
		}
	}
}
