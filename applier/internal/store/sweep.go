package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// restoreGrace is how long a restored Secret may wait for the revision that refers to it.
const restoreGrace = 15 * time.Minute

// PutAhead stores content while a Sweep may run. That spares it until something refers to it, or until the next call.
func (s *Store) PutAhead(ctx context.Context, extension *v1.ClusterExtension, content []byte) (v1.ContentRef, error) {
	ref := RefTo(extension.Name, content)
	s.ahead.Store(extension.Name, ref)
	return ref, s.put(ctx, extension, content)
}

// withAhead adds to keep what PutAhead has stored.
func (s *Store) withAhead(extension *v1.ClusterExtension, keep []v1.ContentRef) []v1.ContentRef {
	value, _ := s.ahead.Load(extension.Name)
	ref, found := value.(v1.ContentRef)
	if found && extension.DeletionTimestamp == nil && !slices.Contains(keep, ref) {
		return append(slices.Clip(keep), ref)
	}
	s.ahead.CompareAndDelete(extension.Name, ref)
	return keep
}

// Sweep deletes the extension's content that is not in keep. If it had to leave
// something for later, it says when to call again. It must not run beside a Put for the same extension.
func (s *Store) Sweep(ctx context.Context, extension *v1.ClusterExtension, keep []v1.ContentRef) (again time.Duration, err error) {
	if extension.DeletionTimestamp != nil {
		if err := s.catchUp(ctx, extension.Name); err != nil {
			return 0, err
		}
	}
	stored := s.index.entries(extension.Name) // This comes first, so that it has nothing that is put ahead later.
	keep = s.withAhead(extension, keep)
	for name, known := range stored {
		// A Secret under another name only has copies of our labels.
		if !isOurName(extension.Name, name) ||
			slices.ContainsFunc(keep, func(ref v1.ContentRef) bool { return ref.Name == firstPart(name) }) {
			continue
		}
		if wait := time.Until(known.created.Add(restoreGrace)); wait > 0 && known.writer != extension.UID && extension.DeletionTimestamp == nil {
			again = max(again, wait)
			continue
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.namespace, UID: known.uid}}
		if failure := guard.RemoveRecord(ctx, s.client, secret); failure != nil && !apierrors.IsConflict(failure) {
			err = fmt.Errorf("deleting Secret %s/%s: %w", s.namespace, name, failure)
			continue // Or each lost reply would cost a retry of its own.
		}
		s.index.forget(extension.Name, name, known.uid)
	}
	return again, err
}

// catchUp learns of all that an extension has stored, also by a Put whose reply was lost and that Observe has yet to
// report.
func (s *Store) catchUp(ctx context.Context, extension string) error {
	secrets, err := kube.ListMetadata(ctx, s.client, corev1.SchemeGroupVersion.WithKind("Secret"),
		client.InNamespace(s.namespace), client.MatchingLabels{Label: formatVersion, v1.OwnerNameLabel: extension})
	for _, secret := range secrets {
		s.index.observe(secret)
	}
	return err
}
