// Package resolve turns an extension's source into the bundle image that it should run.
package resolve

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// A Resolver serves one source type. It runs on every reconcile, so it must not wait on the network.
type Resolver interface {
	// Resolve picks a bundle. The Result's conditions and warnings count even beside an error.
	// After an error the running bundle stays, and proxy and config changes still reach it.
	Resolve(ctx context.Context, extension *v1.ClusterExtension, known Known) (Result, error)
}

// Bundle identifies a bundle without its content.
type Bundle struct {
	// Reference is the image as the spec or the catalog gives it.
	Reference string `json:"reference"`
	// Image is Reference by digest. A Resolver may leave it empty: the caller then takes it from
	// a known bundle with the same Reference, or else asks the registry.
	Image string `json:"image,omitempty"`
	// Package, Name and Version may be empty in a Result; the bundle's own then count.
	Package string `json:"package,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Catalog is where the bundle was found, if in a catalog.
	Catalog string `json:"catalog,omitempty"`
}

// Known is what an extension's history says about its bundles.
type Known struct {
	// Installed is the bundle that last rolled out completely. It is nil before the first install.
	Installed *Bundle
	// Latest is the bundle of the newest revision that is not archived. It differs from Installed
	// while an upgrade is rolling out, is blocked or awaits approval.
	Latest *Bundle
	// Ran is the bundles of retained revisions that once succeeded, newest first.
	Ran []Bundle

	// retained is the bundles of all revisions, newest first.
	retained []Bundle
}

// Result is a Resolver's choice.
type Result struct {
	Bundle Bundle
	// Poll, if not zero, is how often a tag is resolved again.
	Poll time.Duration
	// Rollback is true when Bundle was picked from Known.Ran, against the upgrade graph.
	Rollback bool
	// Conditions are copied into the extension's status: the deprecation ones and UpgradeAvailable.
	Conditions []metav1.Condition
	Warnings   []string
}

// Image resolves sourceType: Image.
type Image struct{}

// Resolve returns the image that the spec names.
func (Image) Resolve(_ context.Context, extension *v1.ClusterExtension, _ Known) (Result, error) {
	image := extension.Spec.Source.Image
	return Result{
		Bundle: Bundle{Reference: image.Ref},
		Poll:   time.Duration(image.PollIntervalMinutes) * time.Minute,
	}, nil
}
