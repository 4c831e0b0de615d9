package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

var (
	crdKind     = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	callerKinds = append([]schema.GroupVersionKind{crdKind}, webhook.ConfigurationKinds...)
)

// A caller is a webhook configuration or a CRD through which the API server calls a webhook server.
type caller struct{ *metav1.PartialObjectMetadata }

func (c caller) String() string { return c.Kind + " " + c.Name }

func digestOf(caBundle []byte) string {
	sum := sha256.Sum256(caBundle)
	return hex.EncodeToString(sum[:8])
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
	if c.GroupVersionKind() == crdKind {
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
