package controller

import (
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const onlyMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// statusWriter makes the most frequent writes, and so spares both sides what it can: the server ignores
// the spec and the managedFields of a status update, and of its reply only the resource version is news.
type statusWriter struct{ client rest.Interface }

func newStatusWriter(config *rest.Config, httpClient *http.Client) (statusWriter, error) {
	config = metadata.ConfigFor(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &v1.GroupVersion, scheme.Codecs.WithoutConversion()
	client, err := rest.RESTClientForConfigAndClient(config, httpClient)
	return statusWriter{client}, err
}

type statusUpdate[Status any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status Status `json:"status"`
}

func (w statusWriter) setExtension(ctx context.Context, extension *v1.ClusterExtension, status v1.ClusterExtensionStatus) error {
	err := putStatus(ctx, w.client, v1.ClusterExtensionKind, "clusterextensions", &extension.ObjectMeta, status)
	if err == nil {
		extension.Status = status
	}
	return err
}

func (w statusWriter) setRevision(ctx context.Context, rev *v1.ClusterExtensionRevision, status revisionStatus) error {
	err := putStatus(ctx, w.client, v1.ClusterExtensionRevisionKind, "clusterextensionrevisions", &rev.ObjectMeta, status)
	if err == nil {
		rev.Status = status
	}
	return err
}

// putStatus fails with a conflict if the object has changed. Otherwise it gives the object its new resource version.
func putStatus[Status any](ctx context.Context, client rest.Interface, kind, resource string, object *metav1.ObjectMeta, status Status) error {
	// The other metadata goes too, or an older server would take its fields away from their managers.
	update := statusUpdate[Status]{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: kind}, ObjectMeta: *object, Status: status}
	update.ManagedFields = nil
	body, err := json.Marshal(update)
	if err != nil {
		return err
	}
	var reply metav1.PartialObjectMetadata
	err = client.Put().Resource(resource).Name(object.Name).SubResource("status").
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", onlyMetadata).Body(body).Do(ctx).Into(&reply)
	if err == nil {
		object.ResourceVersion = reply.ResourceVersion
	}
	return err
}
