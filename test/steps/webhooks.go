package steps

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/process"
)

// These steps are about the package "widgets".
const (
	webhookService = "widgets-operator-service"
	webhookSecret  = webhookService + "-cert"
)

func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		h := &webhookSteps{w: w}
		sc.Step(`^the bundles? `+quotedList+` (?:has|have) validating, mutating and conversion webhooks$`, h.pushBundles)
		sc.Step(`^a webhook server runs with the issued certificate$`, func() error { return h.startServer(h.secret) })
		sc.Step(`^the operator's pods answer its webhooks$`, func() error { return h.startServer(h.mountedInTurn()) })
		sc.Step(`^the webhook server (stops|resumes) reloading its certificate$`, func(verb string) { h.server.setStale(verb == "stops") })
		sc.Step(`^the API server keeps calling the webhooks$`, h.keepCalling)
		sc.Step(`^the webhooks are called with (a new|the same) certificate$`, func(which string) error { return h.awaitCalls(which == "a new") })
		sc.Step(`^no webhook call has failed$`, func() error { return h.stopCalling() })
		sc.Step(`^the certificate is close to its expiry$`, h.ageCertificate)
	})
}

type webhookSteps struct {
	w           *world
	address     string
	server      *webhookServer
	seen        *x509.Certificate
	stopCalling func() error
}

func (h *webhookSteps) pushBundles(bundles string) (err error) {
	if h.address, err = process.FreeAddress(); err != nil {
		return err
	}
	port := int32(netip.MustParseAddrPort(h.address).Port())
	for _, bundle := range unquote(bundles) {
		if err := h.w.pushFixture(bundle, fixture.WithWebhooks(port)); err != nil {
			return err
		}
	}
	return nil
}

func (h *webhookSteps) secret() (*corev1.Secret, error) {
	var secret corev1.Secret
	return &secret, h.w.client.Get(h.w.ctx, client.ObjectKey{Namespace: operatorNamespace, Name: webhookSecret}, &secret)
}

// mountedInTurn plays two kinds of server: one that reloads its Secret at once, and one that keeps what its pod started with.
func (h *webhookSteps) mountedInTurn() func() (*corev1.Secret, error) {
	atStart, turn := map[types.UID]*corev1.Secret{}, 0
	return func() (*corev1.Secret, error) {
		var pods corev1.PodList
		err := h.w.client.List(h.w.ctx, &pods, client.InNamespace(operatorNamespace))
		secret, secretErr := h.secret()
		if err := errors.Join(err, secretErr); err != nil {
			return nil, err
		}
		served := []*corev1.Secret{secret}
		for _, pod := range slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !isReady(pod) }) {
			atStart[pod.UID] = cmp.Or(atStart[pod.UID], secret)
			served = append(served, atStart[pod.UID])
		}
		turn++
		return served[turn%len(served)], nil
	}
}

// startServer points the Service at loopback. The API server still checks the certificate against the Service's name.
func (h *webhookSteps) startServer(readSecret func() (*corev1.Secret, error)) (err error) {
	if _, err := h.w.localCluster(); err != nil {
		return err
	}
	if h.server, err = startWebhookServer(h.address, readSecret); err != nil {
		return err
	}
	h.w.cleanUp(func() error { h.server.Close(); return nil })
	if err := h.w.patchObject("Service", webhookService, "spec: {type: ExternalName, externalName: localhost}"); err != nil {
		return err
	}
	return h.w.eventually(h.call)
}

// call passes through all three webhooks, since v2 is not the storage version.
func (h *webhookSteps) call() error {
	widget := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": fixture.Group + "/v2", "kind": "Widget",
		"metadata": map[string]any{"name": "probe", "namespace": operatorNamespace},
	}}
	return h.w.client.Create(h.w.ctx, widget, client.DryRunAll)
}

func (h *webhookSteps) keepCalling() error {
	ctx, cancel := context.WithCancel(h.w.ctx)
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(context.Context) {
			if err := h.call(); failure == nil {
				failure = err
			}
		}, 75*time.Millisecond)
	}()
	h.stopCalling = func() error {
		cancel()
		<-done
		return failure
	}
	h.w.cleanUp(h.stopCalling)
	return h.awaitCalls(true)
}

func (h *webhookSteps) awaitCalls(renewed bool) error {
	return h.w.eventually(func() error {
		served := h.server.proven()
		switch {
		case served == nil:
			return fmt.Errorf("not all webhooks have been called with the present certificate; a call gives: %w", h.call())
		case renewed && (served.Leaf.Equal(h.seen) || time.Until(served.Leaf.NotAfter) < 365*24*time.Hour):
			return fmt.Errorf("the certificate is still one that expires at %s", served.Leaf.NotAfter)
		case !renewed && !served.Leaf.Equal(h.seen):
			return errors.New("the certificate has changed")
		}
		h.seen = served.Leaf
		return nil
	})
}

// ageCertificate swaps in a valid certificate that has a day left, as if two years had passed.
// It waits for the API server to trust that one first, so that the swap itself breaks no call.
func (h *webhookSteps) ageCertificate() error {
	certificate, key, err := agedCertificate(webhookService + "." + operatorNamespace + ".svc")
	if err != nil {
		return err
	}
	edit := func(change func(data map[string][]byte)) error {
		return h.w.eventually(func() error {
			secret, err := h.secret()
			if err != nil {
				return err
			}
			change(secret.Data)
			return h.w.client.Update(h.w.ctx, secret)
		})
	}
	if err := edit(func(data map[string][]byte) { data["ca.crt"] = append(data["ca.crt"], certificate...) }); err != nil {
		return err
	}
	if err := h.w.awaitIdle(); err != nil {
		return err
	}
	return edit(func(data map[string][]byte) {
		data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey] = certificate, key
	})
}

func agedCertificate(host string) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: time.Now().AddDate(-2, 0, 0), NotAfter: time.Now().AddDate(0, 0, 1)}
	template.Subject.CommonName = "aged"
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}
