// Package kube is how Revisor talks to the API server: its clients, and the one Writer of extensions' objects.
package kube

import (
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Scheme returns the built-in kinds, CRDs and Revisor's own.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// Config returns a config whose clients can be used in Writer.Do. They take the user to
// impersonate from a request's context, so that a thousand accounts need no thousand clients.
func Config(config *rest.Config) *rest.Config {
	return wrapped(Redacting(config), func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		write := writeIn(request.Context())
		if user := write.user(); user != "" && request.Method != http.MethodGet {
			request = request.Clone(request.Context())
			request.Header.Set(transport.ImpersonateUserHeader, user)
		}
		return next.RoundTrip(request)
	})
}

func wrapped(config *rest.Config, around func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) { return around(request, next) })
	})
	return config
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }
