package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

var callerKinds = append([]schema.GroupVersionKind{kube.CRDs.Kind}, webhook.ConfigurationKinds...)

// A caller is a webhook configuration or a CRD through which the API server calls a webhook server.
type caller struct{ *metav1.PartialObjectMetadata }

func (c caller) String() string { return c.Kind + " " + c.Name }

func digestOf(caBundle []byte) string {
	sum := sha256.Sum256(caBundle)
	return hex.EncodeToString(sum[:8])
}

// callersOf leaves out other extensions' objects, whatever their annotation says.
func (r *reconciler) callersOf(ctx context.Context, secret *corev1.Secret) ([]caller, error) {
	var callers []caller
	sameOwner := client.MatchingLabels{apiv1.OwnerNameLabel: secret.Labels[apiv1.OwnerNameLabel]}
	for _, kind := range callerKinds {
		found, err := kube.ListMetadata(ctx, r.owned, kind, sameOwner)
		if err != nil {
			return nil, err
		}
		for _, item := range found {
			if keyOf(item.Annotations[apiv1.InjectCAFromAnnotation]) == client.ObjectKeyFromObject(secret) {
				callers = append(callers, caller{item})
			}
		}
	}
	return callers, nil
}

// has needs only metadata: whoever changes or removes caBundle takes it out of our managed fields.
func (c caller) has(caBundle []byte) bool {
	return c.Annotations[apiv1.InjectedCAAnnotation] == digestOf(caBundle) &&
		slices.ContainsFunc(c.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return (entry.Manager == fieldManager || entry.Manager == apiv1.FieldManager) &&
				entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:caBundle"`))
		})
}

// inject sets caBundle, and in the same write the annotation that says so.
func (r *reconciler) inject(ctx context.Context, extension *apiv1.ClusterExtension, c caller, caBundle []byte) error {
	write := kube.Write{
		Extension: extension, Object: kube.IdentityOf(c.GroupVersionKind(), c),
		Manager: fieldManager, Content: digestOf(caBundle),
	}
	if c.has(caBundle) {
		r.writer.Needless(write)
		return nil
	}
	// The cache may not show our last write yet, and writing a large CRD again is slow.
	live := caller{kube.Metadata(c.GroupVersionKind())}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(c), live.PartialObjectMetadata); err != nil {
		return client.IgnoreNotFound(err)
	}
	movedOn := live.Annotations[apiv1.InjectCAFromAnnotation] != c.Annotations[apiv1.InjectCAFromAnnotation]
	if movedOn || live.has(caBundle) {
		return nil
	}

	type fields = map[string]any
	clientConfig := fields{"caBundle": caBundle}
	annotations := fields{apiv1.InjectedCAAnnotation: digestOf(caBundle)}
	patch := fields{
		"apiVersion": c.APIVersion,
		"kind":       c.Kind,
		// The UID keeps the apply from creating an object that was just deleted.
		"metadata": fields{"name": c.Name, "uid": live.UID, "annotations": annotations},
	}
	if c.GroupVersionKind() == kube.CRDs.Kind {
		patch["spec"] = fields{"conversion": fields{"webhook": fields{"clientConfig": clientConfig}}}
	} else {
		// A rendered configuration has one webhook, which has its name unless that was taken.
		name := cmp.Or(c.Annotations[apiv1.WebhookNameAnnotation], c.Name)
		patch["webhooks"] = []fields{{"name": name, "clientConfig": clientConfig}}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	live.SetGroupVersionKind(c.GroupVersionKind())
	write.Rival = kube.RivalOf(live)
	return r.writer.Do(ctx, write, func(ctx context.Context) error {
		return r.live.Patch(ctx, live.PartialObjectMetadata, client.RawPatch(types.ApplyPatchType, body),
			client.FieldOwner(fieldManager), client.ForceOwnership)
	})
}

// AddCABundle puts into the manifest of a caller what its provider would inject just after, if the certificate has been
// issued. Else calls would fail in between. Other manifests stay as they are.
func AddCABundle(ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured) error {
	if len(webhook.ServicesOf(manifest)) == 0 {
		return nil
	}
	builtin := manifest.GetAnnotations()[apiv1.InjectCAFromAnnotation] != ""
	find := foreignAuthorities
	if builtin {
		find = builtinAuthorities
	}
	authorities, err := find(ctx, reader, manifest)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading its certificate: %w", err)
	}
	if len(authorities) == 0 {
		return nil
	}
	webhook.SetTrust(manifest, authorities)
	if builtin {
		kube.Annotate(manifest, apiv1.InjectedCAAnnotation, digestOf(webhook.Encode(authorities)))
	}
	return nil
}

func builtinAuthorities(
	ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured,
) ([]*x509.Certificate, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, keyOf(manifest.GetAnnotations()[apiv1.InjectCAFromAnnotation]), &secret)
	if err != nil || secret.Labels[apiv1.OwnerNameLabel] != manifest.GetLabels()[apiv1.OwnerNameLabel] {
		return nil, err
	}
	authorities := keyringOf(&secret).authorities
	if issuer, _ := webhook.IssuerOf(&secret); issuer == "" && len(authorities) > 0 {
		return authorities, nil
	}
	// Pods may serve a certificate that only the caller remembers.
	current, err := bodyOf(ctx, reader, manifest)
	return webhook.Union(authorities, webhook.TrustOf(current)), err
}

func foreignAuthorities(
	ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured,
) ([]*x509.Certificate, error) {
	injection := webhook.ForeignInjection(manifest)
	if injection == "" {
		return nil, nil
	}
	current, err := bodyOf(ctx, reader, manifest)
	trusted := webhook.TrustOf(current)
	if err != nil || len(trusted) > 0 && webhook.ForeignInjection(current) == injection {
		return trusted, err
	}
	service := kube.Metadata(webhook.RequestKinds[webhook.ServiceCA])
	err = reader.Get(ctx, webhook.ServicesOf(manifest)[0], service)
	if err != nil || service.Labels[apiv1.OwnerNameLabel] != manifest.GetLabels()[apiv1.OwnerNameLabel] {
		return nil, err
	}
	key := client.ObjectKey{Namespace: service.Namespace, Name: service.Annotations[webhook.ServiceCARequest]}
	if key.Name == "" { // A rendered Certificate has the name of its Secret.
		key.Name = keyOf(manifest.GetAnnotations()[webhook.CertManagerInjection]).Name
	}
	if key.Name == "" {
		return nil, nil
	}
	var secret corev1.Secret
	err = reader.Get(ctx, key, &secret)
	return webhook.AuthoritiesOf(&secret), err
}

func keyOf(reference string) client.ObjectKey {
	namespace, name, _ := strings.Cut(reference, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// bodyOf is empty for an object that does not exist.
func bodyOf(ctx context.Context, reader client.Reader, object client.Object) (*unstructured.Unstructured, error) {
	body := &unstructured.Unstructured{}
	body.SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	return body, client.IgnoreNotFound(reader.Get(ctx, client.ObjectKeyFromObject(object), body))
}
