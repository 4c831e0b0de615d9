// Package platform holds stand-ins for the controllers of OpenShift and cert-manager. Each acts as its original does,
// in all that Revisor can meet.
package platform

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// Controller makes one pass over the cluster. Its client reads from a cache, as a real one's does.
type Controller func(context.Context, client.Client) error

// Start runs a controller until stop is called. A pass that fails is made again.
func Start(ctx context.Context, config *rest.Config, options client.Options, controller Controller) (stop func(), err error) {
	informers, err := cache.New(config, cache.Options{Scheme: options.Scheme, Mapper: options.Mapper})
	if err != nil {
		return nil, err
	}
	options.Cache = &client.CacheOptions{Reader: informers, Unstructured: true}
	c, err := client.New(config, options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running wait.Group
	running.Start(func() { _ = informers.Start(ctx) }) // It fails only if started twice.
	running.Start(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = controller(ctx, c) }, 100*time.Millisecond)
	})
	return func() {
		cancel()
		running.Wait()
	}, nil
}

// inject replaces the caBundle of each webhook configuration and CRD for whose annotations there is one.
func inject(ctx context.Context, c client.Client, caBundleFor func(annotations map[string]string) []byte) error {
	var (
		validating admissionv1.ValidatingWebhookConfigurationList
		mutating   admissionv1.MutatingWebhookConfigurationList
		crds       apiextensionsv1.CustomResourceDefinitionList
	)
	errs := []error{c.List(ctx, &validating), c.List(ctx, &mutating), c.List(ctx, &crds, client.UnsafeDisableDeepCopy)}
	set := func(caller client.Object, field *[]byte) {
		if caBundle := caBundleFor(caller.GetAnnotations()); len(caBundle) > 0 {
			errs = append(errs, kube.Edit(ctx, c, caller, func() { *field = caBundle }))
		}
	}
	for _, configuration := range validating.Items {
		for i := range configuration.Webhooks {
			set(&configuration, &configuration.Webhooks[i].ClientConfig.CABundle)
		}
	}
	for _, configuration := range mutating.Items {
		for i := range configuration.Webhooks {
			set(&configuration, &configuration.Webhooks[i].ClientConfig.CABundle)
		}
	}
	for _, shared := range crds.Items {
		if shared.Spec.Conversion.Webhook != nil {
			crd := shared.DeepCopy()
			set(crd, &crd.Spec.Conversion.Webhook.ClientConfig.CABundle)
		}
	}
	return errors.Join(errs...)
}

// keyPair is a certificate with its key.
type keyPair struct {
	tls.Certificate
	certPEM, keyPEM []byte
}

// issue makes a CA if there are no hosts. With no signer, the certificate signs itself.
func issue(name string, hosts []string, signer *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: hosts, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().AddDate(2, 0, 0),
		BasicConstraintsValid: true, IsCA: len(hosts) == 0,
	}
	if signer == nil {
		signer = &keyPair{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	pair := &keyPair{certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), keyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})}
	pair.Certificate, err = tls.X509KeyPair(pair.certPEM, pair.keyPEM)
	return pair, err
}
