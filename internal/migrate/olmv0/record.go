package olmv0

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

const (
	// recordLabel has the format of a Record.
	recordLabel  = v1.OLMGroup + "/migration-format"
	recordFormat = "1"
	recordKey    = "record.json.gz"

	// MovedFromAnnotation is on an extension that has the operator of that Subscription, as "namespace/name".
	MovedFromAnnotation = v1.OLMGroup + "/migrated-from-subscription"
)

// Handling is what a move does with an object.
type Handling string

// The ways of handling an object.
const (
	// Adopted objects become the extension's.
	Adopted Handling = "Adopted"
	// Superseded objects are OLMv0's own, and are deleted once the extension has its like.
	Superseded Handling = "Superseded"
	// Left objects are not OLMv0's, though they have its marks or an owner that goes. They lose only those.
	Left Handling = "Left"
)

// Saved is an object as it was under OLMv0.
type Saved struct {
	Handling Handling `json:"fate"`
	Object   *object  `json:"object"`
}

// find returns nil if the object is not among those saved.
func find(saved []Saved, id v1.ObjectIdentity) *Saved {
	if at := slices.IndexFunc(saved, func(s Saved) bool { return move.IdentityOf(s.Object) == id }); at >= 0 {
		return &saved[at]
	}
	return nil
}

// Certificate is the Secret of a webhook's Service. Revisor's name differs from OLMv0's if it is long.
type Certificate struct {
	Service string `json:"service"`
	Theirs  string `json:"theirs"`
	Ours    string `json:"ours"`
}

// Record is all that a move and its undo need. It is a Secret in Revisor's namespace, out of reach of
// those who may write in the operator's: an undo creates the roles that are in it.
type Record struct {
	Stage     move.Stage           `json:"stage"`
	Extension *v1.ClusterExtension `json:"extension"`
	// Catalog is nil for an extension that runs a bundle image.
	Catalog *v1.ClusterCatalog `json:"catalog,omitempty"`
	Image   string             `json:"image"`
	Version string             `json:"version"`

	// These two are untyped, so that they keep the fields of an OLMv0 that is newer than its library here.
	Subscription *object       `json:"subscription"`
	CSV          *object       `json:"csv"`
	Objects      []Saved       `json:"objects"`
	Certificates []Certificate `json:"certificates,omitempty"`
	// Offers are the InstallPlans that await approval for an upgrade of this operator.
	Offers []string `json:"offers,omitempty"`
	// Held are the Subscriptions in its namespace that only this one's approval has kept from upgrading.
	Held []string `json:"held,omitempty"`
	// Restrained are the Subscriptions in its namespace that only this operator's needs have kept from upgrading.
	Restrained []string `json:"restrained,omitempty"`
	// Plans are the InstallPlans that the Subscription owns.
	Plans []string `json:"plans,omitempty"`
	// Variables is nil if none is a secret.
	Variables *Variables `json:"variables,omitempty"`
	// Regenerated are the objects that have edits, and that OLMv0 writes anew after an undo.
	Regenerated []string `json:"regenerated,omitempty"`

	secret corev1.Secret
	// holdsChanged says that Restrained differs from what is stored.
	holdsChanged bool
	// holders are the records whose Restrained this one's undo changes.
	holders []*Record
}

// Key names the Subscription.
func (r *Record) Key() client.ObjectKey { return client.ObjectKeyFromObject(r.Subscription) }

// csv returns the saved CSV, typed.
func (r *Record) csv() *v1alpha1.ClusterServiceVersion {
	var csv v1alpha1.ClusterServiceVersion
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(r.CSV.Object, &csv) // It was saved from this type.
	return &csv
}

// beside names an object in the operator's namespace.
func (r *Record) beside(kind schema.GroupVersionKind, name string) v1.ObjectIdentity {
	return identity(kind, r.Key().Namespace, name)
}

func recordName(r *Record) string { return "olmv0-" + r.Extension.Name }

func (r *Record) operator() operator {
	return operator{namespace: r.CSV.GetNamespace(), csv: r.CSV.GetName(), pkg: text(r.Subscription, "spec", "name")}
}

func readRecords(ctx context.Context, c client.Reader, namespace string) (records []*Record, _ error) {
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets, client.InNamespace(namespace), client.HasLabels{recordLabel}); err != nil {
		return nil, fmt.Errorf("reading the records of earlier moves: %w", err)
	}
	for _, secret := range secrets.Items {
		record, err := decodeRecord(secret)
		if err != nil {
			return nil, fmt.Errorf("Secret %s/%s: %w", secret.Namespace, secret.Name, err)
		}
		records = append(records, record)
	}
	return records, nil
}

func decodeRecord(secret corev1.Secret) (*Record, error) {
	if format := secret.Labels[recordLabel]; format != recordFormat {
		return nil, fmt.Errorf("this record of a move has format %s, which needs a newer revisor", format)
	}
	record := &Record{secret: secret}
	reader, err := gzip.NewReader(bytes.NewReader(secret.Data[recordKey]))
	if err == nil {
		err = json.NewDecoder(reader).Decode(record)
	}
	if err == nil && (record.Extension == nil || record.Subscription == nil || record.CSV == nil) {
		err = errors.New("a part is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("this record of a move is damaged: %w; restore it, or delete it and do without --undo", err)
	}
	return record, nil
}

func (r *Record) encode() ([]byte, error) {
	var content bytes.Buffer
	writer := gzip.NewWriter(&content)
	err := errors.Join(json.NewEncoder(writer).Encode(r), writer.Close())
	return content.Bytes(), err
}

// save moves the record on to a stage. It conflicts with another command that has done so.
// With an owner, the record goes when that does.
func (m *Mover) save(ctx context.Context, r *Record, stage move.Stage, owners ...metav1.OwnerReference) error {
	r.Stage = stage
	content, err := r.encode()
	if err != nil {
		return err
	}
	r.secret.Data, r.secret.OwnerReferences = map[string][]byte{recordKey: content}, owners
	if r.secret.UID != "" {
		err = m.Client.Update(ctx, &r.secret)
	} else {
		r.secret.Namespace, r.secret.Name = m.Namespace, recordName(r)
		r.secret.Labels = map[string]string{recordLabel: recordFormat}
		err = m.Client.Create(ctx, &r.secret)
	}
	if err != nil {
		return fmt.Errorf("saving the record of the move: %w", err)
	}
	r.holdsChanged = false
	return nil
}
