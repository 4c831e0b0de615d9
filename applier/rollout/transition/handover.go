package transition

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// Handover is the state of the Secret that a Service or a Certificate asks its provider for.
//
// Every provider uses the same Secret name. The service CA never takes over a Secret, and cert-manager replaces its
// certificate before any caller trusts the new one. So a Secret is handed over in steps, which can be taken twice:
//
//  1. The new provider issues into a Secret of another name, which no pod mounts.
//  2. The callers are taken from their injector, and trust both certificates.
//  3. A copy of the new Secret replaces the old, the pods restart, and the provider is told the real name.
//  4. Once the pods are ready, the rollout gives the callers to the new injector, which trusts only its own.
//
// The builtin provider needs none of this. It adopts the Secret, and rotates the certificate.
type Handover struct {
	// Current is the Secret that the pods mount, and Next that of the first step. Each is zero if there is none.
	Current, Next corev1.Secret
	// SwapWaits says what holds up the second and third steps, which the caller takes if MustSwap says so.
	SwapWaits string
}

// InterimRequest returns the request of a handover's first step.
func InterimRequest(request webhook.Request) webhook.Request {
	request.Secret += "-" + string(request.Issuer)
	return request
}

func hasBegun(request webhook.Request, live Live) bool {
	return live.Object != nil && webhook.RequestOf(live.Object) == InterimRequest(request)
}

// MustSwap reports whether the first step of a handover is done.
func MustSwap(want *unstructured.Unstructured, live Live) bool {
	return hasBegun(webhook.RequestOf(want), live) && len(live.Handover.Next.Data[corev1.TLSCertKey]) > 0
}

// stepHandover adds to a decision that the object must ask for the interim Secret, if it must.
func stepHandover(want *unstructured.Unstructured, live Live, d Decision) (Decision, error) {
	request, current := webhook.RequestOf(want), &live.Handover.Current
	issuer, _ := webhook.IssuerOf(current)
	fromAnother := issuer != "" && issuer != request.Issuer
	if current.Annotations[v1.ServingCertForAnnotation] != "" {
		fromAnother = current.Labels[v1.OwnerNameLabel] == want.GetLabels()[v1.OwnerNameLabel]
	}
	if request.Secret == "" || !fromAnother && !hasBegun(request, live) {
		return d, nil
	}
	interim := InterimRequest(request)
	d.Reason = fmt.Sprintf("waits for %s to issue the Secret %s", request.Issuer, interim.Secret)
	if MustSwap(want, live) {
		d.Reason = live.Handover.SwapWaits
	}
	if d.Reason == "" {
		return d, nil
	}
	d.Action, d.Manifest = Interim, cmp.Or(d.Manifest, want.DeepCopy())
	return d, interim.Ask(d.Manifest)
}
