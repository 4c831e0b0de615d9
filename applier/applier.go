// Package applier turns what an extension's spec asks for into a record in the cluster.
package applier

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/revision"
)

// ErrPulling means that a pull goes on in the background, and that the extension is woken when it ends.
var ErrPulling = errors.New("waiting for the registry")

// ErrMigrating means that a revision has passed its checks, and waits for a storage migration in the background.
var ErrMigrating = errors.New("migrating stored objects")

// ErrTooLarge means that a bundle's objects do not fit in a revision.
var ErrTooLarge = errors.New("the bundle is too large for a revision")

// An Applier records an extension's desired objects. Calls for one extension must not overlap.
type Applier interface {
	// History returns what has been recorded for an extension, the Applier's own latest writes included.
	History(ctx context.Context, extension *v1.ClusterExtension) (revision.History, error)
	// Apply brings the record in line with the request. It pulls and renders only if something changed.
	// Its error is about the cluster; what is wrong with the request is the Result's Problem.
	Apply(ctx context.Context, request Request) (Result, error)
	// Remove deletes the record of an extension whose objects have been dealt with.
	Remove(ctx context.Context, extension *v1.ClusterExtension) error
}

// Request is what an extension should run.
type Request struct {
	Extension *v1.ClusterExtension
	// History is what Applier.History returned.
	History revision.History
	// Targets are what the comparator takes, the most wanted first. The Applier adds today's proxy to their keys.
	Targets []revision.Target
	// Withhold records nothing, and only reports what would be recorded.
	Withhold bool
	// Undecided is true while the most wanted target is not known. The candidates then stay, with their approvals,
	// unless a new revision must go above them.
	Undecided bool
	// Bundles and Configs are those that the targets need beside the history's, by digest and by hash.
	Bundles  map[string]revision.Bundle
	Configs  map[string]Config
	Renderer Renderer
	// Outputs are those in the store that a new revision is made from, if it has the same bundle and values.
	Outputs map[OutputKey]v1.ContentRef
	// Installed names the one among them whose generated values the cluster's objects have.
	Installed revision.Stamp
}

// Config is all in the spec, other than the source, that shapes a revision.
type Config struct {
	// Inline is spec.config.inline in canonical form, or nil.
	Inline []byte
	// Values is what a chart's templates are given, or nil for its defaults.
	Values              []byte
	CollisionProtection v1.CollisionProtection
	CreateNamespace     bool
	UserRoles           bool
}

// Hash returns the config's part of the key.
func (c Config) Hash() (string, error) {
	protection := c.CollisionProtection
	if protection == v1.CollisionProtectionPrevent {
		protection = ""
	}
	return fingerprint.Config{
		Inline: c.Inline, Values: c.Values, CollisionProtection: string(protection),
		CreateNamespace: c.CreateNamespace, UserRoles: c.UserRoles,
	}.Hash()
}

// A Renderer makes one extension's objects, with the proxy settings of the moment.
type Renderer interface {
	// Identity changes whenever equal inputs might give other objects.
	Identity() string
	// Proxy returns the settings that are in effect under a config.
	Proxy(config Config) (fingerprint.Proxy, error)
	// Pull fetches a bundle's content, in the form that Render reads. It may return ErrPulling.
	Pull(ctx context.Context, image string) ([]byte, error)
	// Expand runs a chart's templates, or places plain manifests in their namespaces. The result depends on the cluster,
	// and may differ each time, so it is stored. It is nil for an OLM bundle.
	Expand(ctx context.Context, bundle []byte, config Config) (output []byte, _ error)
	// Recover makes the very output of what is installed again, from the values that its objects have.
	Recover(ctx context.Context, bundle []byte, config Config, installed revision.Stamp) (output []byte, _ error)
	// Render returns objects that the caller may change.
	Render(ctx context.Context, bundle, output []byte, config Config) (Rendered, error)
}

// Rendered is a bundle's objects, and what a revision records about the bundle.
type Rendered struct {
	Package, Name, Version string
	MediaType              v1.MediaType
	// Properties is a JSON array, or empty.
	Properties string
	Objects    []*unstructured.Unstructured
	Hooks      []revision.HookManifest
	Warnings   []string
	// Overrides has a digest of the bundle's own value for each field that the config's patches change, and "" for one
	// that they add.
	Overrides map[string]string
	Generated revision.Generated
}

// Result is what Apply did.
type Result struct {
	// History is the record as Apply left it.
	History revision.History
	// Created is the new revisions in it.
	Created revision.History
	// Problem is why the spec cannot be met, or nil. What runs is kept up to date all the same.
	Problem error
	// Deferred is true when Apply must first learn the verdict on a revision's checks.
	Deferred bool
	// Withheld is the causes of the revisions that a pause or a frozen proxy holds back.
	Withheld []string
	// Again, if not zero, is when Apply has more to do.
	Again time.Duration
}
