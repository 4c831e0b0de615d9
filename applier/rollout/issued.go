package rollout

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// inheritsIssued reports whether an extension may adopt a Secret without an owner, which another certificate provider
// has issued. It may if the request was its own. Its builtin provider also takes one whose request is gone.
func (e *Engine) inheritsIssued(ctx context.Context, extension string, it *item, id inventory.ID) (bool, error) {
	if requester := e.inventory.Get(id); requester != nil {
		return requester.Owner == extension, nil
	}
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil || manifest.GetAnnotations()[v1.ServingCertForAnnotation] == "" {
		return false, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(id.Kind.WithVersion("v1"))
	_, err = e.inventory.Metadata.Resource(resource).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

// claimIssued has the Secret of a rendered Certificate deleted after it. cert-manager would leave the key behind.
func (e *Engine) claimIssued(ctx context.Context, extension *v1.ClusterExtension, certificate *inventory.Object) error {
	body, err := e.inventory.Body(ctx, certificate)
	if err != nil || webhook.RequestOf(body).Secret == "" {
		return err
	}
	id := inventory.ID{Namespace: certificate.Namespace, Name: webhook.RequestOf(body).Secret}
	secret, err := e.inventory.Fetch(ctx, inventory.Secrets, id)
	if secret != nil && secret.Requester == certificate.ID && secret.Owner == "" && secret.OLMOwner == "" {
		err = e.writer.Claim(ctx, kube.Write{Extension: extension}, secret, nil)
	}
	return client.IgnoreNotFound(err)
}
