package rollout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// Every certificate provider uses the same Secret name. The service CA never takes over a Secret, and cert-manager replaces
// its certificate before any caller trusts the new one. So a Secret is handed over to them in steps, each of which can be
// taken twice:
//
//  1. The new provider issues into a Secret of another name, which no pod mounts.
//  2. The callers are taken from their injector, and trust both certificates.
//  3. A copy of the new Secret replaces the old, the pods restart, and the provider is told the real name.
//  4. Once the pods are ready, the rollout gives the callers to the new injector, which trusts only its own.
//
// The builtin provider needs none of this. It adopts the Secret, and rotates the certificate.

const handoverManager = v1.FieldManager + "-handover"

var (
	secrets         = &kind{gvk: corev1.SchemeGroupVersion.WithKind("Secret"), resource: corev1.SchemeGroupVersion.WithResource("secrets"), namespaced: true}
	secretKind      = secrets.gvk.GroupKind()
	certificateKind = webhook.RequestKinds[webhook.CertManager].GroupKind()
)

// handOver takes the next steps for a manifest that asks for a certificate. If it says what it waits for, it has edited that.
func (f *enforcer) handOver(ctx context.Context, existing *live, manifest *unstructured.Unstructured) (waits string, err error) {
	request := webhook.RequestOf(manifest)
	if request.Secret == "" {
		return "", nil
	}
	interim, begun := request, false
	interim.Secret += "-" + string(request.Issuer)
	if existing != nil {
		body, err := f.clients.body(ctx, existing)
		if err != nil {
			return "", err
		}
		begun = webhook.RequestOf(body) == interim
	}
	current, err := f.secretOf(ctx, request)
	if err != nil || !begun && !f.isFromAnotherProvider(current, request.Issuer) {
		return "", err
	}
	next, err := f.secretOf(ctx, interim)
	if err != nil {
		return "", err
	}
	if waits = fmt.Sprintf("waits for %s to issue the Secret %s", request.Issuer, interim.Secret); begun && len(next.Data[corev1.TLSCertKey]) > 0 {
		if waits, err = f.swapSecret(ctx, request, current, next); err != nil {
			return "", fmt.Errorf("handing the Secret %s over to %s: %w", request.Secret, request.Issuer, err)
		}
	}
	if waits == "" {
		return "", nil
	}
	return waits, interim.Ask(manifest)
}

// secretOf returns an empty Secret if there is none.
func (e *Engine) secretOf(ctx context.Context, request webhook.Request) (*corev1.Secret, error) {
	secret, err := e.clients.typed.CoreV1().Secrets(request.Service.Namespace).Get(ctx, request.Secret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{}, nil
	}
	return secret, err
}

func (f *enforcer) isFromAnotherProvider(secret *corev1.Secret, wanted webhook.Issuer) bool {
	if secret.Annotations[v1.ServingCertForAnnotation] != "" {
		return secret.Labels[v1.OwnerNameLabel] == f.extension.Name
	}
	issuer, _ := webhook.IssuerOf(secret)
	return issuer != "" && issuer != wanted
}

func (f *enforcer) swapSecret(ctx context.Context, request webhook.Request, current, next *corev1.Secret) (waits string, err error) {
	if err := f.pruneLater(ctx, f.extension, next); err != nil {
		return "", err
	}
	if !bytes.Equal(current.Data[corev1.TLSCertKey], next.Data[corev1.TLSCertKey]) {
		authorities := webhook.Union(webhook.AuthoritiesOf(next), webhook.AuthoritiesOf(current))
		if waits, err = f.spreadTrust(ctx, request.Service, authorities); waits != "" || err != nil {
			return waits, err
		}
		if current, err = f.replaceSecret(ctx, request, current, next); err != nil {
			return "", err
		}
	}
	return "", f.restartMounters(ctx, current)
}

// pruneLater makes a Secret one of the extension's objects that no revision lists.
func (e *Engine) pruneLater(ctx context.Context, extension *v1.ClusterExtension, secret *corev1.Secret) error {
	if secret.Labels[v1.OwnerNameLabel] == extension.Name {
		return nil
	}
	marked := kube.Metadata(secrets.gvk)
	marked.ObjectMeta = metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, UID: secret.UID, Labels: v1.OwnerLabels(extension.Name)}
	body, err := json.Marshal(marked)
	if err == nil {
		_, err = e.patch(ctx, kube.Write{Extension: extension, Object: observe(secrets, marked).identity()}, secrets, types.ApplyPatchType, body)
	}
	return err
}

// spreadTrust has every caller of a Service trust these authorities too, and nobody else write its caBundle.
func (f *enforcer) spreadTrust(ctx context.Context, service types.NamespacedName, authorities []*x509.Certificate) (waits string, _ error) {
	callers, err := f.bodiesOf(ctx, crdKind)
	if err != nil {
		return "", err
	}
	for _, gvk := range webhook.ConfigurationKinds {
		k, err := f.kinds.find(ctx, f.extension.Name, gvk)
		if err != nil {
			return "", err
		}
		list, err := f.clients.dynamic.Resource(k.resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		for i := range list.Items {
			callers = append(callers, &list.Items[i])
		}
	}
	callers = slices.DeleteFunc(callers, func(caller *unstructured.Unstructured) bool { return !webhook.Calls(caller, service) })
	for _, caller := range callers {
		if id := revision.IdentityOf(caller); caller.GetLabels()[v1.OwnerNameLabel] != f.extension.Name && f.plan.items[idOf(id)] == nil {
			return fmt.Sprintf("%s calls the Service %s too, and would not trust a new certificate; delete it, or keep the certificate provider", id, service.Name), nil
		}
	}
	changed := false
	for _, caller := range callers {
		edited := caller.DeepCopy()
		webhook.InjectAs(edited, nil)
		webhook.SetTrust(edited, webhook.Union(webhook.TrustOf(caller), authorities))
		if edited.GetAnnotations()[v1.ManifestDigestAnnotation] != "" {
			edited.SetAnnotations(labels.Merge(edited.GetAnnotations(), labels.Set{v1.ManifestDigestAnnotation: interimDigest}))
		}
		if equality.Semantic.DeepEqual(caller, edited) {
			continue
		}
		if err := f.edit(ctx, caller, edited); err != nil {
			return "", err
		}
		changed = true
	}
	if f.waitsOut(f.plan.trustedSince(service, changed)) {
		return "waits a moment for the API server to trust the new certificate", nil
	}
	return "", nil
}

// trustedSince starts its clock again after a change, and after a restart of the controller.
func (p *plan) trustedSince(service types.NamespacedName, changed bool) time.Time {
	if changed {
		p.trusted.Delete(service)
	}
	since, _ := p.trusted.LoadOrStore(service, time.Now())
	return since.(time.Time) //nolint:forcetypeassert // Nothing else is stored.
}

func (f *enforcer) replaceSecret(ctx context.Context, request webhook.Request, current, next *corev1.Secret) (*corev1.Secret, error) {
	var obsolete []*live
	// cert-manager would issue into the new Secret again.
	if id := (objectID{certificateKind, next.Namespace, request.Secret}); f.plan.items[id] == nil {
		if certificate := f.inventory.get(id); certificate != nil && certificate.owner == f.extension.Name {
			obsolete = append(obsolete, certificate)
		}
	}
	if current.UID != "" {
		obsolete = append(obsolete, observe(secrets, current))
	}
	write := kube.Write{Extension: f.extension, Object: v1.ObjectIdentity{APIVersion: "v1", Kind: secretKind.Kind, Namespace: next.Namespace, Name: request.Secret}}
	secret := &corev1.Secret{Type: next.Type, Data: next.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: next.Namespace, Name: request.Secret, Labels: maps.Clone(next.Labels), Annotations: next.Annotations, OwnerReferences: next.OwnerReferences,
	}}
	delete(secret.Labels, v1.OwnerKindLabel)
	delete(secret.Labels, v1.OwnerNameLabel)
	var created *corev1.Secret
	create := func(dryRun ...string) error {
		return f.options.Writer.Do(ctx, write, func(ctx context.Context) (err error) {
			created, err = f.clients.typed.CoreV1().Secrets(next.Namespace).Create(ctx, secret, metav1.CreateOptions{FieldManager: handoverManager, DryRun: dryRun})
			return err
		})
	}
	if err := create(metav1.DryRunAll); client.IgnoreAlreadyExists(err) != nil && (current.UID == "" || !isOverQuota(err)) {
		return nil, err // Without the Secret, no pod could start.
	}
	for _, object := range obsolete {
		if err := f.judgeReplacement(ctx, object, nil); err != nil {
			return nil, err
		}
	}
	for _, object := range obsolete {
		if _, err := f.removeToReplace(ctx, f.extension, object, nil); err != nil {
			return nil, err
		}
	}
	err := create()
	return created, err
}

// restartMounters is for servers that read their certificate only at their start.
func (f *enforcer) restartMounters(ctx context.Context, secret *corev1.Secret) error {
	bodies, err := f.bodiesOf(ctx, deploymentKind)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		var deployment appsv1.Deployment
		if err := fromBody(body, &deployment); err != nil {
			return err
		}
		if deployment.Namespace != secret.Namespace || !slices.ContainsFunc(deployment.Spec.Template.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.Secret != nil && volume.Secret.SecretName == secret.Name
		}) {
			continue
		}
		edited := body.DeepCopy()
		err := unstructured.SetNestedField(edited.Object, string(secret.UID), "spec", "template", "metadata", "annotations", v1.CertificateSecretAnnotation)
		if err := cmp.Or(err, f.edit(ctx, body, edited)); err != nil {
			return err
		}
	}
	return nil
}

// bodiesOf reads the objects of a kind that the extension has, or is about to adopt.
func (f *enforcer) bodiesOf(ctx context.Context, groupKind schema.GroupKind) (bodies []*unstructured.Unstructured, _ error) {
	identities := map[objectID]v1.ObjectIdentity{}
	for _, object := range f.inventory.ownedBy(f.extension.Name) {
		identities[object.id] = object.identity()
	}
	for _, it := range f.plan.inOrder() {
		identities[idOf(it.identity)] = it.identity
	}
	for id, identity := range identities {
		if id.kind != groupKind {
			continue
		}
		k, err := f.kinds.find(ctx, f.extension.Name, identity.GroupVersionKind())
		if err != nil {
			return nil, err
		}
		if body, err := f.clients.dynamic.Resource(k.resource).Namespace(id.namespace).Get(ctx, id.name, metav1.GetOptions{}); err == nil {
			bodies = append(bodies, body)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return bodies, nil
}

func (f *enforcer) edit(ctx context.Context, before, after *unstructured.Unstructured) error {
	k, err := f.kinds.find(ctx, f.extension.Name, before.GroupVersionKind())
	if err != nil {
		return err
	}
	body, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return err
	}
	object, err := f.patch(ctx, kube.Write{Extension: f.extension, Object: revision.IdentityOf(before), Manager: handoverManager}, k, types.MergePatchType, body)
	if err == nil {
		f.inventory.learn(object)
	}
	return err
}

// handedOver returns the Secrets and Certificates that a handover may have removed, and that no repair must bring back.
func (f *enforcer) handedOver(ctx context.Context, reached map[objectID]bool) map[objectID]bool {
	gone := map[objectID]bool{}
	for _, it := range f.plan.inOrder() {
		if !reached[it.id] || it.id.kind != serviceKind && it.id.kind != certificateKind {
			continue
		}
		if manifest, err := f.options.Manifest(ctx, it.entry); err == nil { // Its own turn has said what is wrong.
			for _, kind := range []schema.GroupKind{secretKind, certificateKind} {
				id := objectID{kind, it.id.namespace, webhook.RequestOf(manifest).Secret}
				gone[id] = f.plan.items[id] == nil
			}
		}
	}
	return gone
}

// requesterOf returns the Service or Certificate for which another provider has issued a Secret.
func requesterOf(secret metav1.Object) objectID {
	issuer, name := webhook.IssuerOf(secret)
	if name == "" {
		return objectID{}
	}
	return objectID{webhook.RequestKinds[issuer].GroupKind(), secret.GetNamespace(), name}
}
