package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

const (
	validatedName = "revisor-validated-proxy"
	validatedKey  = "v1.json"
)

// validated is the last candidate that passed. It is a stored format, whose version is in validatedKey.
type validated struct {
	Candidate candidate `json:"candidate"`
	// Unverified is the spec fields of the proxies that no endpoint went through.
	Unverified []string `json:"unverified,omitempty"`
	Facts      facts    `json:"facts,omitempty"`
}

func (v *validated) settings() proxy.Settings { return v.Candidate.settings(v.Facts) }

// validatedStore keeps the validated settings in a Secret, since status cannot hold a password.
// The Secret has no owner, so that it survives a restore that gives the ClusterProxy a new UID.
type validatedStore struct {
	client    client.Client
	namespace string

	// latest outranks the Secret, which is repaired if it is edited or deleted. It is nil if nothing has passed.
	latest *validated
	secret *corev1.Secret
}

func (s *validatedStore) refresh(ctx context.Context, from *inputs) error {
	secret, err := read[corev1.Secret](ctx, from, input{secrets, s.namespace, validatedName})
	if err != nil {
		return err
	}
	s.secret = secret
	if secret != nil && s.latest == nil {
		var stored validated
		if json.Unmarshal(secret.Data[validatedKey], &stored) == nil {
			s.latest = &stored
		} else {
			log.FromContext(ctx).Info("Ignoring damaged proxy settings; the ClusterProxy will be validated again",
				"secretName", validatedName)
		}
	}
	return nil
}

func (s *validatedStore) save(ctx context.Context, next *validated) error {
	encoded, err := json.Marshal(next)
	if err == nil && (s.secret == nil || !bytes.Equal(s.secret.Data[validatedKey], encoded)) {
		secret := corev1apply.Secret(validatedName, s.namespace).WithLabels(partOfRevisor).
			WithData(map[string][]byte{validatedKey: encoded})
		err = s.client.Apply(ctx, secret, fieldOwner, client.ForceOwnership)
	}
	if err != nil {
		return fmt.Errorf("storing the validated settings in Secret %s/%s: %w", s.namespace, validatedName, err)
	}
	s.latest = next
	return nil
}

func (s *validatedStore) forget(ctx context.Context) error {
	s.latest = nil
	if s.secret == nil {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: validatedName}}
	if err := guard.RemoveRecord(ctx, s.client, secret); err != nil {
		return fmt.Errorf("deleting Secret %s/%s: %w", s.namespace, validatedName, err)
	}
	return nil
}
