package certs

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// A Secret that another issuer has filled is taken over in place, and pods go on serving its certificate. That of
// cert-manager or the service CA is rotated once nothing is left of their use. That of OLMv0 serves its time, so that
// going back is easy.

// lookAgain is how often a former issuer is looked for, since nothing of it is watched.
const lookAgain = 5 * time.Second

func keyringOf(secret *corev1.Secret) keyring {
	keys := readKeyring(secret.Data)
	if issuer, _ := webhook.IssuerOf(secret); issuer != "" {
		// OLMv0 may have had the Secret back, and it leaves our key as it was.
		olmAuthorities := webhook.Parse(secret.Data[webhook.OLMAuthorityKey])
		keys.authorities = webhook.Union(olmAuthorities, webhook.AuthoritiesOf(secret))
	}
	return keys
}

// hold returns the keyring as it is, while a working certificate of another issuer must not be rotated yet.
func (r *reconciler) hold(
	ctx context.Context, secret *corev1.Secret, keys keyring, f facts,
) (_ step, held bool, err error) {
	issuer, _ := webhook.IssuerOf(secret)
	serving := keys.serving.verified(keys.authorities, f.host, f.now)
	if issuer == "" || serving == nil || !f.inherited && f.now.Before(renewalTime(serving)) {
		return step{}, false, nil
	}
	keys.authorities = webhook.Union(keys.authorities, f.trusted)
	held, err = r.isStillInUse(ctx, secret)
	return step{keyring: keys, expires: serving.NotAfter, due: f.now.Add(lookAgain)}, held, err
}

// isStillInUse reports whether a new certificate would be overwritten by the Secret's former issuer, or refused by a
// caller that is not ours yet.
func (r *reconciler) isStillInUse(ctx context.Context, secret *corev1.Secret) (bool, error) {
	if issuer, name := webhook.IssuerOf(secret); name != "" {
		requester := kube.Metadata(webhook.RequestKinds[issuer])
		requester.Namespace, requester.Name = secret.Namespace, name
		body, err := bodyOf(ctx, r.live, requester)
		if err != nil && !meta.IsNoMatchError(err) {
			return false, err
		}
		if webhook.RequestOf(body).Secret == secret.Name {
			return true, nil
		}
	}
	service := client.ObjectKey{Namespace: secret.Namespace, Name: secret.Annotations[apiv1.ServingCertForAnnotation]}
	isForeignCaller := func(other unstructured.Unstructured) bool {
		return webhook.Calls(&other, service) && other.GetAnnotations()[apiv1.InjectCAFromAnnotation] == ""
	}
	for _, kind := range callerKinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		var only client.MatchingLabels
		if kind == kube.CRDs.Kind { // A cluster's CRDs are too large to read.
			only = apiv1.OwnerLabels(secret.Labels[apiv1.OwnerNameLabel])
		}
		if err := r.live.List(ctx, &list, only); err != nil || slices.ContainsFunc(list.Items, isForeignCaller) {
			return true, err
		}
	}
	return false, nil
}
