// Package store keeps content in immutable, compressed Secrets that are named after its digest.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// The stored format, version 1: gzip, cut into parts that each fit a Secret.
const (
	// Label is on every Secret of the store. Its value is the format's version.
	Label = "olm.operatorframework.io/store-format"

	formatVersion   = "1"
	secretType      = "olm.operatorframework.io/revisor-content"
	dataKey         = "content.gz"
	partsAnnotation = "olm.operatorframework.io/parts"
	// writerAnnotation is the UID of the extension, which tells our own Secrets from restored ones.
	writerAnnotation = "olm.operatorframework.io/extension-uid"
	partSize         = 900 << 10
	digestInName     = 24

	// maxContentSize stops a forged Secret from filling memory before its digest can be checked.
	maxContentSize = 512 << 20
	recentEntries  = 32
	concurrentPuts = 4
)

// ErrDamaged means that stored content is missing or does not match its digest.
var ErrDamaged = errors.New("stored content is damaged")

// Store reads and writes one namespace. It is safe for concurrent use.
type Store struct {
	client    client.Client
	namespace string
	index     index
	// recent holds compressed content by digest, since what was just written is about to be applied.
	recent *lru.Cache
	// ahead holds, for each extension, the v1.ContentRef of what PutAhead has stored and nothing refers to yet.
	ahead sync.Map
}

// New returns a Store that uses c, which must read from the API server and not from a cache.
func New(c client.Client, namespace string) *Store {
	return &Store{client: c, namespace: namespace, recent: lru.New(recentEntries)}
}

// RefTo returns where an extension's content is, or would be, stored.
func RefTo(extension string, content []byte) v1.ContentRef {
	digest := fingerprint.Digest(content)
	return v1.ContentRef{
		Name: "revisor-" + extension + "-" + strings.TrimPrefix(digest, "sha256:")[:digestInName], Digest: digest,
	}
}

func isOurName(extension, name string) bool {
	digest, ours := strings.CutPrefix(firstPart(name), "revisor-"+extension+"-")
	return ours && len(digest) == digestInName && strings.Trim(digest, "0123456789abcdef") == ""
}

func partName(first string, part int) string {
	if part == 0 {
		return first
	}
	return first + "." + strconv.Itoa(part)
}

// PutAll stores several contents at once.
func (s *Store) PutAll(ctx context.Context, extension *v1.ClusterExtension, contents [][]byte) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentPuts)
	for _, content := range contents {
		group.Go(func() error { return s.put(ctx, extension, content) })
	}
	return group.Wait()
}

// put stores content unless it is there already. It replaces a damaged copy.
func (s *Store) put(ctx context.Context, extension *v1.ClusterExtension, content []byte) error {
	ref := RefTo(extension.Name, content)
	if s.index.has(extension.Name, ref.Name) {
		if err := s.Verify(ctx, extension.Name, ref); !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	compressed, err := compress(content)
	if err != nil {
		return err
	}

	parts := slices.Collect(slices.Chunk(compressed, partSize))
	// The first part goes last: once it exists, all do.
	for i, part := range slices.Backward(parts) {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name: partName(ref.Name, i), Namespace: s.namespace,
				Labels: map[string]string{Label: formatVersion, v1.OwnerNameLabel: extension.Name},
				Annotations: map[string]string{
					partsAnnotation: strconv.Itoa(len(parts)), writerAnnotation: string(extension.UID),
				},
			},
			Type: secretType, Immutable: ptr.To(true), Data: map[string][]byte{dataKey: part},
		}
		if err := s.ensure(ctx, secret); err != nil {
			return fmt.Errorf("storing Secret %s/%s: %w", s.namespace, secret.Name, err)
		}
		s.index.observe(secret)
	}
	s.index.markVerified(extension.Name, ref.Name)
	s.remember(ref, compressed)
	return nil
}

// remember leaves out what takes several Secrets, which no real bundle does, so that recent stays small.
func (s *Store) remember(ref v1.ContentRef, compressed []byte) {
	if len(compressed) <= partSize {
		s.recent.Add(ref.Digest, compressed)
	}
}

// A gzip writer takes a megabyte, which is more than most content.
var writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compress(content []byte) ([]byte, error) {
	var compressed bytes.Buffer
	writer, _ := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	writer.Reset(&compressed)
	_, err := writer.Write(content)
	err = errors.Join(err, writer.Close())
	return compressed.Bytes(), err
}

func (s *Store) ensure(ctx context.Context, secret *corev1.Secret) error {
	err := s.client.Create(ctx, secret)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	var existing corev1.Secret
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(secret), &existing); err != nil {
		return err
	}
	if bytes.Equal(existing.Data[dataKey], secret.Data[dataKey]) && existing.Labels[Label] == formatVersion &&
		existing.Annotations[partsAnnotation] == secret.Annotations[partsAnnotation] {
		secret.ObjectMeta = existing.ObjectMeta
		return nil
	}
	if err := guard.RemoveRecord(ctx, s.client, &existing); err != nil {
		return err
	}
	return s.client.Create(ctx, secret)
}

// Get returns the content that ref points to, after checking it against its digest.
func (s *Store) Get(ctx context.Context, ref v1.ContentRef) ([]byte, error) {
	if cached, ok := s.recent.Get(ref.Digest); ok {
		return s.unpack(ref, cached.([]byte)) //nolint:forcetypeassert // Only byte slices are added.
	}
	content, _, err := s.read(ctx, ref)
	return content, err
}

// GetOwn is Get for a reference that someone may have forged. It returns only what this extension has stored.
func (s *Store) GetOwn(ctx context.Context, extension string, ref v1.ContentRef) ([]byte, error) {
	if !isOurName(extension, ref.Name) {
		return nil, ErrDamaged
	}
	content, _, err := s.read(ctx, ref)
	return content, err
}

// Verify returns ErrDamaged if the cluster's copy of an extension's content is missing or altered.
// It reads each copy once, and again only after Observe has reported a change to it.
func (s *Store) Verify(ctx context.Context, extension string, ref v1.ContentRef) error {
	if s.index.isVerified(extension, ref.Name) {
		return nil
	}
	_, parts, err := s.read(ctx, ref)
	if err != nil {
		return err
	}
	for _, part := range parts {
		s.index.observe(part)
	}
	s.index.markVerified(extension, ref.Name)
	return nil
}

func (s *Store) read(ctx context.Context, ref v1.ContentRef) ([]byte, []*corev1.Secret, error) {
	var compressed []byte
	var parts []*corev1.Secret
	for i, count := 0, 1; i < count; i++ {
		part := &corev1.Secret{}
		key := client.ObjectKey{Namespace: s.namespace, Name: partName(ref.Name, i)}
		if err := s.client.Get(ctx, key, part); apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("%w: Secret %s is missing", ErrDamaged, key)
		} else if err != nil {
			return nil, nil, fmt.Errorf("reading Secret %s: %w", key, err)
		}
		if i == 0 {
			count, _ = strconv.Atoi(part.Annotations[partsAnnotation]) // A wrong count fails the digest.
		}
		compressed = append(compressed, part.Data[dataKey]...)
		parts = append(parts, part)
	}
	content, err := s.unpack(ref, compressed)
	if err == nil {
		s.remember(ref, compressed)
	}
	return content, parts, err
}

func (s *Store) unpack(ref v1.ContentRef, compressed []byte) ([]byte, error) {
	var content []byte
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(reader, maxContentSize))
	}
	if err != nil || fingerprint.Digest(content) != ref.Digest {
		return nil, fmt.Errorf("%w: Secret %s/%s does not match its digest", ErrDamaged, s.namespace, ref.Name)
	}
	return content, nil
}
