package rollout

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// inheritsIssued reports whether an extension may adopt a Secret without an owner, which another certificate provider
// has issued. It may if the request was its own. Its builtin provider also takes one whose request is gone.
func (e *Engine) inheritsIssued(ctx context.Context, extension string, it *item, secret *live) (bool, error) {
	id := secret.requester
	if id.name == "" {
		return false, nil
	}
	if requester := e.inventory.get(id); requester != nil {
		return requester.owner == extension, nil
	}
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil || manifest.GetAnnotations()[v1.ServingCertForAnnotation] == "" {
		return false, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(id.kind.WithVersion("v1"))
	_, err = e.clients.metadata.Resource(resource).Namespace(id.namespace).Get(ctx, id.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return false, err
}

// claimIssued has the Secret of a rendered Certificate deleted after it. cert-manager would leave the key behind.
func (e *Engine) claimIssued(ctx context.Context, extension *v1.ClusterExtension, object *live) error {
	if object.id.kind != certificateKind {
		return nil
	}
	body, err := e.clients.body(ctx, object)
	if err != nil {
		return ignoreNotFoundOrForbidden(err)
	}
	request := webhook.RequestOf(body)
	if request.Secret == "" {
		return nil
	}
	secret, err := e.secretOf(ctx, request)
	if err == nil && requesterOf(secret) == object.id && secret.Labels[v1.OwnerNameLabel] == "" {
		err = e.pruneLater(ctx, extension, secret)
	}
	return ignoreNotFoundOrForbidden(err)
}

// ignoreNotFoundOrForbidden lets a removal end under a service account that has no rights to Secrets.
func ignoreNotFoundOrForbidden(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
