package render

import (
	"reflect"
	"testing"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func TestCertManagerDoesNotWaitForItself(t *testing.T) {
	b := gearsBundle(t)
	b.Objects = append(b.Objects, bundle.Object{Kind: bundle.KindCRD, Name: "certificates.cert-manager.io", JSON: []byte(
		`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"certificates.cert-manager.io"}}`,
	)})
	under := func(provider CertProvider) Result {
		return rendered(t, b, Options{Namespace: "operators", CertProvider: provider})
	}
	if !reflect.DeepEqual(under(CertManager).Objects, under(Builtin).Objects) {
		t.Error("cert-manager's own bundle does not get the builtin provider")
	}
	if reflect.DeepEqual(under(OpenShiftServiceCA).Objects, under(Builtin).Objects) {
		t.Error("it does not get the service CA either")
	}
}
