package rollout

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

const handoverManager = v1.FieldManager + "-handover"

// handOver reads the Secrets of a manifest that asks for a certificate, and swaps them as transition.Handover says.
func (p *pass) handOver(
	ctx context.Context, want *unstructured.Unstructured, live transition.Live,
) (_ transition.Handover, err error) {
	request, h := webhook.RequestOf(want), &live.Handover
	if request.Secret == "" {
		return *h, nil
	}
	interim := transition.InterimRequest(request)
	for name, into := range map[string]*corev1.Secret{request.Secret: &h.Current, interim.Secret: &h.Next} {
		secret, err := p.inventory.Typed.CoreV1().Secrets(want.GetNamespace()).Get(ctx, name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return *h, err
		}
		*into = *secret
	}
	if transition.MustSwap(want, live) {
		if h.SwapWaits, err = p.swapSecret(ctx, request, &h.Current, &h.Next); err != nil {
			err = fmt.Errorf("handing the Secret %s over to %s: %w", request.Secret, request.Issuer, err)
		}
	}
	return *h, err
}

func (p *pass) swapSecret(
	ctx context.Context, request webhook.Request, current, next *corev1.Secret,
) (waits string, err error) {
	if interim := inventory.Observe(kube.Secrets, next); interim.Owner != p.extension.Name {
		if err := p.writer.Claim(ctx, kube.Write{Extension: p.extension}, interim, nil); err != nil {
			return "", err
		}
	}
	if !bytes.Equal(current.Data[corev1.TLSCertKey], next.Data[corev1.TLSCertKey]) {
		authorities := webhook.Union(webhook.AuthoritiesOf(next), webhook.AuthoritiesOf(current))
		waits, err = p.spreadTrust(ctx, request.Service, authorities)
		if waits != "" || err != nil {
			return waits, err
		}
		if current, err = p.replaceSecret(ctx, request.Secret, current, next); err != nil {
			return "", err
		}
	}
	return "", p.restartMounters(ctx, current)
}

// spreadTrust has every caller of a Service trust these authorities too, and nobody else write its caBundle.
func (p *pass) spreadTrust(
	ctx context.Context, service types.NamespacedName, authorities []*x509.Certificate,
) (waits string, _ error) {
	callers, err := p.bodiesOf(ctx, kube.CRD)
	if err != nil {
		return "", err
	}
	for _, kind := range webhook.ConfigurationKinds {
		api, err := p.inventory.Find(ctx, p.extension.Name, kind)
		if err != nil {
			return "", err
		}
		list, err := p.inventory.Dynamic.Resource(api.Resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		callers = append(callers, list.Items...)
	}
	callers = filter(callers, func(caller unstructured.Unstructured) bool { return webhook.Calls(&caller, service) })
	for _, caller := range callers {
		id := revision.IdentityOf(&caller)
		if caller.GetLabels()[v1.OwnerNameLabel] != p.extension.Name && p.wanted.byID[inventory.IDOf(id)] == nil {
			return fmt.Sprintf("%s calls the Service %s too, and would not trust a new certificate; "+
				"delete it, or keep the certificate provider", id, service.Name), nil
		}
	}
	for _, caller := range callers {
		edited := caller.DeepCopy()
		webhook.InjectAs(edited, nil)
		webhook.SetTrust(edited, webhook.Union(webhook.TrustOf(&caller), authorities))
		if edited.GetAnnotations()[v1.ManifestDigestAnnotation] != "" {
			kube.Annotate(edited, v1.ManifestDigestAnnotation, transition.InterimDigest)
		}
		if equality.Semantic.DeepEqual(&caller, edited) {
			continue
		}
		p.wanted.trustedSince.Delete(service)
		if err := p.edit(ctx, &caller, edited); err != nil {
			return "", err
		}
	}
	// The clock starts again after each change, and after a restart of the controller.
	since, _ := p.wanted.trustedSince.LoadOrStore(service, time.Now())
	if p.waitsOut(since.(time.Time)) { //nolint:forcetypeassert // Nothing else is stored.
		return "waits a moment for the API server to trust the new certificate", nil
	}
	return "", nil
}

// replaceSecret puts a copy of next under a name, in place of current.
func (p *pass) replaceSecret(ctx context.Context, name string, current, next *corev1.Secret) (*corev1.Secret, error) {
	var obsolete []*inventory.Object
	// cert-manager would issue into the new Secret again.
	certificate := p.inventory.Get(inventory.ID{Kind: kube.Certificate, Namespace: next.Namespace, Name: name})
	if certificate != nil && certificate.Owner == p.extension.Name && p.wanted.byID[certificate.ID] == nil {
		obsolete = append(obsolete, certificate)
	}
	if current.UID != "" {
		obsolete = append(obsolete, inventory.Observe(kube.Secrets, current))
	}
	secret := &corev1.Secret{Type: next.Type, Data: next.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: next.Namespace, Name: name,
		Labels: maps.Clone(next.Labels), Annotations: next.Annotations, OwnerReferences: next.OwnerReferences,
	}}
	delete(secret.Labels, v1.OwnerKindLabel)
	delete(secret.Labels, v1.OwnerNameLabel)
	create := func(dryRun ...string) (created *corev1.Secret, _ error) {
		request := kube.Write{Extension: p.extension, Object: kube.IdentityOf(kube.Secrets.Kind, secret)}
		err := p.options.Writer.Do(ctx, request, func(ctx context.Context) (err error) {
			options := metav1.CreateOptions{FieldManager: handoverManager, DryRun: dryRun}
			created, err = p.inventory.Typed.CoreV1().Secrets(secret.Namespace).Create(ctx, secret, options)
			return err
		})
		return created, err
	}
	_, err := create(metav1.DryRunAll)
	if client.IgnoreAlreadyExists(err) != nil && (current.UID == "" || !write.IsOverQuota(err)) {
		return nil, err // Without the Secret, no pod could start.
	}
	for _, object := range obsolete {
		if err := p.writer.Judge(ctx, object, nil); err != nil {
			return nil, err
		}
	}
	for _, object := range obsolete {
		if err := p.writer.Remove(ctx, p.extension, object, nil); err != nil {
			return nil, err
		}
	}
	return create()
}

// restartMounters is for servers that read their certificate only at their start.
func (p *pass) restartMounters(ctx context.Context, secret *corev1.Secret) error {
	mounts := func(volume corev1.Volume) bool {
		return volume.Secret != nil && volume.Secret.SecretName == secret.Name
	}
	bodies, err := p.bodiesOf(ctx, kube.Deployment)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		deployment, _ := kube.As[appsv1.Deployment](&body) // The API server wrote it.
		if deployment.Namespace != secret.Namespace || !slices.ContainsFunc(deployment.Spec.Template.Spec.Volumes, mounts) {
			continue
		}
		edited := body.DeepCopy()
		path := []string{"spec", "template", "metadata", "annotations", v1.CertificateSecretAnnotation}
		if err := unstructured.SetNestedField(edited.Object, string(secret.UID), path...); err != nil {
			return err
		}
		if err := p.edit(ctx, &body, edited); err != nil {
			return err
		}
	}
	return nil
}

// bodiesOf reads the objects of a kind that the extension has, or is about to adopt.
func (p *pass) bodiesOf(ctx context.Context, kind schema.GroupKind) (bodies []unstructured.Unstructured, _ error) {
	ids := map[inventory.ID]bool{}
	for _, object := range p.inventory.OwnedBy(p.extension.Name, kind) {
		ids[object.ID] = true
	}
	for _, it := range p.wanted.ofKind(kind) {
		ids[it.id] = true
	}
	api, err := p.inventory.Find(ctx, p.extension.Name, kind.WithVersion("v1"))
	if err != nil {
		return nil, err
	}
	for id := range ids {
		body, err := p.inventory.Dynamic.Resource(api.Resource).Namespace(id.Namespace).Get(ctx, id.Name,
			metav1.GetOptions{})
		if err == nil {
			bodies = append(bodies, *body)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return bodies, nil
}

func (p *pass) edit(ctx context.Context, before, after *unstructured.Unstructured) error {
	api, err := p.inventory.Find(ctx, p.extension.Name, before.GroupVersionKind())
	if err != nil {
		return err
	}
	request := kube.Write{Extension: p.extension, Object: revision.IdentityOf(before), Manager: handoverManager}
	return p.writer.Edit(ctx, request, api, before, after)
}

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
	secret, err := e.inventory.Fetch(ctx, kube.Secrets, id)
	if secret != nil && secret.Requester == certificate.ID && secret.Owner == "" && secret.OLMOwner == "" {
		err = e.writer.Claim(ctx, kube.Write{Extension: extension}, secret, nil)
	}
	return client.IgnoreNotFound(err)
}
