// Package kube is how Revisor talks to the API server: its clients, and the one Writer of extensions' objects.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Scheme returns the built-in kinds, CRDs and Revisor's own.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	// As JSON, a large CRD takes both the API server and its reader many times as long.
	utilruntime.Must(apiutil.AddToProtobufScheme(apiextensionsv1.AddToScheme))
	return scheme
}

// Clients read from the API server itself, and write through one Writer.
type Clients struct {
	Typed    kubernetes.Interface
	CRDs     apiextensions.CustomResourceDefinitionInterface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Pager    *Pager
	Writer   *Writer
}

// NewClients makes no request.
func NewClients(config *rest.Config, writer *Writer) (*Clients, error) {
	config = Config(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	extensions, err := apiextensions.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c := &Clients{CRDs: extensions.CustomResourceDefinitions(), Pager: NewPager(config), Writer: writer}
	var errs [3]error
	c.Dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.Metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	c.Typed, errs[2] = kubernetes.NewForConfigAndClient(config, httpClient)
	return c, errors.Join(errs[:]...)
}

// ReaderFor returns a client with the rights of an extension's ServiceAccount, or with the config's own if it has none.
func ReaderFor(config *rest.Config, extension *v1.ClusterExtension) (dynamic.Interface, error) {
	config = rest.CopyConfig(config)
	if account := extension.Spec.ServiceAccount; account != nil {
		config.Impersonate = rest.ImpersonationConfig{
			UserName: serviceaccount.MakeUsername(extension.Spec.Namespace, account.Name),
		}
	}
	return dynamic.NewForConfig(config)
}

// A Patcher is a client for whole objects, or for their metadata.
type Patcher[Reply any] interface {
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (Reply, error)
}

// Patch sends a patch to a write's object, as JSON. An apply takes its fields by force.
func Patch[Reply any](
	ctx context.Context, w *Writer, write Write, objects Patcher[Reply], how types.PatchType, patch any,
) (reply Reply, err error) {
	body, encoded := patch.(json.RawMessage)
	if !encoded {
		if body, err = json.Marshal(patch); err != nil {
			return reply, err
		}
	}
	options := metav1.PatchOptions{FieldManager: cmp.Or(write.Manager, v1.FieldManager), DryRun: write.DryRunOption()}
	if how == types.ApplyPatchType {
		// An apply refuses unknown fields anyway. Validation would only parse the body again, for repeated keys.
		options.Force, options.FieldValidation = new(true), metav1.FieldValidationIgnore
	}
	err = w.Do(ctx, write, func(ctx context.Context) (err error) {
		reply, err = objects.Patch(ctx, write.Object.Name, how, body, options)
		return err
	})
	return reply, err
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
