package extension

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// known is what an extension's history says about its bundles.
type known struct {
	// installed is the bundle that last rolled out completely. It is nil before the first install.
	installed *revision.Bundle
	// latest is the bundle of the newest revision that is not archived. It differs from installed
	// while an upgrade is rolling out, is blocked or awaits approval.
	latest *revision.Bundle
	// ran is the bundles of retained revisions that have worked, newest first.
	ran []revision.Bundle
	// passed is the versions with a higher number from which upgrades have led to the installed one.
	passed []string
	// edited is true if the spec's source has been edited since it led to the installed bundle.
	edited bool
	// digested is the bundle with the digest that the spec asks for, if it is known other than from a catalog.
	digested *revision.Bundle
}

func knownOf(installed *Installed, extension *v1.ClusterExtension, history revision.History) (k known) {
	k.edited = wasEditedSinceInstall(extension, history)
	k.latest = revision.BundleOf(history.Live().Newest())
	for _, rev := range slices.Backward(history.Worked()) {
		k.ran = append(k.ran, *revision.BundleOf(rev))
	}
	if installed != nil {
		k.installed, k.passed = &installed.Bundle, history.Order().Passed(installed.Version)
	}
	return k
}

// wasEditedSinceInstall also counts an edit that asked for a lower version, which failed and was rolled back.
func wasEditedSinceInstall(extension *v1.ClusterExtension, history revision.History) bool {
	installed := history.Installed()
	if installed == nil {
		return false
	}
	intent := revision.AnnotationsOf(installed)
	askedForLower := intent.Asked && revision.CompareVersions(intent.Destination, revision.Version(installed)) < 0
	return intent.Source != "" && intent.Source != sourceDigest(extension) || askedForLower && intent.IsAutoRollback()
}

// knownBy is knownOf without a look at the cluster. The history may be nil.
func knownBy(extension *v1.ClusterExtension, history revision.History) known {
	stamp := InstalledOf(extension)
	if rev := history.Installed(); rev != nil {
		stamp = new(revision.StampOf(rev))
	}
	if stamp == nil {
		return knownOf(nil, extension, history)
	}
	return knownOf(&Installed{Stamp: *stamp}, extension, history)
}

// imageOf returns the digest that a reference last resolved to, or "".
func (f Facts) imageOf(reference string) string {
	for _, rev := range slices.Backward(f.History) {
		if bundle := revision.BundleOf(rev); bundle.Reference == reference && bundle.Image != "" {
			return bundle.Image
		}
	}
	if f.Installed != nil && f.Installed.Reference == reference {
		return f.Installed.Image
	}
	return ""
}
