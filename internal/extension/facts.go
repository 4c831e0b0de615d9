package extension

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// Facts is all that Plan decides by. What could not be found out is empty, and Problem says why.
type Facts struct {
	Extension *v1.ClusterExtension
	History   revision.History
	Now       time.Time
	Problem   error
	// Resolving is true while the only problem is that a registry has yet to answer.
	Resolving bool
	UnderHelm bool

	// Installed is what last rolled out, under Revisor or before it. It is nil before the first install.
	Installed *Installed
	// Unidentified is true if the extension's workloads run, and nothing says from which bundle.
	Unidentified bool
	Failures     []Failure

	// Source is a digest of the spec's source. ExcludesRunning is true if that source rules out what runs.
	Source          string
	ExcludesRunning bool
	// Next is the bundle that the source leads to next, which at rest is the installed one.
	Next Offer
	// Unlisted is why the versions of its chart are not known. That is a Problem only if an edit waits for them.
	Unlisted error
	// Sightings say since when each newer bundle has been on offer. They are kept only under a minAge.
	Sightings []Sighting
	// Order tells an upgrade from a downgrade.
	Order revision.Order
	// Successor is what the catalog has after a version that has failed, or zero.
	Successor Offer
	// Dependencies are those of spec.dependsOn. Dependents and Cycle are looked for only before a change of bundle.
	Dependencies, Dependents []Link
	Cycle                    []string
	// Config is the spec's. It is nil, and its hash is empty, if it is invalid.
	Config     *applier.Config
	ConfigHash string

	// OtherProxy is those of the running and the installed revision that lack today's proxy.
	OtherProxy revision.History
	// ProxyDoubt, if not empty, is why no running extension's proxy may change.
	ProxyDoubt string
	// Policies are those that select the extension. The digests say which state of the cluster these facts are of.
	Policies                    []policy.Policy
	ProxyDigest, CatalogsDigest string

	// Renderer is for the Applier. The rest is only for the extension's status.
	Renderer   applier.Renderer
	Available  *v1.AvailableVersions
	Conditions []metav1.Condition
	Warnings   []string
	// MaxOpenShiftVersion is the installed bundle's, if it has a valid one.
	MaxOpenShiftVersion string

	// sourced is what the spec's valuesFrom holds.
	sourced values
	// parsed spares the decision from parsing the annotations of History again and again.
	parsed map[*v1.ClusterExtensionRevision]revision.Annotations
}

// Offer is a bundle that the extension's source leads to. Its Image is empty while it cannot be read.
type Offer struct {
	revision.Bundle
	// Path is the versions that the source leads through, from this one on.
	Path []string
	// Skipped is the failed versions that are left out on the way here.
	Skipped []string
	// Missing is what the cluster lacks for it, and Objection is why the installed operator objects to it.
	Missing   []string
	Objection string
	// Risks are known only if it may need approval.
	Risks []v1.Risk
}

// Request returns what the Applier needs to carry out a decision.
func (f Facts) Request(d Decision) applier.Request {
	request := applier.Request{
		Extension: f.Extension, History: f.History, Targets: d.Targets, Withhold: d.Withholds(), Renderer: f.Renderer,
		Bundles: map[string]revision.Bundle{}, Configs: map[string]applier.Config{},
		Undecided: errors.Is(f.Problem, catalog.ErrNotLoaded) || errors.Is(f.Problem, ErrValuesUnread) || f.Unlisted != nil,
		Outputs:   f.outputs(),
	}
	if f.Installed != nil {
		request.Installed = f.Installed.Stamp
	}
	if f.Installed != nil && !f.Installed.Recorded {
		request.Bundles[f.Installed.Digest()] = f.Installed.Bundle
		if f.Installed.Inputs != nil {
			request.Configs[f.Installed.ConfigHash] = *f.Installed.Inputs
		}
	}
	for _, offer := range []Offer{f.Successor, f.Next} {
		request.Bundles[offer.Digest()] = offer.Bundle
	}
	if f.Config != nil {
		request.Configs[f.ConfigHash] = *f.Config
	}
	return request
}

func (f Facts) annotations(rev *v1.ClusterExtensionRevision) revision.Annotations {
	if parsed, ok := f.parsed[rev]; ok {
		return parsed
	}
	parsed := revision.AnnotationsOf(rev)
	if f.parsed != nil {
		f.parsed[rev] = parsed
	}
	return parsed
}

func (f Facts) isPinned() bool { return f.Extension.Spec.Rollout.PinnedRevision != 0 }

// running returns the bundle and config that run, with or without a revision. A part that is not known is empty.
func (f Facts) running() (content revision.Content) {
	if rev := f.History.Running(); revision.HasKey(rev) {
		return revision.ContentOf(rev)
	}
	if f.Installed != nil {
		content.BundleDigest = f.Installed.Digest()
		if f.Installed.Inputs != nil {
			content.ConfigHash = f.Installed.ConfigHash
		}
	}
	return content
}

// isSettled reports whether something has rolled out, so that a policy has something to protect.
func (f Facts) isSettled() bool { return f.Installed != nil && !f.UnderHelm }

// hasBegun reports whether a bundle is installed, or may have been written in part.
func (f Facts) hasBegun(digest string) bool {
	return f.Installed != nil && f.Installed.Digest() == digest ||
		slices.ContainsFunc(f.History, func(rev *v1.ClusterExtensionRevision) bool {
			return rev.Spec.Key.BundleDigest == digest && !revision.IsArchived(rev) && revision.HasBegun(rev)
		})
}
