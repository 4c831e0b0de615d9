package helm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

const (
	// recordLabel has the format of a Record.
	recordLabel  = v1.OLMGroup + "/helm-migration-format"
	recordFormat = "1"
	recordKey    = "record.json"

	// movedFromAnnotation names the release, as "namespace/name", on its extension and on the Secret of its values.
	movedFromAnnotation = v1.OLMGroup + "/migrated-from-release"
)

// Record is all that a move and its undo need beside the release's own versions. It is a Secret in Revisor's namespace.
type Record struct {
	Stage     move.Stage           `json:"stage"`
	Extension *v1.ClusterExtension `json:"extension"`
	Release   Release              `json:"release"`
	// Managers are the field managers under which Helm has written. The first gets the fields back.
	Managers []string `json:"managers"`
	// Objects are those of the release's manifest, which have Helm's marks. Others are those of crds/, and hooks.
	Objects []v1.ObjectIdentity `json:"objects"`
	Others  []v1.ObjectIdentity `json:"others,omitempty"`
	// ValuesSecret is in the extension's namespace. It is empty if no value is a secret.
	ValuesSecret string `json:"valuesSecret,omitempty"`

	secret corev1.Secret
}

// Release names the version of a release that has moved.
type Release struct {
	// Namespace is where Helm stores it.
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Revision  int       `json:"revision"`
	UID       types.UID `json:"uid"`
}

// Key names the release.
func (r *Record) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: r.Release.Namespace, Name: r.Release.Name}
}

// isOf reports whether the move has created an object.
func (r *Record) isOf(created metav1.Object) bool {
	return created.GetAnnotations()[movedFromAnnotation] == r.Key().String()
}

func (r *Record) valuesSecret() v1.ObjectIdentity {
	return kube.IdentityOf(corev1.SchemeGroupVersion.WithKind("Secret"),
		&metav1.ObjectMeta{Namespace: r.Extension.Spec.Namespace, Name: r.ValuesSecret})
}

// Manifest returns the extension as it would be kept in Git.
func (r *Record) Manifest() *v1.ClusterExtension {
	wanted := r.Extension.DeepCopy()
	delete(wanted.Annotations, v1.InstalledBundleAnnotation) // It is the controller's to keep.
	return wanted
}

// FindRecord returns the record of a release's move, or nil. namespace is Revisor's.
func FindRecord(ctx context.Context, c client.Reader, namespace string, key client.ObjectKey) (*Record, error) {
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets, client.InNamespace(namespace), client.HasLabels{recordLabel}); err != nil {
		return nil, fmt.Errorf("reading the records of earlier moves: %w", err)
	}
	at := slices.IndexFunc(secrets.Items, func(secret corev1.Secret) bool {
		return secret.Annotations[movedFromAnnotation] == key.String()
	})
	if at < 0 {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	record, err := decodeRecord(secrets.Items[at])
	if err != nil {
		return nil, fmt.Errorf("Secret %s/%s: %w", namespace, secrets.Items[at].Name, err)
	}
	return record, nil
}

func decodeRecord(secret corev1.Secret) (*Record, error) {
	if format := secret.Labels[recordLabel]; format != recordFormat {
		return nil, fmt.Errorf("this record of a move has format %s, which needs a newer revisor", format)
	}
	record := &Record{secret: secret}
	err := json.Unmarshal(secret.Data[recordKey], record)
	if err == nil && (record.Extension == nil || record.Extension.Spec.Source.Chart == nil || len(record.Managers) == 0) {
		err = errors.New("a part is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("this record of a move is damaged: %w; restore it, or delete it and do without --undo", err)
	}
	return record, nil
}

// save moves the record on to a stage. It conflicts with another command that has done so.
// With an owner, the record goes when that does.
func (m *Mover) save(ctx context.Context, r *Record, stage move.Stage, owners ...metav1.OwnerReference) error {
	r.Stage = stage
	content, err := json.Marshal(r)
	if err != nil || bytes.Equal(content, r.secret.Data[recordKey]) {
		return err
	}
	r.secret.Data, r.secret.OwnerReferences = map[string][]byte{recordKey: content}, owners
	if r.secret.UID != "" {
		err = m.Client.Update(ctx, &r.secret)
	} else {
		r.secret.Namespace, r.secret.Name = m.Namespace, "helm-"+r.Extension.Name
		r.secret.Labels = map[string]string{recordLabel: recordFormat}
		r.secret.Annotations = map[string]string{movedFromAnnotation: r.Key().String()}
		err = m.Client.Create(ctx, &r.secret)
	}
	if err != nil {
		return fmt.Errorf("saving the record of the move: %w", err)
	}
	return nil
}
