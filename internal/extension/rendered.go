package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/revision"
)

const concurrentReads = 8

// Rendered is a revision with its manifests. The zero value stands for nothing installed.
type Rendered struct {
	Revision *v1.ClusterExtensionRevision
	// Objects has those of the hooks last. They too bring images and rights.
	Objects []*unstructured.Unstructured
}

// Load reads the manifests of a revision, which may be nil.
func Load(ctx context.Context, store *applier.Store, rev *v1.ClusterExtensionRevision) (Rendered, error) {
	entries := revision.DistinctEntries(rev)
	manifests := make([]*unstructured.Unstructured, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, entry := range entries {
		group.Go(func() (err error) {
			manifests[i], err = applier.Manifest(ctx, store, entry)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Rendered{}, fmt.Errorf("reading %s: %w", rev.Name, err)
	}
	return Rendered{rev, manifests}, nil
}

// Draft returns the revision that would be made for some content, or else the running one, which has it. It writes nothing.
func Draft(ctx context.Context, store *applier.Store, facts Facts, content revision.Content) (*v1.ClusterExtensionRevision, error) {
	if content.IsZero() {
		return facts.History.Running(), nil
	}
	request := facts.Request(Decision{Targets: []revision.Target{{Key: keyOf(content)}}})
	// A candidate would be replaced, or be the same as its draft.
	candidates := request.History.Candidates()
	request.History = slices.Clone(request.History)
	for _, candidate := range candidates {
		archived := candidate.DeepCopy()
		archived.Spec.LifecycleState = v1.LifecycleStateArchived
		request.History[slices.Index(request.History, candidate)] = archived
	}
	drafts, err := applier.Preview(ctx, store, request)
	return cmp.Or(drafts.Newest(), request.History.Running()), err
}

// Redraft is Draft for someone who may not read the store. It pulls the bundle, and finds the config
// in the spec or in the former extension, which may be nil.
func Redraft(
	ctx context.Context, facts Facts, former *v1.ClusterExtension, content revision.Content,
) (*v1.ClusterExtensionRevision, error) {
	bare := Facts{Extension: facts.Extension, Renderer: facts.Renderer, Next: facts.Next}
	configs := []*applier.Config{facts.Config}
	if rev := facts.History.With(content); rev != nil {
		bare.Next.Bundle = *revision.BundleOf(rev)
		configs = append(configs, new(applier.InstallOptionsOf(rev)))
	}
	if former != nil {
		inline, _ := inlineOf(former) // The hash below rules out one that is invalid, or that had other sources.
		config, _ := configOf(former, inline, facts.sourced)
		configs = append(configs, config)
	}
	for _, config := range configs {
		if config == nil {
			continue
		}
		if hash, _ := config.Hash(); hash == content.ConfigHash && bare.Next.Digest() == content.BundleDigest {
			bare.Config, bare.ConfigHash = config, hash
			return Draft(ctx, nil, bare, content)
		}
	}
	return nil, errors.New("its config is only in Revisor's Secrets, which you may not read")
}
