package helm

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// pending is the cluster as it will be once a move has created its Secrets, so that a preview can read them.
type pending struct {
	client.WithWatch
	secrets sync.Map
}

// Create keeps a Secret in memory. Only a dry run reaches the cluster.
func (p *pending) Create(ctx context.Context, created client.Object, options ...client.CreateOption) error {
	secret, isSecret := created.(*corev1.Secret)
	if !isSecret || slices.Contains(options, client.CreateOption(client.DryRunAll)) {
		return p.WithWatch.Create(ctx, created, options...)
	}
	secret = secret.DeepCopy()
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	p.secrets.Store(client.ObjectKeyFromObject(secret), secret)
	return nil
}

// Get implements client.Reader.
func (p *pending) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	secret, isPending := p.secrets.Load(key)
	if kind, _ := p.GroupVersionKindFor(into); !isPending || kind.GroupKind().String() != "Secret" {
		return p.WithWatch.Get(ctx, key, into, options...)
	}
	encoded, err := json.Marshal(secret)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// pulledOnce keeps the chart, which a plan renders several times.
type pulledOnce struct {
	extension.Images
	image   string
	fetched registry.Fetched
}

// Fetch implements extension.Images.
func (p *pulledOnce) Fetch(ctx context.Context, image string) (registry.Fetched, error) {
	if image != p.image {
		fetched, err := p.Images.Fetch(ctx, image)
		if err != nil {
			return fetched, err
		}
		p.image, p.fetched = image, fetched
	}
	return p.fetched, nil
}
